//! `vedette import` and `vedette export`

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::output::{self, say};
use super::terminal::word;
use super::{CommandError, CommandResult, Terminal};
use crate::graph::formats::Format;
use crate::model::AssetType;
use crate::service::export::ExportOptions;
use crate::service::import::ImportSummary;
use crate::service::import::{SQLITE_MAGIC, amass_names};

#[derive(Args)]
pub(super) struct Import {
    /// The project's name or id
    project: String,
    /// Or - for standard input
    file: PathBuf,
    /// Say what it would add, and add nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: output::Format,
}

#[derive(Args)]
pub(super) struct Export {
    /// The project's name or id
    project: String,
    /// By default standard output
    file: Option<PathBuf>,
    /// By default the file's extension, or else project
    #[arg(long, short, value_parser = word::<Format>(), ignore_case = true)]
    format: Option<Format>,
    /// Only assets of this type, or `finding`
    #[arg(long = "type", value_name = "TYPE", value_parser = word::<AssetType>(), ignore_case = true)]
    kind: Option<AssetType>,
    /// An older version
    #[arg(long)]
    version: Option<i64>,
}

impl Import {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let project = terminal.project(&self.project).await?;
        let imported = terminal
            .0
            .import(&project, open(&self.file).await?, self.dry_run)
            .await?;
        if self.format.json {
            return say(json!(imported));
        }
        let ImportSummary {
            formats,
            records,
            added,
            out_of_scope,
            out_of_scope_examples,
            passed_over,
            notes,
            saved,
            ..
        } = imported;
        say(format!(
            "Records read: {records} ({}). Of no use: {passed_over}.",
            formats.join(", ")
        ))?;
        let added: Vec<String> = added
            .iter()
            .map(|(kind, count)| format!("{count} {kind}"))
            .collect();
        let verb = if saved { "Added" } else { "Would add" };
        say(format!(
            "{verb}: {}.",
            if added.is_empty() {
                "nothing new".to_owned()
            } else {
                added.join(", ")
            }
        ))?;
        if out_of_scope > 0 {
            say(format!(
                "Out of scope, and left out: {out_of_scope}, such as {}",
                out_of_scope_examples.join(", ")
            ))?;
        }
        notes.iter().try_for_each(say)
    }
}

impl Export {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let project = terminal.project(&self.project).await?;
        let extension = self
            .file
            .as_deref()
            .and_then(Path::extension)
            .and_then(|it| it.to_str());
        let by_extension = extension.and_then(|it| {
            if it == "txt" {
                Some(Format::List)
            } else {
                it.parse().ok()
            }
        });
        if extension.is_some() && self.format.or(by_extension).is_none() {
            eprintln!(
                "The extension names no format, so this writes the whole project. --format gives another."
            );
        }
        let wanted = ExportOptions {
            format: self.format.or(by_extension).unwrap_or(Format::Project),
            kind: self.kind,
            version: self.version,
        };
        // It is made whole first, so that a pipe gets all of it or nothing.
        let mut made = BufWriter::new(tempfile::tempfile_in(&terminal.0.config().home)?);
        terminal.0.export(&project, wanted, &mut made).await?;
        let mut made = made.into_inner().map_err(CommandError::failed)?;
        made.rewind()?;
        super::destination::deliver(made, self.file.as_deref())
    }
}

/// amass's database becomes lines of its JSON.
async fn open(path: &Path) -> CommandResult<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let unreadable = |error| CommandError::unreadable(path, &error);
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    if !file
        .fill_buf()
        .map_err(unreadable)?
        .starts_with(SQLITE_MAGIC)
    {
        return Ok(Box::new(file));
    }
    let mut names = tempfile::tempfile()?;
    let why = "it is not the database of amass 4; for a later one, import the output of `amass subs -names`";
    let unread = |_| CommandError::usage(format!("{}: {why}", path.display()));
    amass_names(path, &mut names).await.map_err(unread)?;
    names.rewind()?;
    Ok(Box::new(names))
}
