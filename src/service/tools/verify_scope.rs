//! The `verify_scope` tool: looks up the TXT records that prove control of the scope's domains.

use super::prelude::*;
use crate::model::DomainName;
use crate::orchestrator::project_policy;
use crate::orchestrator::proof::{self, DomainProof};
use crate::service::NextStep;
use crate::service::scope;
use crate::store::{EntryState, Owner, ScopeRequest, ScopeRow};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "verify_scope",
        title: "Prove control of a domain",
        description: "Call to get the TXT record that proves control of the scope's domains, and \
             again once it is published. A proof approves a domain's entries only where the \
             operator allows that.",
        permission: Permission::Rescope,
        effect: Effect::Scans,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// One domain. By default, those of the scope.
    #[schemars(length(max = 300))]
    domain: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// The text of each record.
    record_value: String,
    domains: Vec<Item>,
    /// Domains of the scope that this call had no room for. Name each in `domain`.
    left_out: usize,
    /// Entries that this call's proofs approved.
    approved: usize,
    next: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    domain: DomainName,
    record_name: String,
    proof: DomainProof,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let only = input
        .domain
        .map(|text| text.trim().trim_start_matches("*.").parse::<DomainName>())
        .transpose();
    let only = only.map_err(|error| Error::invalid(error).in_field("domain"))?;
    let (mut tx, project) = call.read().await?;
    let config = call.service.config();
    let settings = project_policy(&mut tx, config, &project, None)
        .await?
        .settings;
    let rows = tx.scope_rows(&Owner::from(&project)).await?;
    drop(tx);
    let entries = rows
        .iter()
        .filter(|row| row.state != EntryState::Rejected)
        .filter_map(|row| match &row.request {
            ScopeRequest::Include(entry) => Some(entry),
            _ => None,
        });
    let mut roots = proof::roots(entries);
    roots.retain(|root| {
        only.as_ref()
            .is_none_or(|only| root.is_within(only) || only.is_within(root))
    });
    if roots.is_empty() {
        return Err(
            Error::new(Code::NotFound, "the scope has no such domain to prove")
                .then(NextStep::ADD_DOMAIN),
        );
    }
    let left_out = roots.len().saturating_sub(MAX_DOMAINS);
    let proofs = proof::look_up(
        &settings,
        &project,
        roots.into_iter().take(MAX_DOMAINS).collect(),
    )
    .await;
    let proven: Vec<&DomainName> = proofs
        .iter()
        .filter(|(_, proof)| *proof == DomainProof::Found)
        .map(|(root, _)| root)
        .collect();

    let (mut tx, mut project) = call.lock().await?;
    project.proofs.extend(
        proven
            .iter()
            .map(|root| ((*root).clone(), crate::model::now())),
    );
    let is_proven = |row: &ScopeRow| match &row.request {
        ScopeRequest::Include(entry) => entry
            .root()
            .is_some_and(|name| proven.iter().any(|root| name.is_within(root))),
        _ => false,
    };
    let rows = tx.scope_rows(&Owner::from(&project)).await?.into_iter();
    let approved: Vec<ScopeRequest> = rows
        .filter(|row| settings.proof_approves && row.state == EntryState::Pending && is_proven(row))
        .map(|row| row.request)
        .collect();
    scope::decide(
        &mut tx,
        config,
        &mut project,
        &approved,
        EntryState::Approved,
        ScopeRow::BY_PROOF,
    )
    .await?;
    tx.commit().await?;
    let next = if proven.len() != proofs.len() {
        "Have record_value published as a TXT record at each record_name, then call verify_scope \
         again."
    } else if settings.proof_approves {
        "The domains are proven. Call start_recon."
    } else {
        "The proofs are recorded. In this project they approve nothing: pending entries still \
         wait for the operator."
    };
    let domains = proofs
        .into_iter()
        .map(|(domain, proof)| Item {
            record_name: proof::record_name(&domain),
            domain,
            proof,
        })
        .collect();
    Ok(Output {
        record_value: proof::record_value(&project),
        domains,
        left_out,
        approved: approved.len(),
        next,
    })
}

const MAX_DOMAINS: usize = 32;
