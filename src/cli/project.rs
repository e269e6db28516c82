//! `vedette project`

use clap::Subcommand;
use serde_json::json;

use super::output::{Format, Layout, say};
use super::{CommandResult, Terminal};
use crate::model::text::shell_word;
use crate::settings::{Overrides, Settings};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make an empty project
    Create {
        /// Up to 64 letters, digits, spaces, `.`, `_` and `-`
        name: String,
        /// The ceiling: connections, probes and requests a second
        #[arg(long, value_name = "N")]
        max_rate: Option<u32>,
    },
    /// Show the projects
    List(Format),
    /// Show a project's settings
    Show {
        /// The project's name or id
        project: String,
        #[command(flatten)]
        format: Format,
    },
    /// Change settings, those of the operator too
    Set {
        /// The project's name or id
        project: String,
        /// As in max_rate=50 or 'window=Mon-Fri 09:00-17:00 Europe/Berlin'. Nothing after = means the default
        #[arg(required = true, value_name = "NAME=VALUE")]
        settings: Vec<String>,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        match self {
            Self::Create { name, max_rate } => {
                let project = terminal
                    .0
                    .create_project(
                        &name,
                        Overrides::from_iter([("max_rate".into(), max_rate.into())]),
                    )
                    .await?;
                say(format!(
                    "Created {}. Next: vedette scope add {} ENTRY…",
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
                    .0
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
