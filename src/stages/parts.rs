//! The stages that are done inside the crawl's tasks, over the same connection to each site.

use std::collections::BTreeMap;

use super::{Context, StageContext, TaskOutput};
use crate::model::{AssetType, GapKind, Presence, Stage};

/// Gives a count to each part that runs.
pub fn list_parts(cx: &Context, counts: &mut BTreeMap<Stage, u64>) {
    let runs = |stage| {
        cx.settings.runs(Stage::Crawl)
            && cx.settings.runs(stage)
            && lacking_words(cx, stage).is_none()
    };
    for (stage, ..) in PARTS.into_iter().filter(|(stage, ..)| runs(*stage)) {
        counts.entry(stage).or_default();
    }
}

/// Adds what a task of the crawl found to the counts of its parts.
pub fn count_parts(output: &TaskOutput, counts: &mut BTreeMap<Stage, u64>) {
    for (stage, source, only) in PARTS {
        let found = output.found.assets.iter().filter(|(key, found)| {
            found.presence != Presence::Gone
                && found.sources.contains(source)
                && only.is_none_or(|kind| key.kind == kind)
        });
        counts
            .entry(stage)
            .and_modify(|count| *count += found.count() as u64);
    }
}

/// Says so if a stage that was asked for by name has nothing to try.
pub fn note_if_idle(cx: &Context, stage: Stage, out: &mut TaskOutput) {
    if stage == Stage::Scanners && cx.scanners.is_empty() {
        out.gap(
            stage,
            GapKind::StageOff,
            "scanners",
            "none is switched on; the operator names them in this setting",
        );
    }
    if let Some(setting) = lacking_words(cx, stage) {
        out.gap(
            stage,
            GapKind::CapHit,
            setting,
            "it is 0, so no word is tried; raise that setting to try some",
        );
    }
}

fn lacking_words(cx: &StageContext, stage: Stage) -> Option<&'static str> {
    let (setting, most) = match stage {
        Stage::Content => ("max_path_words", cx.settings.max_path_words),
        Stage::Parameters => ("max_parameter_words", cx.settings.max_parameter_words),
        Stage::VirtualHosts => ("max_virtual_hosts", cx.settings.max_virtual_hosts),
        _ => return None,
    };
    (most == 0).then_some(setting)
}

/// Each with the source that it reports under, and the type of asset where two share a source.
const PARTS: [(Stage, &str, Option<AssetType>); 6] = [
    (Stage::Scripts, "script", None),
    (Stage::Openapi, "openapi", None),
    (Stage::Graphql, "graphql", None),
    (Stage::AiSurfaces, "ai_surface", None),
    (Stage::Content, "word_list", Some(AssetType::Path)),
    (Stage::Parameters, "word_list", Some(AssetType::Parameter)),
];
