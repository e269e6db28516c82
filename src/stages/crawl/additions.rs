//! Accepts something new on a known site only if a second pass finds it too. Otherwise a captive
//! portal or an error page that replaced a few responses during the crawl would leave its paths,
//! forms and links in the graph.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pass::{Crawl, PassDepth, PassTargets, discard};
use crate::checks;
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, AssetType, GapKind, Observation, Presence, Relation, Stage};
use crate::stages::TaskOutput;

pub(super) async fn confirm(crawl: &Crawl<'_>, out: &mut TaskOutput) {
    let new = additions(crawl, out).await;
    if new.is_empty() {
        return;
    }
    let finding = |key: &AssetKey| out.found.assets.get(key)?.finding.as_deref().cloned();
    let answered = out
        .found
        .edges
        .iter()
        .filter(|edge| edge.relation == Relation::HasPath && new.contains(&edge.to));
    let targets = PassTargets {
        findings: new
            .iter()
            .filter(|key| key.kind == AssetType::Finding)
            .filter_map(finding)
            .collect(),
        paths: answered.map(|edge| edge.to.clone()).collect(),
        needs_links: true,
    };
    let second = Box::pin(crawl.pass(PassDepth::Links(&targets))).await.found;
    let is_unconfirmed = |key: &AssetKey| {
        new.contains(key)
            && second
                .assets
                .get(key)
                .is_none_or(|observation| observation.presence != Presence::Seen)
    };
    if new.iter().any(is_unconfirmed) {
        discard(out, |key, _| is_unconfirmed(key));
        out.gap(
            Stage::Crawl,
            GapKind::CouldNotTell,
            crawl.site,
            "a second pass did not confirm everything that seemed new",
        );
    }
}

/// Returns the site's assets that are not in the previous version, and that could have come from a
/// page that responded in the site's place.
async fn additions(crawl: &Crawl<'_>, out: &TaskOutput) -> BTreeSet<AssetKey> {
    let (previous, site) = (&crawl.cx.previous, AssetKey::site(crawl.site));
    if previous.known(&site).await.is_none() {
        return BTreeSet::new();
    }
    let candidates = out
        .found
        .assets
        .iter()
        .filter(|(key, observation)| needs_confirmation(key, observation));
    let mut new: BTreeSet<AssetKey> = candidates.map(|(key, _)| key.clone()).collect();
    let links = out.found.edges.iter().filter(|edge| new.contains(&edge.to));
    let links: BTreeSet<(&AssetKey, Relation)> =
        links.map(|edge| (&edge.from, edge.relation)).collect();
    for (from, relation) in links {
        for known in previous.linked(from, relation).await {
            new.remove(&known);
        }
    }
    new
}

fn needs_confirmation(key: &AssetKey, observation: &Observation) -> bool {
    let text = |name: Attribute| observation.attributes.value(name).and_then(Value::as_str);
    observation.presence == Presence::Seen
        && match key.kind {
            AssetType::Path | AssetType::ExternalDomain => true,
            // A hidden parameter has already been confirmed against a control request.
            AssetType::Parameter => text(Attribute::In) != Some("hidden"),
            AssetType::Finding => observation
                .finding
                .as_ref()
                .is_some_and(|finding| checks::judges_any_page(&finding.check)),
            _ => false,
        }
}
