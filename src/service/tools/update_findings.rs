//! The `update_findings` tool: triages findings, in one transaction.

use std::collections::BTreeMap;

use super::get_finding::find_finding;
use super::list_findings::FindingItem;
use super::prelude::*;
use crate::graph;
use crate::graph::ledger::{self, ChangeReason};
use crate::model::text::clean;
use crate::model::{AssetStatus, FindingStatus};
use crate::store::{TrackedFinding, VersionView};
use crate::triage::lifecycle;
use crate::triage::mute::MuteState;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "update_findings",
        title: "Triage findings",
        description: "Call to set findings' status, mute them or adjust their risk, all or none. \
             A fix that is only asserted becomes retest_required until start_partial_recon \
             passes it.",
        permission: Permission::Triage,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Ids.
    #[schemars(length(min = 1, max = 200), inner(length(max = 64)))]
    findings: Vec<String>,
    /// new goes to confirmed or false_positive; confirmed to fixed or accepted_risk; what is closed
    /// to reopened.
    status: Option<FindingStatus>,
    mute: Option<bool>,
    /// Added to the risk, in place of any earlier adjustment.
    #[schemars(range(min = -5, max = 5))]
    risk_adjustment: Option<f64>,
    /// Kept in the history.
    #[schemars(length(min = 1, max = 500))]
    reason: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    updated: usize,
    /// The first of them.
    items: Vec<FindingItem>,
    next: Option<&'static str>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    if input.status.is_none() && input.mute.is_none() && input.risk_adjustment.is_none() {
        return Err(Error::invalid("give `status`, `mute` or `risk_adjustment`"));
    }
    let (mut tx, mut project) = call.lock().await?;
    let mut before = BTreeMap::new();
    for id in &input.findings {
        let tracked = find_finding(&mut tx, &project, id).await?;
        before.insert(tracked.record.asset_id, tracked);
    }
    let mut after: Vec<_> = before
        .values()
        .map(|tracked| tracked.record.clone())
        .collect();
    for record in &mut after {
        if let Some(status) = input.status {
            let illegal = |error| {
                Error::new(
                    Code::Conflict,
                    format!("{}: {error}. Nothing was changed", record.id),
                )
            };
            record.status = lifecycle::check_move(record.status, status).map_err(illegal)?;
            record.judged = true;
        }
        record.mute = match input.mute {
            Some(true) => MuteState::ByHand,
            Some(false) => MuteState::UnmutedByHand,
            // A mute rule does not apply to a finding that someone has triaged.
            None if record.judged && matches!(record.mute, MuteState::ByRule(_)) => {
                MuteState::NotMuted
            }
            None => record.mute.clone(),
        };
        record.risk.adjustment = input.risk_adjustment.unwrap_or(record.risk.adjustment);
    }
    ledger::rescore(
        &mut tx,
        &VersionView::current(&project),
        &call.service.config().routable_nets,
        &mut after,
    )
    .await?;
    let mut updated: Vec<TrackedFinding> = before
        .values()
        .zip(&after)
        .map(|(before, record)| TrackedFinding {
            record: record.clone(),
            seen: before.seen,
        })
        .collect();
    let changes = before
        .into_values()
        .map(|tracked| Some(tracked.record))
        .zip(after)
        .collect();
    let why = clean(&input.reason, 500);
    let reason = ChangeReason {
        by: &call.caller.name,
        why: &why,
    };
    ledger::save(&mut call.edit(&mut tx, &mut project), changes, reason).await?;
    let is_open_again = |tracked: &&mut TrackedFinding| {
        input.status.is_some()
            && tracked.seen.is_none()
            && FindingStatus::OPEN.contains(&tracked.record.status)
    };
    let mut reopened = Vec::new();
    for tracked in updated.iter_mut().filter(is_open_again) {
        tracked.seen = Some(AssetStatus::Unconfirmed);
        reopened.push(tracked.record.finding.clone());
    }
    graph::reinstate(&mut call.edit(&mut tx, &mut project), &reopened, reason).await?;
    tx.commit().await?;
    let wants_retest = updated
        .iter()
        .any(|tracked| tracked.record.status == FindingStatus::RetestRequired);
    Ok(Output {
        updated: updated.len(),
        items: take_within(updated.iter().map(FindingItem::from), PAGE_BUDGET),
        next: wants_retest.then_some(
            "Only a check that passes makes a finding fixed: call start_partial_recon \
                 with these findings.",
        ),
    })
}
