//! `vedette alert`

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Subcommand;
use serde_json::json;

use super::output::{self, Layout, say};
use super::terminal::{read_text, word};
use super::{CommandError, CommandResult, Terminal};
use crate::alerts::{DeliveryAttempt, Format, Subscription};
use crate::model::Severity;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Read a channel's address from standard input, and store it encrypted. A webhook's secret is printed this once
    Add {
        /// Any short name for the channel
        name: String,
        /// Signed JSON, or a message for an incoming webhook of Slack
        #[arg(long, short, default_value = "webhook", value_parser = word::<Format>(), ignore_case = true)]
        format: Format,
        /// Tell of findings of this severity or worse
        #[arg(long, default_value = "high", value_parser = word::<Severity>(), ignore_case = true)]
        severity: Severity,
        /// Tell of new names, services and sites too
        #[arg(long)]
        assets: bool,
        /// Only for this project, in place of all
        #[arg(long)]
        project: Option<String>,
    },
    /// Show the channels, and what became of their alerts. An address is never shown
    List(output::Format),
    /// Send a test message to a channel
    Test {
        /// As `vedette alert list` shows it
        name: String,
    },
    /// Try now every alert that waits or was given up
    Send,
    /// Remove a channel, and the alerts that wait for it
    Remove {
        /// As `vedette alert list` shows it
        name: String,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.0;
        match self {
            Self::Add {
                name,
                format,
                severity,
                assets,
                project,
            } => {
                let project_id = match project {
                    Some(project) => Some(terminal.project(&project).await?.id),
                    None => None,
                };
                let subscription = Subscription {
                    format,
                    project_id,
                    severity,
                    assets,
                };
                let secret = service
                    .add_channel(&name, subscription, &address()?)
                    .await?;
                eprintln!("Added {name}. Next: vedette alert test {name}");
                if format == Format::Slack {
                    return Ok(());
                }
                eprintln!(
                    "The receiver checks signatures with this secret, which is not shown again:"
                );
                say(secret)
            }
            Self::List(format) => format.print(
                service.channels().await?.iter().map(|it| json!(it)),
                CHANNELS,
            ),
            Self::Test { name } => {
                service.test_channel(&name).await?;
                say("The receiver took the test message.")
            }
            Self::Send => {
                let attempts = service.retry_alerts().await?;
                say(format!(
                    "Sent: {}.",
                    attempts
                        .iter()
                        .filter(|attempt| attempt.fault.is_none())
                        .count()
                ))?;
                let faults = faults(&attempts);
                if faults.is_empty() {
                    Ok(())
                } else {
                    Err(CommandError::failed(faults.join("\nvedette: ")))
                }
            }
            Self::Remove { name } => Ok(service.remove_channel(&name).await?),
        }
    }
}

/// For a command that has published a run, and may be the only process. An alert that fails does not fail it.
pub(super) async fn send_due(Terminal(service): &Terminal) {
    let sent = service.send_due_alerts().await;
    for fault in sent.map_or_else(|error| vec![error.message], |attempts| faults(&attempts)) {
        eprintln!("vedette: {fault}. It is kept; `vedette alert send` tries it again");
    }
}

fn faults(attempts: &[DeliveryAttempt]) -> Vec<String> {
    let told = |it: &DeliveryAttempt| {
        Some(format!(
            "an alert to {} was not delivered: {}",
            it.channel,
            it.fault.as_ref()?
        ))
    };
    attempts.iter().filter_map(told).collect()
}

/// It is no argument, since those are kept in the shell's history and shown to other users.
fn address() -> CommandResult<String> {
    if !io::stdin().is_terminal() {
        return read_text(Path::new("-"));
    }
    eprintln!("Paste the address, and press Enter.");
    Ok(io::stdin().lines().next().transpose()?.unwrap_or_default())
}

const CHANNELS: Layout = Layout {
    columns: &[
        ("name", &["/name"]),
        ("format", &["/format"]),
        ("only project", &["/project"]),
        ("severity", &["/severity"]),
        ("assets", &["/assets"]),
        ("sent", &["/sent"]),
        ("waiting", &["/waiting"]),
        ("failed", &["/failed"]),
        ("fault", &["/fault"]),
    ],
    piped: &["/name"],
    empty: "No channels. Add one with `vedette alert add NAME`.",
};
