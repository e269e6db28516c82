//! Believes what is new on a known site only if a second look shows it too. A portal or an error page that answers a
//! few requests in mid-crawl would otherwise leave its paths, forms and links behind.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::pass::{Crawl, Depth, Wanted, forget};
use crate::checks;
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, AssetType, Finding, GapKind, Observation, Presence, Relation, Stage};
use crate::stages::TaskOutput;

pub(super) async fn confirm(crawl: &Crawl<'_>, out: &mut TaskOutput) {
    let new = additions(crawl, out).await;
    if new.is_empty() {
        return;
    }
    let finding =
        |key: &AssetKey| Finding::deserialize(&out.found.assets.get(key)?.attributes).ok();
    let answered = out
        .found
        .edges
        .iter()
        .filter(|edge| edge.relation == Relation::HasPath && new.contains(&edge.to));
    let wanted = Wanted {
        findings: new
            .iter()
            .filter(|key| key.kind == AssetType::Finding)
            .filter_map(finding)
            .collect(),
        paths: answered.map(|edge| edge.to.clone()).collect(),
        needs_links: true,
    };
    let second = Box::pin(crawl.pass(Depth::Links(&wanted))).await.found;
    let is_false = |key: &AssetKey| {
        new.contains(key)
            && second
                .assets
                .get(key)
                .is_none_or(|report| report.presence != Presence::Seen)
    };
    if new.iter().any(is_false) {
        forget(out, |key, _| is_false(key));
        out.gap(
            Stage::Crawl,
            GapKind::CouldNotTell,
            crawl.site,
            "a second look did not show all that seemed new",
        );
    }
}

/// What the version before did not hold of this site, as far as another page in the site's place could have shown it.
async fn additions(crawl: &Crawl<'_>, out: &TaskOutput) -> BTreeSet<AssetKey> {
    let (memory, site) = (&crawl.cx.memory, AssetKey::site(crawl.site));
    if memory.known(&site).await.is_none() {
        return BTreeSet::new();
    }
    let reports = out
        .found
        .assets
        .iter()
        .filter(|(key, report)| may_be_false(key, report));
    let mut new: BTreeSet<AssetKey> = reports.map(|(key, _)| key.clone()).collect();
    let links = out.found.edges.iter().filter(|edge| new.contains(&edge.to));
    let links: BTreeSet<(&AssetKey, Relation)> =
        links.map(|edge| (&edge.from, edge.relation)).collect();
    for (from, relation) in links {
        for known in memory.linked(from, relation).await {
            new.remove(&known);
        }
    }
    new
}

fn may_be_false(key: &AssetKey, report: &Observation) -> bool {
    let text = |name: Attribute| report.attributes.value(name).and_then(Value::as_str);
    report.presence == Presence::Seen
        && match key.kind {
            AssetType::Path | AssetType::ExternalDomain => true,
            // A hidden one has had its own control.
            AssetType::Parameter => text(Attribute::In) != Some("hidden"),
            AssetType::Finding => report
                .finding
                .as_ref()
                .is_some_and(|finding| checks::judges_any_page(&finding.check)),
            _ => false,
        }
}
