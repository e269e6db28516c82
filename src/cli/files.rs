//! `vedette files`: lists the files that runs stored, or prints one.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use futures_util::TryStreamExt;
use serde_json::json;

use super::output::{Layout, OutputFormat};
use super::{CommandError, CommandResult, Terminal};
use crate::model::text::quoted;

#[derive(Args)]
pub(super) struct Files {
    /// The project's name or id
    project: String,
    /// Write this file's content to standard output
    #[arg(conflicts_with_all = ["run", "json"])]
    file: Option<String>,
    /// Only the files of this run
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

impl Files {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let Some(id) = self.file else {
            let arguments = json!({ "project": self.project, "run": self.run });
            return self
                .format
                .list(terminal, "list_files", arguments, FILES)
                .await;
        };
        let project = terminal.project(&self.project).await?;
        let file = terminal.service.file_of(&project, id.trim()).await?;
        let unknown = || {
            CommandError::failed(format!(
                "there is no file {}; `vedette files` gives the ids",
                quoted(&id)
            ))
        };
        let file = file.ok_or_else(unknown)?;
        if io::stdout().is_terminal() {
            return Err(CommandError::usage(format!(
                "it is not for a terminal; add `> {}`",
                file.name
            )));
        }
        let mut content = terminal.service.file_content(&file).await?;
        while let Some(piece) = content.try_next().await.map_err(CommandError::failed)? {
            io::stdout().write_all(&piece)?;
        }
        Ok(io::stdout().flush()?)
    }
}

const FILES: Layout = Layout {
    columns: &[
        ("id", &["/id"]),
        ("name", &["/name"]),
        ("bytes", &["/bytes"]),
        ("run", &["/run"]),
        ("version", &["/version"]),
        ("created", &["/created_at"]),
    ],
    piped: &["/id"],
    empty: "No files.",
};
