//! Where a retest begins for one finding, beyond the lookup of its host.

use super::{StageContext, Task, TaskOutput, origins};
use crate::checks;
use crate::inspect::banner::Identity;
use crate::model::{AssetKey, Evidence, Finding, Site};

/// `servers` are the services that the finding's site was served from, if it is on a site.
pub(crate) async fn retest(
    cx: &StageContext,
    finding: &Finding,
    servers: &[AssetKey],
    out: &mut TaskOutput,
) {
    if let Some(reason) = obstacle(cx, finding) {
        out.found
            .record(&finding.key(), Evidence::unknown(reason))
            .answers
            .untestable = Some(reason.to_owned());
    }
    // No lookup of its own name leads to a virtual host.
    let Ok(site) = finding.asset.value.parse::<Site>() else {
        return;
    };
    if cx
        .memory
        .attributes(&finding.asset)
        .await
        .contains_key("virtual_host")
    {
        for service in servers {
            let way = origins::way_to(cx, service).await;
            let crawl = |target| Task::Crawl {
                target,
                site: site.clone(),
                server: Identity::default(),
            };
            out.tasks.extend(way.map(|server| crawl(server.target)));
        }
    }
}

/// Why no run under these rules can repeat the finding's check.
fn obstacle(cx: &StageContext, finding: &Finding) -> Option<&'static str> {
    let policy = cx.gate.policy();
    let Some(check) = checks::named(&finding.check) else {
        return Some("another tool reported it, and Vedette has no check of its own for it");
    };
    let port = finding.asset.socket().map(|socket| socket.port());
    let site = finding.asset.value.parse::<Site>().ok();
    let is_excluded = |path: &str| {
        let place = site.as_ref().map(|site| (site, path));
        policy
            .rules
            .check_location_not_excluded(
                &finding.host,
                port.or(site.as_ref().map(|site| site.port)),
                place,
            )
            .is_err()
    };
    let paths = checks::evidence_paths(&finding.evidence);
    if check.intrusive && !policy.settings.intrusive_checks {
        Some("its check is intrusive, and the operator has not allowed those")
    } else if paths
        .iter()
        .map(String::as_str)
        .chain(paths.is_empty().then_some("/"))
        .any(is_excluded)
        || (finding.host.name().is_some()
            && policy.rules.check_host(&finding.host).is_err()
            && site.is_some())
    {
        Some("it is no longer in scope")
    } else {
        None
    }
}
