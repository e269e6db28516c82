//! `vedette scan`: approves the targets, runs a scan, shows its progress and prints a summary.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::output::{print_line, text};
use super::serve::interrupted;
use super::terminal::{entries, enum_parser, warn_of_overridden};
use super::{CommandError, CommandResult, Terminal, alert, summary};
use crate::model::RunId;
use crate::model::{GapKind, Host, RunState, Severity, sha256};
use crate::scope::Entry;
use crate::service::scope::ScopeChange;
use crate::service::{self, Code};
use crate::settings::{Overrides, Settings};
use crate::store::{EntryState, Project, ScopeRequest};

#[derive(Args)]
pub(super) struct Scan {
    /// Names (each with all below it), wildcards, URLs, addresses or ranges. @FILE reads a list
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    /// Only the names typed, and nothing below them
    #[arg(long)]
    exact: bool,
    /// Never scan this. Repeat it for several entries
    #[arg(long, value_name = "ENTRY")]
    exclude: Vec<String>,
    /// A preset for this run, such as full-passive-scan
    #[arg(long)]
    preset: Option<String>,
    /// The project's rate limit: connections, probes and requests a second
    #[arg(long, value_name = "N")]
    max_rate: Option<u32>,
    /// Add the targets to this project, and scan all of it. By default each set of targets has its
    /// own
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Exit with 4 if an open finding has this severity or a worse one, or the run could not see
    /// the estate
    #[arg(
        long,
        value_name = "SEVERITY",
        value_parser = enum_parser::<Severity>(),
        ignore_case = true
    )]
    fail_on: Option<Severity>,
    /// Say that you are authorised to assess the targets
    #[arg(long, short)]
    yes: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Scan {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let project = self.prepare(terminal).await?;
        let status = match terminal.service.active_full_run(&project).await? {
            Some(run) => {
                eprintln!(
                    "Resuming {}, which was in progress. It keeps the targets and settings \
                     that it began with.",
                    run.id
                );
                terminal
                    .call(
                        "resume_recon",
                        json!({ "project": project.id, "run": run.id }),
                    )
                    .await?
            }
            None => {
                terminal
                    .call(
                        "start_recon",
                        json!({ "project": project.id, "preset": self.preset }),
                    )
                    .await?
            }
        };
        let status = follow(terminal, &project, status).await?;
        alert::send_due(terminal).await;
        let mut report = terminal
            .call("graph_summary", json!({ "project": project.id }))
            .await?;
        if self.json {
            report["run_status"] = status.clone();
            print_line(&report)?;
        } else {
            summary::print(&status, &report)?;
        }
        if status["state"] != RunState::Completed.as_str() {
            return Err(CommandError::failed(
                format!(
                    "the run {}. {}",
                    text(&status["state"]),
                    text(&status["message"])
                )
                .trim_end(),
            ));
        }
        self.fail_on.map_or(Ok(()), |threshold| {
            check_threshold(threshold, &status, &report)
        })
    }

    /// Validates the arguments and asks for confirmation before it stores anything. It then creates
    /// or updates the project.
    async fn prepare(&self, terminal: &Terminal) -> CommandResult<Project> {
        let mut add = entries(&self.targets)?;
        let below = add
            .iter()
            .filter(|entry| !self.exact && matches!(entry, Entry::Host(Host::Name(_))));
        let below: Vec<Entry> = below
            .map(|name| format!("*.{name}").parse())
            .collect::<Result<_, _>>()?;
        add.extend(below);
        add.sort();
        add.dedup();
        add.iter().try_for_each(Entry::check_includable)?;
        let change = ScopeChange {
            add,
            exclude: entries(&self.exclude)?,
            ..ScopeChange::default()
        };
        let ceiling =
            Overrides::from_iter(self.max_rate.map(|rate| ("max_rate".into(), rate.into())));
        Settings::layered(&[&ceiling])?;
        if let Some(name) = &self.preset {
            terminal.service.check_preset_exists(name).await?;
        }

        let name = self
            .project
            .clone()
            .unwrap_or_else(|| project_name(&change.add));
        let (known, rows) = match terminal
            .service
            .find_project(&terminal.service.operator(), &name)
            .await
        {
            Ok(project) => (
                Some(project.clone()),
                terminal.service.scope_rows(&project).await?,
            ),
            Err(error) if error.code == Code::NotFound => (None, Vec::new()),
            Err(error) => return Err(error.into()),
        };
        let approved: std::collections::HashSet<ScopeRequest> = rows
            .into_iter()
            .filter(|row| row.state == EntryState::Approved)
            .map(|row| row.request)
            .collect();
        let new: Vec<&Entry> = change
            .add
            .iter()
            .filter(|entry| !approved.contains(&ScopeRequest::Include((*entry).clone())))
            .collect();
        if !new.is_empty() && !self.yes {
            confirm(&new)?;
        }
        let project = match known {
            Some(project) => project,
            None => {
                terminal
                    .service
                    .create_project(&name, Overrides::new())
                    .await?
            }
        };
        if !ceiling.is_empty() {
            terminal.service.set_settings(&project, ceiling).await?;
        }
        terminal.service.change_scope(&project, &change).await?;
        warn_of_overridden(terminal, &project, &ScopeChange::default()).await?;
        Ok(project)
    }
}

