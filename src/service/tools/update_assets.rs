//! The `update_assets` tool: sets the criticality, tags and note of assets, and rescores their
//! findings.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::graph::ledger::{self, ChangeReason};
use crate::model::text::clean;
use crate::model::{AssetKey, AssetType};
use crate::service::NextStep;
use crate::store::{FindingFilter, FindingRecord, Notes, VersionView};
use crate::triage::Criticality;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "update_assets",
        title: "Annotate assets",
        description: "Call to set the criticality, tags or note of assets. Criticality moves the \
             risk of their findings, and an annotated asset goes stale instead of being removed.",
        permission: Permission::Triage,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Values, as get_asset takes them.
    #[schemars(length(min = 1, max = 200), inner(length(max = 2048)))]
    assets: Vec<String>,
    criticality: Option<Criticality>,
    #[serde(default)]
    #[schemars(length(max = 20), inner(length(min = 1, max = 40)))]
    add_tags: Vec<String>,
    #[serde(default)]
    #[schemars(length(max = 20), inner(length(max = 40)))]
    remove_tags: Vec<String>,
    /// Empty to clear it.
    #[schemars(length(max = 500))]
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    updated: usize,
    /// The first of them.
    items: Vec<Item>,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    #[serde(flatten)]
    key: AssetKey,
    #[serde(flatten)]
    notes: Notes,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    if input.criticality.is_none()
        && input.add_tags.is_empty()
        && input.remove_tags.is_empty()
        && input.note.is_none()
    {
        return Err(Error::invalid(
            "give `criticality`, `add_tags`, `remove_tags` or `note`",
        ));
    }
    let tags = |tags: &[String]| {
        tags.iter()
            .map(|tag| clean(tag, 40).to_lowercase())
            .filter(|tag| !tag.is_empty())
            .collect::<Vec<_>>()
    };
    let (mut tx, mut project) = call.lock().await?;
    let version_view = VersionView::current(&project);
    let (mut items, mut affected) = (Vec::new(), BTreeMap::new());
    for text in &input.assets {
        let node = lookup::asset(&mut tx, &version_view, text).await?;
        if node.asset.key.kind == AssetType::Finding {
            return Err(
                Error::invalid("assets: a finding cannot be annotated as an asset")
                    .then(NextStep::USE_UPDATE_FINDINGS),
            );
        }
        let mut notes = node.notes;
        notes.criticality = input.criticality.or(notes.criticality);
        notes.note = input
            .note
            .as_ref()
            .map(|note| clean(note, 500))
            .or(notes.note)
            .filter(|note| !note.is_empty());
        notes.tags.extend(tags(&input.add_tags));
        notes
            .tags
            .retain(|tag| !tags(&input.remove_tags).contains(tag));
        notes.tags.sort();
        notes.tags.dedup();
        if notes.tags.len() > MAX_TAGS {
            return Err(Error::invalid(format!(
                "add_tags: an asset has at most {MAX_TAGS} tags; remove some"
            )));
        }
        tx.set_notes(node.id, &notes).await?;
        let is_host = node.host == node.asset.key.value;
        let filter = FindingFilter {
            host: is_host.then_some(node.host),
            subject_id: (!is_host).then_some(node.id),
            with_muted: true,
            ..FindingFilter::default()
        };
        affected.extend(
            tx.findings(project.id(), &filter, None, MAX_FINDINGS)
                .await?
                .into_iter()
                .map(|tracked| (tracked.record.asset_id, tracked.record)),
        );
        items.push(Item {
            key: node.asset.key,
            notes,
        });
    }
    let mut rescored: Vec<FindingRecord> = affected.values().cloned().collect();
    ledger::rescore(
        &mut tx,
        &version_view,
        &call.service.config().routable_nets,
        &mut rescored,
    )
    .await?;
    let changes = affected.into_values().map(Some).zip(rescored).collect();
    ledger::save(
        &mut call.edit(&mut tx, &mut project),
        changes,
        ChangeReason {
            by: &call.caller.name,
            why: "its asset was annotated",
        },
    )
    .await?;
    tx.commit().await?;
    Ok(Output {
        updated: items.len(),
        items: take_within(items, PAGE_BUDGET),
    })
}

const MAX_TAGS: usize = 20;
const MAX_FINDINGS: usize = 100_000;
