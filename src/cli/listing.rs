//! The commands that list a project's contents (`assets`, `findings`, `diff` and `runs`), and
//! `vedette call`.

use clap::Args;
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line, text};
use super::terminal::enum_parser;
use super::{CommandError, CommandResult, Terminal};
use crate::model::text::quoted;
use crate::model::{AssetType, FindingStatus, Severity};
use crate::service::tools;

#[derive(Args)]
pub(super) struct Assets {
    /// The project's name or id
    project: String,
    /// Only those of this type
    #[arg(
        long = "type",
        value_name = "TYPE",
        value_parser = enum_parser::<AssetType>(),
        ignore_case = true
    )]
    kind: Option<AssetType>,
    /// Only values that contain this text
    #[arg(long)]
    search: Option<String>,
    /// An older version
    #[arg(long)]
    version: Option<i64>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Args)]
pub(super) struct FindingsCommand {
    /// The project's name or id
    project: String,
    /// This severity or worse
    #[arg(long, value_parser = enum_parser::<Severity>(), ignore_case = true)]
    severity: Option<Severity>,
    /// These statuses, instead of the open ones
    #[arg(
        long,
        value_delimiter = ',',
        value_parser = enum_parser::<FindingStatus>(),
        ignore_case = true
    )]
    status: Vec<FindingStatus>,
    /// Only those of this check, such as exposed_git
    #[arg(long)]
    check: Option<String>,
    /// Only those on this name or address
    #[arg(long)]
    host: Option<String>,
    /// Include those that are muted
    #[arg(long)]
    muted: bool,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Args)]
pub(super) struct Diff {
    /// The project's name or id
    project: String,
    /// By default the version before TO
    from: Option<i64>,
    /// By default the current version
    to: Option<i64>,
    /// Only assets of this type, or `finding`
    #[arg(
        long = "type",
        value_name = "TYPE",
        value_parser = enum_parser::<AssetType>(),
        ignore_case = true
    )]
    kind: Option<AssetType>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Args)]
pub(super) struct Runs {
    /// The project's name or id
    project: String,
    /// Do this to the active runs, instead of listing them
    #[arg(value_parser = ["stop", "pause", "resume"])]
    action: Option<String>,
    /// One run to act on
    #[arg(long, requires = "action")]
    run: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Args)]
pub(super) struct CallCommand {
    /// Such as graph_summary
    tool: String,
    /// A JSON object
    #[arg(default_value = "{}")]
    arguments: String,
}

pub(super) const ASSETS: Layout = Layout {
    columns: &[
        ("type", &["/type"]),
        ("value", &["/value"]),
        ("status", &["/status"]),
        (
            "about",
            &[
                "/attributes/title",
                "/attributes/product",
                "/attributes/protocol",
                "/attributes/cname",
                "/attributes/a",
                "/attributes/subject",
            ],
        ),
    ],
    piped: &["/value"],
    empty: "No assets.",
};

pub(super) const FINDINGS: Layout = Layout {
    columns: &[
        ("risk", &["/risk"]),
        ("severity", &["/severity"]),
        ("check", &["/check"]),
        ("asset", &["/asset"]),
        ("status", &["/status"]),
        ("id", &["/id"]),
    ],
    piped: &["/id"],
    empty: "No findings.",
};

pub(super) const CHANGES: Layout = Layout {
    columns: &[
        ("change", &["/change"]),
        ("type", &["/type"]),
        ("value", &["/value"]),
        ("host", &["/host"]),
        ("fields", &["/fields"]),
    ],
    piped: &["/change", "/type", "/value", "/host"],
    empty: "Nothing changed.",
};

const RUNS: Layout = Layout {
    columns: &[
        ("run", &["/run"]),
        ("state", &["/state"]),
        ("stage", &["/stage"]),
        ("started", &["/started_at"]),
        ("seconds", &["/seconds"]),
        ("version", &["/version"]),
        ("note", &["/message"]),
    ],
    piped: &["/run"],
    empty: "No runs.",
};

impl Assets {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let arguments = json!({
            "project": self.project,
            "type": self.kind,
            "search": self.search,
            "version": self.version,
        });
        self.format
            .list(terminal, "list_assets", arguments, ASSETS)
            .await
    }
}

impl FindingsCommand {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let arguments = json!({
            "project": self.project, "severity": self.severity, "status": self.status,
            "check": self.check, "host": self.host, "include_muted": self.muted,
        });
        self.format
            .list(terminal, "list_findings", arguments, FINDINGS)
            .await
    }
}

impl Diff {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let arguments =
            json!({ "project": self.project, "from": self.from, "to": self.to, "type": self.kind });
        self.format
            .list(terminal, "compare_versions", arguments, CHANGES)
            .await
    }
}

impl Runs {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let Some(action) = self.action else {
            return self
                .format
                .list(
                    terminal,
                    "list_runs",
                    json!({ "project": self.project }),
                    RUNS,
                )
                .await;
        };
        let status = terminal
            .call(
                &format!("{action}_recon"),
                json!({ "project": self.project, "run": self.run }),
            )
            .await?;
        if self.format.json {
            print_line(status)
        } else {
            print_line(format!(
                "{} is {}.",
                text(&status["run"]),
                text(&status["state"])
            ))
        }
    }
}

impl CallCommand {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        if tools::operation(&self.tool).is_none() {
            let names: Vec<&str> = tools::all().iter().map(|tool| tool.name).collect();
            return Err(CommandError::usage(format!(
                "there is no tool {}; the tools are {}",
                quoted(&self.tool),
                names.join(", ")
            )));
        }
        let arguments = serde_json::from_str(&self.arguments).map_err(|error| {
            CommandError::usage(format!(
                r#"the arguments are not JSON: {error}; write them as '{{"project": "acme"}}'"#
            ))
        })?;
        print_line(format!("{:#}", terminal.call(&self.tool, arguments).await?))
    }
}
