//! `vedette session`: stores cookies and headers for authenticated scans.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Subcommand;
use serde_json::json;

use super::output::{Layout, OutputFormat};
use super::terminal::{entries, read_text};
use super::{CommandResult, Terminal};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Read a cookie or a header's value from standard input, and store it encrypted
    Add {
        /// The project's name or id
        project: String,
        /// The session's name
        name: String,
        /// Where it may be sent, as far as the scope allows too
        #[arg(long = "host", required = true, num_args = 1.., value_name = "ENTRY")]
        hosts: Vec<String>,
        /// The header that carries it
        #[arg(long, default_value = "Cookie")]
        header: String,
    },
    /// Show names and hosts. A value is never shown
    List {
        /// The project's name or id
        project: String,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Forget a session
    Remove {
        /// The project's name or id
        project: String,
        /// The session's name
        name: String,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        match self {
            Self::Add {
                project,
                name,
                hosts,
                header,
            } => {
                let (project, hosts) = (terminal.project(&project).await?, entries(&hosts)?);
                if io::stdin().is_terminal() {
                    eprintln!("Paste the value, then press Enter and Ctrl-D.");
                }
                // The trailing newline comes from the terminal or the file, and is not part of the
                // value.
                let value = read_text(Path::new("-"))?;
                Ok(terminal
                    .service
                    .put_session(
                        &project,
                        &name,
                        &header,
                        value.trim_end_matches(['\r', '\n']),
                        hosts,
                    )
                    .await?)
            }
            Self::List { project, format } => {
                let sessions = terminal
                    .service
                    .sessions(&terminal.project(&project).await?)
                    .await?;
                format.print(
                    sessions.iter().map(|(name, session)| {
                        json!({ "name": name, "header": session.header, "hosts": session.hosts })
                    }),
                    SESSIONS,
                )
            }
            Self::Remove { project, name } => Ok(terminal
                .service
                .remove_session(&terminal.project(&project).await?, &name)
                .await?),
        }
    }
}

const SESSIONS: Layout = Layout {
    columns: &[
        ("name", &["/name"]),
        ("header", &["/header"]),
        ("hosts", &["/hosts"]),
    ],
    piped: &["/name"],
    empty: "No sessions.",
};
