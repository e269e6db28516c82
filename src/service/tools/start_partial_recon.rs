//! The `start_partial_recon` tool: runs one stage again, or retests findings.

use super::get_finding::find_finding;
use super::get_recon_status::RunStatus;
use super::prelude::*;
use super::update_scope::entries;
use crate::model::VersionId;
use crate::model::{Host, Stage};
use crate::orchestrator::project_policy;
use crate::orchestrator::providers::{self, SwitchedOff};
use crate::scope::{Entry, Refusal, Rules};
use crate::service::NextStep;
use crate::store::{PartialRun, Run};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "start_partial_recon",
        title: "Run one stage, or retest",
        description: "Call to run one stage again on the graph, on given targets or on what is \
             new, to retry a failed job, or to retest findings after a fix. It amends the \
             current version and removes no asset.",
        permission: Permission::Partial,
        effect: Effect::Scans,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Not needed with `findings`.
    stage: Option<Stage>,
    /// Names, addresses, URLs or ranges up to a /24, all in scope.
    #[serde(default)]
    #[schemars(length(max = 200))]
    targets: Vec<String>,
    /// Ids to retest. One whose check passes becomes fixed.
    #[serde(default)]
    #[schemars(length(max = 200), inner(length(max = 64)))]
    findings: Vec<String>,
    /// Only what was added after this version.
    since_version: Option<i64>,
}

async fn run(call: Call, input: Input) -> Result<RunStatus> {
    let stage = match (input.stage, input.findings.is_empty()) {
        (None | Some(Stage::Checks), false) => Stage::Checks,
        (Some(_), false) => {
            return Err(Error::invalid(
                "`findings` are retested by the stage `checks`; leave `stage` out",
            ));
        }
        (None, true) => return Err(Error::invalid("give a `stage`, or `findings` to retest")),
        (Some(stage), true) => stage,
    };
    let targets = entries("targets", &input.targets)?;
    if targets.len() > MAX_TARGETS || targets.is_empty() != input.targets.is_empty() {
        return Err(Error::invalid(format!(
            "`targets` must hold from 1 to {MAX_TARGETS} targets; leave it out for the whole graph"
        )));
    }
    let (mut tx, project) = call.read().await?;
    let switches = providers::switches(&mut tx, &project).await?;
    if SwitchedOff::new(call.service.config(), &switches)?.forbids(stage) {
        let message = format!(
            "the operator has switched `{stage}` off, so that these targets are not sent to any \
             provider"
        );
        return Err(Error::new(Code::Forbidden, message));
    }
    let rules = project_policy(&mut tx, call.service.config(), &project, None)
        .await?
        .rules;
    for target in &targets {
        let is_wide =
            matches!(target, Entry::Ports { ports, .. } if ports.ports().len() > MAX_PORTS);
        if is_wide
            || target
                .scanned_addresses()
                .is_some_and(|range| range.size() > 256)
        {
            return Err(Error::invalid(format!(
                "targets: `{target}` is larger than a /24 (IPv6: a /120) or {MAX_PORTS} ports"
            ))
            .then(NextStep::SPLIT_TARGET));
        }
        admitting_rule(&rules, target).map_err(|error| {
            let message = format!("`{target}` is refused: {}", error.message);
            Error::new(error.code, message).then(NextStep::CHECK_TARGETS)
        })?;
    }
    let mut findings = Vec::new();
    for id in &input.findings {
        findings.push(find_finding(&mut tx, &project, id).await?.record.id);
    }
    if let Some(number) = input.since_version {
        lookup::version(&mut tx, &project, VersionId(number)).await?;
    }
    drop(tx);
    let partial = PartialRun {
        stage,
        targets,
        findings,
        since_version: input.since_version,
    };
    let run = Run {
        partial: Some(partial),
        ..Run::new(&project, &call.caller.name)
    };
    Ok(RunStatus::of(
        &call.service.orchestrator.start(run, false).await?,
    ))
}

/// Returns the scope entry that admits a target, as far as that can be decided without a DNS
/// lookup.
pub(super) fn admitting_rule(rules: &Rules, target: &Entry) -> Result<String> {
    let rule = match target {
        Entry::Host(host) => rules.check_host(host),
        Entry::Url { site, prefix } => rules.check_url(site, prefix),
        Entry::Ports {
            host: Some(host),
            ports,
        } => ports
            .ports()
            .try_fold(target, |_, port| rules.check_host_port(host, port)),
        Entry::Wildcard(pattern) => {
            rules.check_not_excluded(&pattern.base().clone().into())?;
            pattern
                .filled_with("any")
                .map_or(Err(Refusal::NotApproved), |name| {
                    rules.check_host(&name.into())
                })
        }
        Entry::Cidr(_) | Entry::Range(_) => {
            target.check_includable()?;
            // An excluded address does not refuse the whole range. One unapproved address does, so
            // it has the lowest weight.
            let verdicts = target
                .scanned_addresses()
                .into_iter()
                .flat_map(|range| range.addresses())
                .map(|address| rules.check_host(&Host::from(address)));
            let weight = |verdict: &std::result::Result<&Entry, Refusal>| match verdict {
                Err(Refusal::NotApproved) => 0,
                Ok(_) => 1,
                Err(_) => 2,
            };
            verdicts
                .min_by_key(weight)
                .unwrap_or(Err(Refusal::NotApproved))
        }
        _ => {
            return Err(Error::invalid(
                "a target is a name, an address, a range or a URL",
            ));
        }
    };
    Ok(rule?.to_string())
}

const MAX_TARGETS: usize = 200;
const MAX_PORTS: usize = 20;
