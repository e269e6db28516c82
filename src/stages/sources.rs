//! Names from outside sources.

use super::note::Note;
use super::via::Via;
use super::{StageContext, TaskOutput, leads};
use crate::inspect::names;
use crate::model::{AssetKey, DomainName, GapKind, Origin, Stage};
use crate::sources::{self, FetchResult, QuerySubject, Topic};

pub(super) async fn run(cx: &StageContext, id: &str, root: &DomainName, out: &mut TaskOutput) {
    let Some(source) = sources::named(id) else {
        return;
    };
    let harvest = cx
        .sources
        .fetch(source, Topic::Names, &QuerySubject::Name(root.clone()))
        .await;
    note_shortfall(Stage::Sources, &format!("{id} for {root}"), &harvest, out);
    let harvest = harvest.listing;
    let origin = Origin::new(id, &AssetKey::name(root));
    // A log lists whoever shares a certificate, so what lies outside the root is not even recorded.
    for (name, _) in harvest
        .names
        .iter()
        .filter_map(|text| names::from_certificate(text))
        .filter(|(name, _)| name.is_below(root))
    {
        leads::name(cx, &name, &origin, out);
    }
    if cx.settings.runs(Stage::Archives) && cx.settings.runs(Stage::Crawl) {
        out.leave_notes(&Note::paths(&cx.gate, Via::Archive, &harvest.urls));
    }
}

pub(super) fn note_shortfall(
    stage: Stage,
    subject: &str,
    harvest: &FetchResult,
    out: &mut TaskOutput,
) {
    if let Some(fault) = harvest.fault {
        out.gap(stage, GapKind::SourceCutShort, subject, fault);
    } else if harvest.listing.truncated {
        out.gap(
            stage,
            GapKind::CapHit,
            subject,
            "it knows more than its plan or max_source_pages lets through",
        );
    }
}
