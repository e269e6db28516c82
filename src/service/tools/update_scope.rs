//! The `update_scope` tool, and the parsing of scope arguments that other tools share.

use super::prelude::*;
use crate::scope::{Entry, list};
use crate::service::scope::{self, Approval, ScopeChange, ScopeSummary};
use crate::store::{EntryState, Project, WriteTx};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "update_scope",
        title: "Change the scope",
        description: "Call to change what may be scanned. Narrowing (exclude, remove, a lower \
             max_rate) acts at once, on a running scan too. Widening (add, lift, a higher \
             max_rate) waits for the operator.",
        permission: Permission::Rescope,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// acme.com (that name alone), *.acme.com (all below it), a URL, an address, a CIDR, a range,
    /// AS64500 or org:Name. Pasted lists work.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    add: Vec<String>,
    /// Entries to withdraw.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    remove: Vec<String>,
    /// Never to be touched. A name covers all below it. Also port:22, host:8443 and /path.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    exclude: Vec<String>,
    /// Exclusions to end.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    lift: Vec<String>,
    /// The ceiling, in requests a second.
    #[schemars(range(min = 1, max = 1_000_000))]
    max_rate: Option<u32>,
}

async fn run(call: Call, input: Input) -> Result<ScopeSummary> {
    let change = ScopeChange {
        add: entries("add", &input.add)?,
        remove: entries("remove", &input.remove)?,
        exclude: entries("exclude", &input.exclude)?,
        lift: entries("lift", &input.lift)?,
        max_rate: input.max_rate,
    };
    let (tx, project) = if change.narrows() {
        call.lock_to_narrow().await?
    } else {
        call.lock().await?
    };
    let mut summary = apply(&call, tx, project, change).await?;
    summary.warnings.splice(
        ..0,
        titles(&[&input.exclude, &input.add, &input.remove, &input.lift]),
    );
    Ok(summary)
}

/// Returns warnings for the first few lines that were skipped as headings of a pasted list.
pub(super) fn titles(lists: &[&[String]]) -> Vec<String> {
    let mut titles = lists
        .iter()
        .copied()
        .flatten()
        .flat_map(|text| list::titles(text));
    let mut warnings: Vec<String> = titles.by_ref().take(5).collect();
    let more = titles.count();
    if more > 0 {
        warnings.push(format!("and so were {more} more lines"));
    }
    warnings
}

/// Parses the scope entries of the argument `field`.
pub(super) fn entries(field: &str, texts: &[String]) -> Result<Vec<Entry>> {
    list::parse_all(texts).map_err(|error| Error::from(error).in_field(field))
}

/// Applies and commits a scope change. Pending requests are left on the call, so that a client can
/// ask its user to approve them.
pub(super) async fn apply(
    call: &Call,
    mut tx: WriteTx,
    mut project: Project,
    change: ScopeChange,
) -> Result<ScopeSummary> {
    let config = call.service.config();
    let unapproved = change
        .request(&mut tx, config, &mut project, &call.caller.name)
        .await?;
    let summary = scope::summarise(&mut tx, config, &call.caller, &project).await?;
    tx.commit().await?;
    call.service.orchestrator.sync_project(project.id()).await;
    let requests: Vec<_> = unapproved
        .into_iter()
        .filter(|row| row.state == EntryState::Pending)
        .map(|row| row.request)
        .collect();
    *call.approval.lock() = (!requests.is_empty()).then_some(Approval { project, requests });
    Ok(summary)
}
