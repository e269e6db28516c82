//! Counts the results of the substages: the stages that have no tasks of their own, because they
//! run inside a site's crawl and share its connection.

use std::collections::BTreeMap;

use super::{Context, StageContext, TaskOutput};
use crate::model::{AssetType, GapKind, Presence, Stage};

/// Adds a count of zero for each enabled substage that has no count yet.
pub fn list_substages(cx: &Context, counts: &mut BTreeMap<Stage, u64>) {
    let runs = |stage| {
        cx.settings.runs(Stage::Crawl)
            && cx.settings.runs(stage)
            && zero_word_limit(cx, stage).is_none()
    };
    for (stage, ..) in SUBSTAGES.into_iter().filter(|(stage, ..)| runs(*stage)) {
        counts.entry(stage).or_default();
    }
}

/// Adds what a crawl task found to the counts of its substages.
pub fn count_substages(output: &TaskOutput, counts: &mut BTreeMap<Stage, u64>) {
    for (stage, source, asset_type) in SUBSTAGES {
        let found = output.found.assets.iter().filter(|(key, found)| {
            found.presence != Presence::Gone
                && found.sources.contains(source)
                && asset_type.is_none_or(|kind| key.kind == kind)
        });
        counts
            .entry(stage)
            .and_modify(|count| *count += found.count() as u64);
    }
}

/// Records a gap if a stage that was requested by name has nothing to try.
pub fn report_if_idle(cx: &Context, stage: Stage, out: &mut TaskOutput) {
    if stage == Stage::Scanners && cx.scanners.is_empty() {
        out.gap(
            stage,
            GapKind::StageOff,
            "scanners",
            "none is switched on; the operator names them in this setting",
        );
    }
    if let Some(setting) = zero_word_limit(cx, stage) {
        out.gap(
            stage,
            GapKind::CapHit,
            setting,
            "it is 0, so no word is tried; raise that setting to try some",
        );
    }
}

/// Returns the name of the setting that limits the stage's word list, if it is set to zero.
fn zero_word_limit(cx: &StageContext, stage: Stage) -> Option<&'static str> {
    let (setting, limit) = match stage {
        Stage::Content => ("max_path_words", cx.settings.max_path_words),
        Stage::Parameters => ("max_parameter_words", cx.settings.max_parameter_words),
        Stage::VirtualHosts => ("max_virtual_hosts", cx.settings.max_virtual_hosts),
        _ => return None,
    };
    (limit == 0).then_some(setting)
}

/// Each substage, with the source that it reports under. The asset type tells apart substages that
/// share a source.
const SUBSTAGES: [(Stage, &str, Option<AssetType>); 6] = [
    (Stage::Scripts, "script", None),
    (Stage::Openapi, "openapi", None),
    (Stage::Graphql, "graphql", None),
    (Stage::AiSurfaces, "ai_surface", None),
    (Stage::Content, "word_list", Some(AssetType::Path)),
    (Stage::Parameters, "word_list", Some(AssetType::Parameter)),
];