/// Applies `--fail-on`. A run with a poor view of its targets fails too, so that it cannot be
/// mistaken for one that found nothing wrong.
fn check_threshold(threshold: Severity, status: &Value, summary: &Value) -> CommandResult {
    let has_gap = |kind: GapKind| {
        status["coverage"]["gaps"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|gap| gap["kind"] == kind.as_str())
    };
    let is_open = |severity: &Severity| {
        *severity >= threshold && !summary["findings"][severity.as_str()].is_null()
    };
    if Severity::ALL.iter().any(is_open) {
        Err(CommandError::threshold(format!(
            "there are open findings of severity {threshold} or worse"
        )))
    } else if has_gap(GapKind::RemovalsHeld) {
        Err(CommandError::threshold(
            "removals were held back for lack of proof; scan again, or run `vedette accept`",
        ))
    } else if has_gap(GapKind::NetworkTrouble) {
        Err(CommandError::threshold(
            "the run's view of the network was not sound; scan again",
        ))
    } else {
        Ok(())
    }
}

/// Shows a run's progress until it ends, and returns its final status. Ctrl-C stops the run.
pub(super) async fn follow(
    terminal: &Terminal,
    project: &Project,
    mut status: Value,
) -> CommandResult<Value> {
    let bar = ProgressBar::new_spinner();
    bar.set_style(
        indicatif::ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")
            .map_err(CommandError::failed)?,
    );
    bar.enable_steady_tick(Duration::from_millis(120));
    let which = json!({ "project": project.id, "run": status["run"] });
    let mut interruption = Box::pin(interrupted());
    let mut is_stopping = false;
    loop {
        match progress(terminal, project, &text(&status["run"])).await {
            Ok(None) => break,
            Ok(Some(line)) => bar.set_message(line),
            Err(error) if error.code == Code::Unavailable && !is_stopping => {
                bar.set_message("Waiting for the database.")
            }
            Err(error) => return Err(error.into()),
        }
        tokio::select! {
            () = tokio::time::sleep(Duration::from_millis(150)) => {}
            () = &mut interruption, if !is_stopping => {
                is_stopping = true;
                bar.println("Stopping. What was found is kept.");
                // It may have ended by itself meanwhile.
                let _ = terminal.call("stop_recon", which.clone()).await;
            }
        }
    }
    bar.finish_and_clear();
    status = terminal.call("get_recon_status", which).await?;
    terminal
        .service
        .clear_expired()
        .await
        .map_err(service::Error::from)?;
    Ok(status)
}

/// Returns a progress line for a run, or `None` once it has ended. This process adopts the run if
/// no other supervises it.
async fn progress(
    terminal: &Terminal,
    project: &Project,
    run: &str,
) -> service::Result<Option<String>> {
    let Some(run) = terminal
        .service
        .follow_run(project, &RunId::new(run))
        .await?
    else {
        return Ok(None);
    };
    let jobs = run
        .jobs
        .iter()
        .map(|(stage, job)| format!("{stage} {}/{}", job.done + job.failed, job.tasks));
    Ok(Some(
        run.message
            .clone()
            .unwrap_or_else(|| jobs.collect::<Vec<_>>().join("  ")),
    ))
}

fn confirm(entries: &[&Entry]) -> CommandResult {
    if !io::stdin().is_terminal() {
        return Err(CommandError::refused(
            "say that you are authorised to assess these targets: add --yes",
        ));
    }
    eprintln!("This sends packets to:");
    for entry in entries.iter().take(20) {
        eprintln!("  {entry}");
    }
    if entries.len() > 20 {
        eprintln!("  and {} more", entries.len() - 20);
    }
    if super::terminal::is_confirmed("Are you authorised to assess them?")? {
        Ok(())
    } else {
        Err(CommandError::refused("nothing was scanned"))
    }
}

/// Derives a project's name from its targets. A domain with its wildcard gives the domain's name.
/// Any other set gets a digest too, so that it never lands in a project with a wider scope.
fn project_name(entries: &[Entry]) -> String {
    let first = entries
        .first()
        .map(|entry| {
            entry
                .host()
                .map_or_else(|| entry.to_string(), Host::to_string)
        })
        .unwrap_or_default();
    let plain: String = first
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
        .trim_matches(['-', '.'])
        .chars()
        .take(54)
        .collect();
    let listed: Vec<String> = entries.iter().map(Entry::to_string).collect();
    if listed == [plain.clone(), format!("*.{plain}")] {
        return plain;
    }
    format!(
        "{plain}-{}",
        sha256(listed.join(" ").as_bytes())
            .chars()
            .take(8)
            .collect::<String>()
    )
}
