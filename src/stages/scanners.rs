//! Runs external scanners. Their results are checked against the scope again, and are leads for the
//! built-in stages to confirm.

use std::collections::BTreeSet;

use url::Url;

use super::shared_fact::SharedFact;
use super::url_source::UrlSource;
use super::{ScannerContext, StageContext, TaskOutput, follow_up, guess, leads, registry};
use crate::advice::hooks;
use crate::formats::{Claim, Location, ReportedFinding, ReportedItem};
use crate::inspect::shape;
use crate::model::text::data_lines;
use crate::model::{
    AssetKey, AssetType, DomainName, Finding, GapKind, NewFile, Origin, Site, Stage,
};
use crate::scanners::{
    NetworkAccess, OutputFormat, ScanInputs, ScanTarget, ScannerOutput, Scanners,
};

pub(super) async fn run(
    cx: &ScannerContext,
    name: &str,
    scan_target: &ScanTarget,
    out: &mut TaskOutput,
) {
    let manifest = match cx.scanners.usable(name).await {
        Ok(manifest) => manifest,
        Err(reason) => return out.gap(Stage::Scanners, GapKind::ScannerFailed, name, reason),
    };
    let mut tags = cx.settings.nuclei_tags.clone();
    if let ScanTarget::Site { technologies, .. } = scan_target
        && manifest.uses("tags")
        && !technologies.is_empty()
    {
        // If the operator has set tags, the model may choose only among those.
        let own = cx.settings.nuclei_tags.iter().map(String::as_str);
        let allowed: Vec<&str> = if tags.is_empty() {
            data_lines(TAGS).flat_map(str::split_whitespace).collect()
        } else {
            own.collect()
        };
        tags = cx
            .advisor
            .decide(hooks::nuclei_tags(technologies, &allowed, tags))
            .await;
    }
    let templates = match cx.scanners.templates(manifest, &cx.settings).await {
        Ok(templates) => templates,
        Err(reason) => return out.gap(Stage::Scanners, GapKind::ScannerFailed, name, reason),
    };
    let inputs = ScanInputs {
        words: &cx.dns.words,
        paths: &cx.scanners.paths,
        ports: &cx.ports,
        tags,
        templates,
    };
    let mut output = Scanners::run(&cx.gate, manifest, scan_target, &inputs).await;
    report_health(cx, name, scan_target, &output, out).await;
    if let Some((file, content)) = output.file.take()
        && let Some(artifacts) = &cx.artifacts
    {
        let is_screenshot = manifest.output == OutputFormat::Png;
        let metadata = NewFile {
            file_type: if is_screenshot {
                NewFile::SCREENSHOT
            } else {
                "raw"
            }
            .to_owned(),
            name: format!("{name}-{scan_target}-{file}").replace("://", "-"),
            source: name.to_owned(),
            asset: Some(scan_target.asset()),
            has_findings: !is_screenshot,
        };
        if !artifacts.keep(metadata, content).await {
            out.gap(
                Stage::Scanners,
                GapKind::ScannerFailed,
                format!("{name} on {scan_target}"),
                "its output could not be stored",
            );
        }
    }
    import_items(cx, name, manifest.reach, scan_target, output.items, out).await;
}

/// Records gaps for a scanner that failed, or some of whose requests were blocked.
async fn report_health(
    cx: &ScannerContext,
    name: &str,
    scan_target: &ScanTarget,
    output: &ScannerOutput,
    out: &mut TaskOutput,
) {
    let subject = format!("{name} on {scan_target}");
    let is_empty =
        output.items.is_empty() && output.exit_code.is_some() && !output.errors.trim().is_empty();
    let decision = || {
        hooks::tool_health(
            name,
            output.exit_code,
            &output.stderr_tail(),
            output.fault.is_some(),
        )
    };
    // The model can flag an empty result as a failure, but cannot dismiss a real failure.
    let is_doubted = is_empty && cx.advisor.decide(decision()).await;
    if let Some(fault) = &output.fault {
        tracing::warn!(
            scanner = name,
            aim = %scan_target,
            fault,
            said = output.stderr_tail(),
            "a scanner failed"
        );
        out.gap(Stage::Scanners, GapKind::ScannerFailed, &subject, fault);
    } else if is_doubted {
        out.gap(
            Stage::Scanners,
            GapKind::ScannerFailed,
            &subject,
            "it returned nothing, which the model judged to be a failure",
        );
    }
    if !output.withheld.is_empty() {
        out.gap(
            Stage::Scanners,
            GapKind::NotContacted,
            subject,
            format!(
                "some requests were held back: {}",
                output.withheld.join("; ")
            ),
        );
    }
}

