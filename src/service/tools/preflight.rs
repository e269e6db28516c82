//! The `preflight` tool: predicts what starting a run would do, without sending any traffic.

use serde_json::json;

use super::prelude::*;
use super::start_partial_recon::admitting_rule;
use crate::model::{AssetType, RunMode};
use crate::net::Policy;
use crate::orchestrator::{AdjustedTuning, Estimate, project_policy, requested_tuning};
use crate::scope::{self, Entry};
use crate::settings::Overrides;
use crate::settings::Tuning;
use crate::store::{EntryState, LoweredSetting, Run};
use crate::system::MemoryStatus;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "preflight",
        title: "Check before a start",
        description: "Call to learn what start_recon would do, what would refuse it and how long \
             it may take, or whether given targets are in scope. It sends nothing.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[schemars(length(max = 64))]
    preset: Option<String>,
    #[serde(default)]
    mode: RunMode,
    /// Names, addresses or URLs to hold against the scope.
    #[serde(default)]
    #[schemars(length(max = 50), inner(length(max = 2048)))]
    targets: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    can_start: bool,
    /// Each as start_recon would give it.
    refusals: Vec<String>,
    /// Entries that wait for the operator, and would not be scanned.
    pending: usize,
    /// Whether the TXT proofs are looked up at the start. This call does not look.
    needs_proof: bool,
    /// The first groups of names, of `group_count`.
    groups: Vec<GroupItem>,
    group_count: usize,
    /// As the run would have them.
    settings: Overrides,
    lowered: Vec<LoweredSetting>,
    estimate: Estimate,
    targets: Vec<TargetVerdict>,
}

#[derive(Serialize, JsonSchema)]
struct GroupItem {
    root: String,
    /// Whether names are looked for below the root.
    discovers: bool,
    listed_hosts: usize,
}

#[derive(Serialize, JsonSchema)]
struct TargetVerdict {
    target: String,
    /// A name's addresses are judged again when it is looked up.
    in_scope: bool,
    /// The entry that admits it, or why it is refused.
    rule: String,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let config = call.service.config();
    let tuning = requested_tuning(&mut tx, &project, input.preset.as_deref()).await?;
    let run = Run {
        mode: input.mode,
        tuning: tuning.clone().into_overrides(),
        ..Run::new(&project, &call.caller.name)
    };
    let mut permissions = vec![Permission::Scan];
    if input.mode == RunMode::Overwrite {
        permissions.push(Permission::Overwrite);
    }
    let mut refusals = Vec::new();
    for permission in permissions {
        if let Err(error) = call.caller.require(permission) {
            refusals.push(error.to_string());
        }
    }
    let orchestrator = &call.service.orchestrator;
    for obstacle in orchestrator.obstacles(&mut tx, &project, &run).await? {
        refusals.push(Error::from(obstacle).to_string());
    }

    let AdjustedTuning { tuning, cuts } =
        AdjustedTuning::new(config, tuning.into_overrides(), MemoryStatus::now())?;
    let policy = project_policy(
        &mut tx,
        config,
        &project,
        Some(&Tuning::from_overrides(&tuning)),
    )
    .await?;
    let known = lookup::version(&mut tx, &project, project.version())
        .await?
        .counts;
    let count = |kind| {
        known
            .get(&kind)
            .map_or(0, |count: &i64| count.unsigned_abs())
    };
    let groups = scope::groups(policy.rules.entries().into_iter());
    let items = groups.iter().map(|group| GroupItem {
        root: group.root.to_string(),
        discovers: group.discovers,
        listed_hosts: group.hosts.len(),
    });
    Ok(Output {
        can_start: refusals.is_empty(),
        refusals,
        pending: tx
            .scope_rows(&(&project).into())
            .await?
            .iter()
            .filter(|row| row.state == EntryState::Pending)
            .count(),
        needs_proof: policy.settings.require_proof,
        groups: take_within(items, 1500),
        group_count: groups.len(),
        settings: super::settings::abbreviate(
            json!(policy.settings)
                .as_object()
                .cloned()
                .unwrap_or_default(),
        ),
        lowered: cuts,
        estimate: Estimate::new(
            &policy,
            config,
            count(AssetType::Subdomain),
            count(AssetType::Ip),
            count(AssetType::Url),
        ),
        targets: input
            .targets
            .iter()
            .map(|target| verdict(&policy, target))
            .collect(),
    })
}

fn verdict(policy: &Policy, target: &str) -> TargetVerdict {
    let rule = target
        .parse::<Entry>()
        .map_err(Error::from)
        .and_then(|entry| admitting_rule(&policy.rules, &entry));
    TargetVerdict {
        target: crate::model::text::clean(target, 100),
        in_scope: rule.is_ok(),
        rule: rule.unwrap_or_else(|error| error.message),
    }
}
