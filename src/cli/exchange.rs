//! `vedette import` and `vedette export`: move results into and out of a project.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::output::{self, print_line};
use super::terminal::enum_parser;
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
    format: output::OutputFormat,
}

#[derive(Args)]
pub(super) struct Export {
    /// The project's name or id
    project: String,
    /// By default standard output
    file: Option<PathBuf>,
    /// By default the file's extension, or else project
    #[arg(long, short, value_parser = enum_parser::<Format>(), ignore_case = true)]
    format: Option<Format>,
    /// Only assets of this type, or `finding`
    #[arg(
        long = "type",
        value_name = "TYPE",
        value_parser = enum_parser::<AssetType>(),
        ignore_case = true
    )]
    kind: Option<AssetType>,
    /// An older version
    #[arg(long)]
    version: Option<i64>,
}

impl Import {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let project = terminal.project(&self.project).await?;
        let imported = terminal
            .service
            .import(&project, open(&self.file).await?, self.dry_run)
            .await?;
        if self.format.json {
            return print_line(json!(imported));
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
        print_line(format!(
            "Records read: {records} ({}). Skipped: {passed_over}.",
            formats.join(", ")
        ))?;
        let added: Vec<String> = added
            .iter()
            .map(|(kind, count)| format!("{count} {kind}"))
            .collect();
        let verb = if saved { "Added" } else { "Would add" };
        print_line(format!(
            "{verb}: {}.",
            if added.is_empty() {
                "nothing new".to_owned()
            } else {
                added.join(", ")
            }
        ))?;
        if out_of_scope > 0 {
            print_line(format!(
                "Out of scope, and left out: {out_of_scope}, such as {}",
                out_of_scope_examples.join(", ")
            ))?;
        }
        notes.iter().try_for_each(print_line)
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
        let by_extension = match extension {
            Some("txt") => Some(Format::List),
            Some(other) => other.parse().ok(),
            None => None,
        };
        if extension.is_some() && self.format.or(by_extension).is_none() {
            eprintln!(
                "The extension names no format, so this writes the whole project. --format gives \
                 another."
            );
        }
        let options = ExportOptions {
            format: self.format.or(by_extension).unwrap_or(Format::Project),
            kind: self.kind,
            version: self.version,
        };
        // The export is written to a temporary file first, so that a pipe gets all of it or
        // nothing.
        let mut buffer = BufWriter::new(tempfile::tempfile_in(&terminal.service.config().home)?);
        terminal
            .service
            .export(&project, options, &mut buffer)
            .await?;
        let mut buffer = buffer.into_inner().map_err(CommandError::failed)?;
        buffer.rewind()?;
        super::destination::write_output(buffer, self.file.as_deref())
    }
}

/// Opens the file to import. An amass database is first converted to amass's JSON Lines.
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
    let why = "it is not the database of amass 4; for a later one, import the output of `amass \
        subs -names`";
    let unread = |_| CommandError::usage(format!("{}: {why}", path.display()));
    amass_names(path, &mut names).await.map_err(unread)?;
    names.rewind()?;
    Ok(Box::new(names))
}
