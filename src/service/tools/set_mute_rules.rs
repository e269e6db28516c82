//! The `set_mute_rules` tool: reads, previews and replaces the rules that mute findings.

use super::list_findings::FindingItem;
use super::prelude::*;
use crate::graph::ledger::{self, ChangeReason};
use crate::store::ReadTx;
use crate::store::TrackedFinding;
use crate::store::{FindingRecord, Project};
use crate::triage::mute::MuteRules;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "set_mute_rules",
        title: "Set mute rules",
        description: "Call to replace the rules that hide findings, or without `rules` to read \
             them. A rule never overrides a person or an agent, and never mutes what is \
             confirmed. Try dry_run first.",
        permission: Permission::Mute,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run).quoting("host, asset")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    rules: Option<MuteRules>,
    /// Says what the rules would do, and saves nothing.
    #[serde(default)]
    dry_run: bool,
    /// Applies them to the findings that exist, and not only to later scans.
    #[serde(default)]
    apply_now: bool,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// The stored rules, if none were given.
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<MuteRules>,
    revision: i64,
    saved: bool,
    applied: bool,
    /// How many existing findings the rules mute, and release. Unless `applied`, they only would.
    muted: usize,
    released: usize,
    examples: Vec<FindingItem>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    if input.dry_run {
        let (mut tx, project) = call.read().await?;
        return Ok(plan(&mut tx, &project, input).await?.output);
    }
    let (mut tx, mut project) = call.lock().await?;
    let MutePlan {
        output,
        rules,
        changes,
    } = plan(&mut tx, &project, input).await?;
    if output.saved {
        tx.put_document(&(&project).into(), "", &rules).await?;
    }
    if output.applied {
        let reason = ChangeReason {
            by: &call.caller.name,
            why: "the mute rules were applied",
        };
        ledger::save(&mut call.edit(&mut tx, &mut project), changes, reason).await?;
    }
    tx.commit().await?;
    Ok(output)
}

/// What a call would change.
struct MutePlan {
    output: Output,
    rules: MuteRules,
    changes: Vec<(Option<FindingRecord>, FindingRecord)>,
}

async fn plan(tx: &mut ReadTx, project: &Project, input: Input) -> Result<MutePlan> {
    let stored = ledger::mute_rules(tx, project).await?;
    let saved = input.rules.is_some() && !input.dry_run;
    let applied = input.apply_now && !input.dry_run;
    let stored_rules = input.rules.is_none().then(|| stored.clone());
    let rules = match input.rules {
        Some(rules) => {
            rules
                .validate()
                .map_err(|error| Error::invalid(error).in_field("rules"))?;
            let changed = || {
                Error::new(
                    Code::Conflict,
                    "the rules have changed since that revision; read them again, and redo the \
                     edit",
                )
            };
            rules.following(&stored).ok_or_else(changed)?
        }
        None => stored.clone(),
    };
    let changes = ledger::preview_mute_rules(tx, project, &rules).await?;
    let flipped = changes.iter().filter(|(before, after)| {
        before
            .as_ref()
            .is_some_and(|before| before.is_muted() != after.is_muted())
    });
    let (muted, released): (Vec<_>, Vec<_>) = flipped
        .map(|(_, after)| after)
        .partition(|after| after.is_muted());
    let examples = muted.iter().chain(&released).map(|record| {
        FindingItem::from(&TrackedFinding {
            record: (*record).clone(),
            seen: None,
        })
    });
    let rules_in_force = if saved { &rules } else { &stored };
    let revision = rules_in_force.revision.unwrap_or_default();
    let output = Output {
        rules: stored_rules,
        revision,
        saved,
        applied,
        muted: muted.len(),
        released: released.len(),
        examples: take_within(examples, 3000),
    };
    Ok(MutePlan {
        output,
        rules,
        changes,
    })
}
