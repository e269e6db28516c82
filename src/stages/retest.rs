//! Starts the retest of one finding, where a lookup of its host is not enough.

use super::{StageContext, Task, TaskOutput, origins};
use crate::checks;
use crate::inspect::banner::Identity;
use crate::model::{AssetKey, Attribute, AttributeMap, Evidence, Finding, Site};

/// Marks a finding that cannot be retested, and queues the crawl of its site if that is a virtual
/// host. `servers` are the services that served the finding's site, if it is on one.
pub(crate) async fn retest(
    cx: &StageContext,
    finding: &Finding,
    servers: &[AssetKey],
    out: &mut TaskOutput,
) {
    if let Some(reason) = untestable_reason(cx, finding) {
        out.found
            .record(&finding.key(), Evidence::unknown(reason))
            .answers
            .untestable = Some(reason.to_owned());
    }
    // A virtual host is not in DNS, so it must be reached through its servers.
    let Ok(site) = finding.asset.value.parse::<Site>() else {
        return;
    };
    if cx
        .previous
        .attributes(&finding.asset)
        .await
        .has(Attribute::VirtualHost)
    {
        for service in servers {
            let origin = origins::locate_server(cx, service).await;
            let crawl = |target| Task::Crawl {
                target,
                site: site.clone(),
                server: Identity::default(),
            };
            out.tasks.extend(origin.map(|server| crawl(server.target)));
        }
    }
}

/// Returns the reason, if any, that the current policy does not let the finding's check be
/// repeated.
fn untestable_reason(cx: &StageContext, finding: &Finding) -> Option<&'static str> {
    let policy = cx.gate.policy();
    let Some(check) = checks::named(&finding.check) else {
        return Some("another tool reported it, and Vedette has no check of its own for it");
    };
    let port = finding.asset.socket().map(|socket| socket.port());
    let site = finding.asset.value.parse::<Site>().ok();
    let is_excluded = |path: &str| {
        let location = site.as_ref().map(|site| (site, path));
        policy
            .rules
            .check_location_not_excluded(
                &finding.host,
                port.or(site.as_ref().map(|site| site.port)),
                location,
            )
            .is_err()
    };
    let paths = checks::evidence_paths(&finding.evidence);
    let is_location_excluded = if paths.is_empty() {
        is_excluded("/")
    } else {
        paths.iter().any(|path| is_excluded(path))
    };
    let is_site_out_of_scope = site.is_some()
        && finding.host.name().is_some()
        && policy.rules.check_host(&finding.host).is_err();
    if check.intrusive && !policy.settings.intrusive_checks {
        Some("its check is intrusive, and the operator has not allowed those")
    } else if is_location_excluded || is_site_out_of_scope {
        Some("it is no longer in scope")
    } else {
        None
    }
}