/// Turns the items that a scanner reported into leads, findings and further tasks.
async fn import_items(
    cx: &ScannerContext,
    tool: &str,
    network_access: NetworkAccess,
    scan_target: &ScanTarget,
    items: Vec<ReportedItem>,
    out: &mut TaskOutput,
) {
    let (rules, origin) = (
        &cx.gate.policy().rules,
        Origin::new(tool, &scan_target.asset()),
    );
    let mut names = BTreeSet::<DomainName>::new();
    let mut open = BTreeSet::new();
    let mut urls = Vec::<Url>::new();
    for item in items {
        let (location, claim) = match item {
            ReportedItem::At(location, claim) => (location, claim),
            ReportedItem::System { number, ranges, .. } => {
                if matches!(scan_target, ScanTarget::System(own) if *own == number) {
                    registry::announce(number, ranges.into_iter(), tool, out);
                }
                continue;
            }
        };
        names.extend(location.host.name().cloned());
        let Some(asset) = asset_at(cx, scan_target, &location) else {
            if let Claim::PointsTo(more) = claim {
                names.extend(more);
            }
            continue;
        };
        match claim {
            Claim::Exists(mut reported) => {
                reported.retain(|name, _| STABLE_FIELDS.contains(&name.as_str()));
                let report = out.found.lead(&asset);
                report.sources.insert(tool.to_owned());
                if !reported.is_empty() {
                    report.set_reported_by(tool, reported);
                }
                open.extend(asset.socket().map(|socket| socket.port()));
                urls.extend(location.url);
            }
            Claim::PointsTo(more) => names.extend(more),
            Claim::Certificate {
                sha256,
                names: more,
                ..
            } => {
                out.found
                    .lead(&AssetKey::new(AssetType::Certificate, sha256))
                    .sources
                    .insert(tool.to_owned());
                names.extend(more);
            }
            Claim::Hit(hit) => report_hit(cx, scan_target, &location, &hit, out).await,
        }
    }
    names.retain(|name| rules.admits(name) && scan_target.host() != Some(name.clone().into()));
    // These scanners only guess, so their names must pass the wildcard test. Most do not exist.
    if matches!(
        network_access,
        NetworkAccess::Nothing | NetworkAccess::Resolver
    ) {
        guess::try_names(
            &cx.dns,
            Vec::from_iter(names),
            Stage::Scanners,
            &origin,
            out,
        )
        .await;
    } else {
        for name in &names {
            leads::queue_name(cx, name, &origin, out);
        }
    }
    if let Some(target) = scan_target.target() {
        follow_up::queue_reported_ports(cx, target, open.into_iter(), out);
    }
    out.set_facts(&SharedFact::paths(&cx.gate, UrlSource::Scanner, &urls));
}

/// Returns the path, site or port that an item refers to, if it is in scope. A port must be on the
/// address that was scanned.
fn asset_at(cx: &StageContext, scan_target: &ScanTarget, location: &Location) -> Option<AssetKey> {
    let rules = &cx.gate.policy().rules;
    if let Some(url) = &location.url {
        let site = Site::of(url).filter(|site| rules.check_url(site, url.path()).is_ok())?;
        let path = AssetKey::new(
            AssetType::Path,
            format!("{site}{}", shape::stored(url.path())),
        );
        return Some(if url.path() == "/" {
            AssetKey::site(&site)
        } else {
            path
        });
    }
    let (target, port) = scan_target.target().zip(location.port)?;
    let is_own = location.host == target.host() || location.address() == Some(target.address());
    (is_own && rules.check_port(target.route(), port).is_ok())
        .then(|| AssetKey::service(target.address(), port))
}

/// Records a scanner's finding, if it is on the host that was scanned. Its absence from a later
/// scan does not count as a fix.
async fn report_hit(
    cx: &ScannerContext,
    scan_target: &ScanTarget,
    location: &Location,
    hit: &ReportedFinding,
    out: &mut TaskOutput,
) {
    if scan_target.host().as_ref() != Some(&location.host) {
        return;
    }
    if let Some(reason) = hit.block_reason() {
        return out.gap(
            Stage::Scanners,
            GapKind::CouldNotTell,
            format!("{} on {scan_target}", hit.tool),
            reason,
        );
    }
    let mut finding = hit.finding(location, &scan_target.asset());
    if let Some(status) = hit.rejected_injection_status()
        && cx
            .advisor
            .decide(hooks::block_page(&finding.title, status, &hit.response))
            .await
    {
        finding
            .evidence
            .insert(Finding::DOUBTED.to_owned(), true.into());
    }
    if let Some(advisory) = &mut finding.advisory
        && let Some(cve) = advisory.cves.first()
    {
        advisory.kev = cx.feeds.exploitation(cve).known_exploited;
    }
    out.found.finding(&finding);
}

/// The reported fields that do not change from one request to the next.
const STABLE_FIELDS: [&str; 5] = ["protocol", "product", "version", "technologies", "versions"];
const TAGS: &str = include_str!("../../data/nuclei-tags.txt");
