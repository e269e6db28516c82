//! `vedette project`: creates and lists projects, and changes their settings.

use clap::Subcommand;
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line};
use super::{CommandResult, Terminal};
use crate::model::text::shell_word;
use crate::settings::{Overrides, Settings};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make an empty project
    Create {
        /// Up to 64 letters, digits, spaces, `.`, `_` and `-`
        name: String,
        /// The rate limit: connections, probes and requests a second
        #[arg(long, value_name = "N")]
        max_rate: Option<u32>,
    },
    /// Show the projects
    List(OutputFormat),
    /// Show a project's settings
    Show {
        /// The project's name or id
        project: String,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Change settings, including those that only the operator may set
    Set {
        /// The project's name or id
        project: String,
        /// As in max_rate=50 or 'window=Mon-Fri 09:00-17:00 Europe/Berlin'. Nothing after = means
        /// the default
        #[arg(required = true, value_name = "NAME=VALUE")]
        settings: Vec<String>,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        match self {
            Self::Create { name, max_rate } => {
                let project = terminal
                    .service
                    .create_project(
                        &name,
                        Overrides::from_iter([("max_rate".into(), max_rate.into())]),
                    )
                    .await?;
                let org_option = match &terminal.service.config().org {
                    Some(org) => format!("--org {org} "),
                    None => String::new(),
                };
                print_line(format!(
                    "Created {}. Next: vedette {org_option}scope add {} ENTRY…",
                    project.name,
                    shell_word(&project.name)
                ))
            }
            Self::List(format) => {
                format
                    .list(terminal, "list_projects", json!({}), PROJECTS)
                    .await
            }
            Self::Show { project, format } => {
                let shown = terminal
                    .call("get_settings", json!({ "project": project }))
                    .await?;
                let settings = shown["settings"].as_object().into_iter().flatten();
                format.print(
                    settings.map(|(name, value)| json!({ "setting": name, "value": value })),
                    SETTINGS,
                )
            }
            Self::Set { project, settings } => {
                let changes = settings
                    .iter()
                    .map(|text| Settings::assignment(text))
                    .collect::<Result<_, _>>()?;
                Ok(terminal
                    .service
                    .set_settings(&terminal.project(&project).await?, changes)
                    .await?)
            }
        }
    }
}

const PROJECTS: Layout = Layout {
    columns: &[
        ("name", &["/name"]),
        ("id", &["/id"]),
        ("version", &["/version"]),
        ("last start", &["/last_start"]),
    ],
    piped: &["/name"],
    empty: "No projects. Make one with `vedette project create NAME`.",
};

const SETTINGS: Layout = Layout {
    columns: &[("setting", &["/setting"]), ("value", &["/value"])],
    piped: &["/setting", "/value"],
    empty: "",
};
