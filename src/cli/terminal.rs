//! The commands' handle on the service, and helpers that read their arguments and input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use super::{CommandError, CommandResult};
use crate::scope::{Entry, list};
use crate::service::scope::{EntryItem, ScopeChange};
use crate::service::{Code, Service};
use crate::settings::Config;
use crate::store::Project;

/// The service as the person at the terminal uses it: every call is made as the operator.
pub(super) struct Terminal {
    pub(super) service: Arc<Service>,
}

impl Terminal {
    pub(super) async fn open(config: Config) -> CommandResult<Self> {
        let variable = if config.database_url.is_some() {
            "VEDETTE_DATABASE_URL"
        } else {
            "VEDETTE_HOME"
        };
        Service::open(config)
            .await
            .map(|service| Self { service })
            .map_err(|error| match error.code {
                Code::Unavailable => {
                    CommandError::failed(format!("{}; check {variable}", error.message))
                }
                _ => error.into(),
            })
    }

    pub(super) async fn call(&self, tool: &str, arguments: Value) -> CommandResult<Value> {
        let arguments = arguments
            .as_object()
            .cloned()
            .ok_or_else(|| CommandError::usage("a tool's arguments are a JSON object"))?;
        Ok(self
            .service
            .call(&self.service.operator(), tool, arguments, None)
            .await?
            .value)
    }

    /// Calls a listing tool, and visits every item of every page.
    pub(super) async fn for_each_item(
        &self,
        tool: &str,
        mut arguments: Value,
        mut visit: impl FnMut(&Value) -> CommandResult,
    ) -> CommandResult {
        arguments["limit"] = 200.into();
        loop {
            let mut page = self.call(tool, arguments.clone()).await?;
            page["items"]
                .as_array()
                .into_iter()
                .flatten()
                .try_for_each(&mut visit)?;
            arguments["cursor"] = page["next_cursor"].take();
            if arguments["cursor"].is_null() {
                return Ok(());
            }
        }
    }

    pub(super) async fn project(&self, name: &str) -> CommandResult<Project> {
        Ok(self
            .service
            .find_project(&self.service.operator(), name)
            .await?)
    }
}

/// Parses scope entries from arguments. `@FILE` stands for the list in that file.
pub(super) fn entries(typed: &[String]) -> CommandResult<Vec<Entry>> {
    let text = |typed: &String| {
        typed
            .strip_prefix('@')
            .map_or_else(|| Ok(typed.clone()), |path| read_text(Path::new(path)))
    };
    let texts = typed.iter().map(text).collect::<CommandResult<Vec<_>>>()?;
    let entries = list::parse_all(&texts)?;
    for title in texts.iter().flat_map(|text| list::titles(text)) {
        eprintln!("warning: {title}");
    }
    if entries.is_empty() && !typed.is_empty() {
        return Err(CommandError::usage(
            "that holds no entry; give a name, a wildcard, a URL, an address or a range",
        ));
    }
    Ok(entries)
}

/// Warns about the entries that another entry would override after `change`, and returns them.
pub(super) async fn warn_of_overridden(
    terminal: &Terminal,
    project: &Project,
    change: &ScopeChange,
) -> CommandResult<Vec<EntryItem>> {
    let overridden = terminal.service.overridden_entries(project, change).await?;
    for warning in overridden
        .iter()
        .filter_map(EntryItem::warning)
        .take(MAX_WARNINGS)
    {
        eprintln!("warning: {warning}");
    }
    if overridden.len() > MAX_WARNINGS {
        eprintln!(
            "warning: {} more entries are overridden; `vedette scope list` shows them",
            overridden.len() - MAX_WARNINGS
        );
    }
    Ok(overridden)
}

/// Returns a parser for the values of an enum, which lets the help, the errors and shell completion
/// list them.
pub(super) fn enum_parser<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantArray
        + FromStr<Err = strum::ParseError>
        + Into<&'static str>
        + Copy
        + Send
        + Sync,
{
    PossibleValuesParser::new(T::VARIANTS.iter().map(|value| Into::<&str>::into(*value)))
        .try_map(|name| name.parse::<T>())
}

pub(super) fn is_confirmed(question: &str) -> CommandResult<bool> {
    eprint!("{question} [y/N] ");
    let mut reply = String::new();
    io::stdin().read_line(&mut reply)?;
    Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Reads a text file, or standard input if the path is `-`.
pub(super) fn read_text(path: &Path) -> CommandResult<String> {
    let failed = |error: io::Error| CommandError::unreadable(path, &error);
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(failed)?)
    };
    let mut text = String::new();
    DecodeReaderBytes::new(source)
        .take(MAX_BYTES + 1)
        .read_to_string(&mut text)
        .map_err(failed)?;
    if text.len() as u64 > MAX_BYTES {
        return Err(CommandError::usage(format!(
            "{} is larger than {} MB",
            path.display(),
            MAX_BYTES >> 20
        )));
    }
    Ok(text)
}

const MAX_BYTES: u64 = 32 << 20;

const MAX_WARNINGS: usize = 20;
