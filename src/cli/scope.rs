//! `vedette scope`: edits a project's scope, and decides what agents have requested.

use std::io::{self, IsTerminal};

use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line};
use super::terminal::{entries, is_confirmed, warn_of_overridden};
use super::{CommandError, CommandResult, Terminal};
use crate::model::text::shell_word;
use crate::scope::Entry;
use crate::service::scope::ScopeChange;
use crate::store::{EntryState, Project, ScopeRequest};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Add entries, approved. acme.com is that name alone, and '*.acme.com' all below it
    Add(Entries),
    /// Keep names, addresses, ports (port:22) or paths (/admin) from ever being touched
    Exclude(Entries),
    /// Withdraw entries
    Remove(Entries),
    /// Remove exclusions
    Lift(Entries),
    /// Show entries, exclusions and what waits for approval
    List {
        /// The project's name or id
        project: String,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Approve what an agent has asked for
    Approve(Decision),
    /// Reject what an agent has asked for, or an entry that was approved
    Reject(Decision),
    /// Add the scope of a list, a CSV file, HackerOne, Bugcrowd, Intigriti or Burp, approved
    Import(super::scope_import::Import),
}

#[derive(Args)]
pub(super) struct Entries {
    /// The project's name or id
    project: String,
    /// @FILE reads a list
    #[arg(required = true, value_name = "ENTRY")]
    entries: Vec<String>,
}

#[derive(Args)]
pub(super) struct Decision {
    /// The project's name or id
    project: String,
    /// As `vedette scope list` shows them
    #[arg(required_unless_present = "all", value_name = "ENTRY")]
    requests: Vec<String>,
    /// All that is pending
    #[arg(long, conflicts_with = "requests")]
    all: bool,
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let mut change = ScopeChange::default();
        let (project, part, given, done) = match self {
            Self::List { project, format } => {
                return format
                    .list(
                        terminal,
                        "get_project",
                        json!({ "project": project }),
                        SCOPE,
                    )
                    .await;
            }
            Self::Approve(decision) => return decision.run(terminal, EntryState::Approved).await,
            Self::Reject(decision) => return decision.run(terminal, EntryState::Rejected).await,
            Self::Add(given_entries) => (
                given_entries.project,
                &mut change.add,
                entries(&given_entries.entries)?,
                "approved",
            ),
            Self::Exclude(given_entries) => (
                given_entries.project,
                &mut change.exclude,
                entries(&given_entries.entries)?,
                "excluded",
            ),
            Self::Remove(given_entries) => (
                given_entries.project,
                &mut change.remove,
                entries(&given_entries.entries)?,
                "removed",
            ),
            Self::Lift(given_entries) => (
                given_entries.project,
                &mut change.lift,
                entries(&given_entries.entries)?,
                "lifted",
            ),
            Self::Import(import) => return import.run(terminal).await,
        };
        if given.is_empty() {
            return Err(CommandError::usage("the list holds no entry"));
        }
        part.clone_from(&given);
        let project = terminal.project(&project).await?;
        terminal.service.change_scope(&project, &change).await?;
        given
            .iter()
            .try_for_each(|entry| print_line(format!("{done} {entry}")))?;
        warn_of_overridden(terminal, &project, &ScopeChange::default())
            .await
            .map(drop)
    }
}

impl Decision {
    async fn run(self, terminal: &Terminal, state: EntryState) -> CommandResult {
        let mut requests: Vec<ScopeRequest> = Vec::new();
        for text in &self.requests {
            let request = text.parse()?;
            if !requests.contains(&request) {
                requests.push(request);
            }
        }
        let project = terminal.project(&self.project).await?;
        let decided = terminal
            .service
            .decide_scope(&project, (!self.all).then_some(requests), state)
            .await?;
        if decided.is_empty() {
            return print_line("Nothing is pending.");
        }
        decided
            .iter()
            .try_for_each(|request| print_line(format!("{state} {request}")))?;
        let overridden = warn_of_overridden(terminal, &project, &ScopeChange::default()).await?;
        let is_decided = |entry: &Entry| decided.contains(&ScopeRequest::Include(entry.clone()));
        let covered = overridden
            .iter()
            .filter(|item| item.covered_by.is_some())
            .flat_map(|item| item.entry.parse());
        offer_exclusion(terminal, &project, covered.filter(is_decided).collect()).await
    }
}

/// Offers to exclude rejected entries that a wider entry still covers.
async fn offer_exclusion(
    terminal: &Terminal,
    project: &Project,
    exclude: Vec<Entry>,
) -> CommandResult {
    if exclude.is_empty() {
        return Ok(());
    }
    if !io::stdin().is_terminal() || !is_confirmed("Exclude what you have rejected?")? {
        let words: Vec<String> = exclude
            .iter()
            .map(|entry| shell_word(&entry.to_string()))
            .collect();
        eprintln!(
            "To keep it out, run:\n  vedette scope exclude {} {}",
            shell_word(&project.name),
            words.join(" ")
        );
        return Ok(());
    }
    let change = ScopeChange {
        exclude,
        ..ScopeChange::default()
    };
    terminal.service.change_scope(project, &change).await?;
    change
        .exclude
        .iter()
        .try_for_each(|entry| print_line(format!("excluded {entry}")))
}

pub(super) const SCOPE: Layout = Layout {
    columns: &[
        ("entry", &["/entry"]),
        ("type", &["/type"]),
        ("state", &["/state"]),
        ("decided by", &["/decided_by"]),
        ("overridden by", &["/cancelled_by", "/covered_by"]),
    ],
    piped: &["/entry", "/type", "/state"],
    empty: "No entries.",
};
