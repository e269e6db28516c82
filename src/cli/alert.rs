//! `vedette alert`: manages alert channels, and retries undelivered alerts.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Subcommand;
use serde_json::json;

use super::output::{self, Layout, print_line};
use super::terminal::{enum_parser, read_text};
use super::{CommandError, CommandResult, Terminal};
use crate::alerts::{DeliveryAttempt, Format, Subscription};
use crate::model::Severity;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Read a channel's address from standard input, and store it encrypted. A webhook's secret is
    /// printed this once
    Add {
        /// Any short name for the channel
        name: String,
        /// Signed JSON, or a message for an incoming webhook of Slack
        #[arg(
            long,
            short,
            default_value = "webhook",
            value_parser = enum_parser::<Format>(),
            ignore_case = true
        )]
        format: Format,
        /// Report findings of this severity or worse
        #[arg(
            long,
            default_value = "high",
            value_parser = enum_parser::<Severity>(),
            ignore_case = true
        )]
        severity: Severity,
        /// Report new names, services and sites too
        #[arg(long)]
        assets: bool,
        /// Only for this project, instead of all
        #[arg(long)]
        project: Option<String>,
    },
    /// List the channels and the delivery status of their alerts. Addresses are never shown
    List(output::OutputFormat),
    /// Send a test message to a channel
    Test {
        /// As `vedette alert list` shows it
        name: String,
    },
    /// Retry every alert that is queued or has failed
    Send,
    /// Remove a channel and its queued alerts
    Remove {
        /// As `vedette alert list` shows it
        name: String,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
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
                    .add_channel(&name, subscription, &read_address()?)
                    .await?;
                eprintln!("Added {name}. Next: vedette alert test {name}");
                if format == Format::Slack {
                    return Ok(());
                }
                eprintln!(
                    "The receiver checks signatures with this secret, which is not shown again:"
                );
                print_line(secret)
            }
            Self::List(format) => format.print(
                service.channels().await?.iter().map(|it| json!(it)),
                CHANNELS,
            ),
            Self::Test { name } => {
                service.test_channel(&name).await?;
                print_line("The receiver accepted the test message.")
            }
            Self::Send => {
                let attempts = service.retry_alerts().await?;
                print_line(format!(
                    "Sent: {}.",
                    attempts
                        .iter()
                        .filter(|attempt| attempt.fault.is_none())
                        .count()
                ))?;
                let errors = delivery_errors(&attempts);
                if errors.is_empty() {
                    Ok(())
                } else {
                    Err(CommandError::failed(errors.join("\nvedette: ")))
                }
            }
            Self::Remove { name } => Ok(service.remove_channel(&name).await?),
        }
    }
}

/// Sends the alerts of a run that this command has published, since no server may be running to
/// send them. A failed alert does not fail the command.
pub(super) async fn send_due(terminal: &Terminal) {
    let service = &terminal.service;
    let sent = service.send_due_alerts().await;
    let errors = match sent {
        Ok(attempts) => delivery_errors(&attempts),
        Err(error) => vec![error.message],
    };
    for error in errors {
        eprintln!("vedette: {error}. It is kept; `vedette alert send` tries it again");
    }
}

fn delivery_errors(attempts: &[DeliveryAttempt]) -> Vec<String> {
    let mut errors = Vec::new();
    for attempt in attempts {
        if let Some(error) = &attempt.fault {
            errors.push(format!(
                "an alert to {} was not delivered: {error}",
                attempt.channel
            ));
        }
    }
    errors
}

/// Reads a channel's address from standard input. It is not an argument, because arguments end up
/// in the shell's history and are visible to other users.
fn read_address() -> CommandResult<String> {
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
