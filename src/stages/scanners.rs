//! Runs external scanners. What they find is held against the scope again, and is a lead for our own engines to confirm.

use std::collections::BTreeSet;

use url::Url;

use super::note::Note;
use super::via::Via;
use super::{ScannerContext, StageContext, TaskOutput, guess, leads, offer, registry};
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

pub(super) async fn run(cx: &ScannerContext, name: &str, aim: &ScanTarget, out: &mut TaskOutput) {
    let manifest = match cx.scanners.usable(name).await {
        Ok(manifest) => manifest,
        Err(why) => return out.gap(Stage::Scanners, GapKind::ScannerFailed, name, why),
    };
    let mut tags = cx.settings.nuclei_tags.clone();
    if let ScanTarget::Site { technologies, .. } = aim
        && manifest.uses("tags")
        && !technologies.is_empty()
    {
        // The operator's tags are the closed list, if there are any.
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
        Err(why) => return out.gap(Stage::Scanners, GapKind::ScannerFailed, name, why),
    };
    let supplies = ScanInputs {
        words: &cx.dns.words,
        paths: &cx.scanners.paths,
        ports: &cx.ports,
        tags,
        templates,
    };
    let mut outcome = Scanners::run(&cx.gate, manifest, aim, &supplies).await;
    note_health(cx, name, aim, &outcome, out).await;
    if let Some((file, content)) = outcome.file.take()
        && let Some(shelf) = &cx.shelf
    {
        let is_picture = manifest.output == OutputFormat::Png;
        let about = NewFile {
            file_type: if is_picture {
                NewFile::SCREENSHOT
            } else {
                "raw"
            }
            .to_owned(),
            name: format!("{name}-{aim}-{file}").replace("://", "-"),
            source: name.to_owned(),
            asset: Some(aim.asset()),
            has_findings: !is_picture,
        };
        if !shelf.keep(about, content).await {
            out.gap(
                Stage::Scanners,
                GapKind::ScannerFailed,
                format!("{name} on {aim}"),
                "its output could not be stored",
            );
        }
    }
    follow(cx, name, manifest.reach, aim, outcome.items, out).await;
}

async fn note_health(
    cx: &ScannerContext,
    name: &str,
    aim: &ScanTarget,
    outcome: &ScannerOutput,
    out: &mut TaskOutput,
) {
    let subject = format!("{name} on {aim}");
    let is_empty = outcome.items.is_empty()
        && outcome.exit_code.is_some()
        && !outcome.errors.trim().is_empty();
    let question = || {
        hooks::tool_health(
            name,
            outcome.exit_code,
            &outcome.stderr_tail(),
            outcome.fault.is_some(),
        )
    };
    // The model can add a doubt, and cannot take a fault away.
    let is_doubted = is_empty && cx.advisor.decide(question()).await;
    if let Some(fault) = &outcome.fault {
        tracing::warn!(scanner = name, %aim, fault, said = outcome.stderr_tail(), "a scanner failed");
        out.gap(Stage::Scanners, GapKind::ScannerFailed, &subject, fault);
    } else if is_doubted {
        out.gap(
            Stage::Scanners,
            GapKind::ScannerFailed,
            &subject,
            "it gave nothing, and the model takes that for a failure",
        );
    }
    if !outcome.withheld.is_empty() {
        out.gap(
            Stage::Scanners,
            GapKind::NotContacted,
            subject,
            format!(
                "some requests were held back: {}",
                outcome.withheld.join("; ")
            ),
        );
    }
}

async fn follow(
    cx: &ScannerContext,
    tool: &str,
    reach: NetworkAccess,
    aim: &ScanTarget,
    items: Vec<ReportedItem>,
    out: &mut TaskOutput,
) {
    let (rules, origin) = (&cx.gate.policy().rules, Origin::new(tool, &aim.asset()));
    let (mut names, mut open, mut urls) = (
        BTreeSet::<DomainName>::new(),
        BTreeSet::new(),
        Vec::<Url>::new(),
    );
    for item in items {
        let (place, fact) = match item {
            ReportedItem::At(place, fact) => (place, fact),
            ReportedItem::System { number, ranges, .. } if matches!(aim, ScanTarget::System(own) if *own == number) =>
            {
                registry::announce(number, ranges.into_iter(), tool, out);
                continue;
            }
            ReportedItem::System { .. } => continue,
        };
        names.extend(place.host.name().cloned());
        let Some(asset) = asset_at(cx, aim, &place) else {
            if let Claim::PointsTo(more) = fact {
                names.extend(more);
            }
            continue;
        };
        match fact {
            Claim::Exists(mut told) => {
                told.retain(|name, _| STEADY.contains(&name.as_str()));
                let report = out.found.lead(&asset);
                report.sources.insert(tool.to_owned());
                if !told.is_empty() {
                    report.set_reported_by(tool, told);
                }
                open.extend(asset.socket().map(|socket| socket.port()));
                urls.extend(place.url);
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
            Claim::Hit(hit) => report_hit(cx, aim, &place, &hit, out).await,
        }
    }
    names.retain(|name| rules.admits(name) && aim.host() != Some(name.clone().into()));
    // A guess must stand the test for wildcards, and most are no names at all.
    if matches!(reach, NetworkAccess::Nothing | NetworkAccess::Resolver) {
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
            leads::name(cx, name, &origin, out);
        }
    }
    if let Some(target) = aim.target() {
        offer::reported(cx, target, open.into_iter(), out);
    }
    out.leave_notes(&Note::paths(&cx.gate, Via::Scanner, &urls));
}

/// The path, site or port that an item is about, if that is in scope. A port must be on the address that was scanned.
fn asset_at(cx: &StageContext, aim: &ScanTarget, place: &Location) -> Option<AssetKey> {
    let rules = &cx.gate.policy().rules;
    if let Some(url) = &place.url {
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
    let (target, port) = aim.target().zip(place.port)?;
    let is_own = place.host == target.host() || place.address() == Some(target.address());
    (is_own && rules.check_port(target.route(), port).is_ok())
        .then(|| AssetKey::service(target.address(), port))
}

/// A hit counts only on what the scanner was pointed at. That it does not come again fixes nothing.
async fn report_hit(
    cx: &ScannerContext,
    aim: &ScanTarget,
    place: &Location,
    hit: &ReportedFinding,
    out: &mut TaskOutput,
) {
    if aim.host().as_ref() != Some(&place.host) {
        return;
    }
    if let Some(reason) = hit.block_reason() {
        return out.gap(
            Stage::Scanners,
            GapKind::CouldNotTell,
            format!("{} on {aim}", hit.tool),
            reason,
        );
    }
    let mut finding = hit.finding(place, &aim.asset());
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
    if let Some((advisory, cve)) = finding
        .advisory
        .as_mut()
        .and_then(|it| it.cves.first().cloned().map(|cve| (it, cve)))
    {
        advisory.kev = cx.feeds.exploitation(&cve).known_exploited;
    }
    out.found.finding(&finding);
}

/// What does not change from one request to the next.
const STEADY: [&str; 5] = ["protocol", "product", "version", "technologies", "versions"];
const TAGS: &str = include_str!("../../data/nuclei-tags.txt");
