//! `vedette report`: writes a project's report as HTML or Markdown.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;

use super::destination::write_output;
use super::terminal::enum_parser;
use super::{CommandError, CommandResult, Terminal};
use crate::model::Severity;
use crate::report::{Format, ReportOptions};

#[derive(Args)]
pub(super) struct ReportCommand {
    /// The project's name or id
    project: String,
    /// Such as report.html or report.md. By default standard output
    file: Option<PathBuf>,
    /// By default the file's extension. Without a file, Markdown on a terminal and HTML in a pipe
    #[arg(long, short, value_parser = enum_parser::<Format>(), ignore_case = true)]
    format: Option<Format>,
    /// Compare with this version, instead of the previous one
    #[arg(long, value_name = "VERSION", value_parser = clap::value_parser!(i64).range(1..))]
    since: Option<i64>,
    /// Only findings of this severity or worse
    #[arg(long, value_parser = enum_parser::<Severity>(), ignore_case = true)]
    severity: Option<Severity>,
    /// Only findings that someone has confirmed or accepted
    #[arg(long)]
    vetted: bool,
    /// How many assets are named under one heading [default: 25]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_listed: Option<u16>,
}

impl ReportCommand {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        let Self {
            project,
            file,
            format,
            since,
            severity,
            vetted,
            max_listed,
        } = self;
        let format = format.map_or_else(|| format_of(file.as_deref()), Ok)?;
        let options = ReportOptions {
            format,
            since,
            severity,
            vetted,
            max_listed,
        };
        let report = service
            .report(&service.operator(), &project, options)
            .await?;
        write_output(report.content.as_bytes(), file.as_deref())
    }
}

fn format_of(file: Option<&Path>) -> CommandResult<Format> {
    let extension = file
        .and_then(Path::extension)
        .map(|it| it.to_string_lossy().to_lowercase());
    match extension.as_deref() {
        Some("md" | "markdown") => Ok(Format::Markdown),
        None if file.is_none() && io::stdout().is_terminal() => Ok(Format::Markdown),
        Some("html" | "htm") | None => Ok(Format::Html),
        Some(_) => Err(CommandError::usage(
            "name a file that ends in .html or .md, or give --format. For a PDF, print the HTML \
             from a browser",
        )),
    }
}
