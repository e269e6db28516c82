//! Names from outside sources.

use std::time::Duration;

use super::board::{self, Note};
use super::crawl::Via;
use super::{Context, Output, leads};
use crate::inspect::names;
use crate::model::{AssetKey, DomainName, GapKind, Origin, Stage};
use crate::sources::ALL;

pub(super) async fn run(cx: &Context, id: &str, root: &DomainName, out: &mut Output) {
    let Some(source) = ALL.iter().find(|source| source.id == id) else { return };
    let harvest = cx.sources.harvest(source, root, Duration::from_secs(cx.settings.source_timeout.into())).await;
    if let Some(fault) = harvest.fault {
        out.gap(Stage::Sources, GapKind::SourceCutShort, format!("{id} for {root}"), fault);
    }
    let origin = Origin::new(id, &AssetKey::name(root));
    // A log lists whoever shares a certificate, so what lies outside the root is not even recorded.
    for (name, _) in harvest.names.iter().filter_map(|text| names::listed(text)).filter(|(name, _)| name.is_below(root))
    {
        leads::name(cx, &name, &origin, out);
    }
    if cx.settings.runs(Stage::Archives) && cx.settings.runs(Stage::Crawl) {
        board::post(cx, Note::paths(cx, Via::Archive, &harvest.urls), out).await;
    }
}
