//! `vedette token`, which manages API tokens, and `vedette audit`, which prints the audit log.

use clap::{Args, Subcommand};
use jiff::{Span, Timestamp, ZonedDateTime};
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line};
use super::{CommandResult, Terminal};
use crate::model::Permission;
use crate::service::tokens::NewToken;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Print a new token. It is shown this once
    Create {
        /// Such as recon:read or recon:scan
        #[arg(
            long = "scope",
            required = true,
            num_args = 1..,
            value_delimiter = ',',
            value_name = "SCOPE"
        )]
        scopes: Vec<Permission>,
        /// Restrict it to these projects
        #[arg(long = "project", num_args = 1.., value_name = "PROJECT")]
        projects: Vec<String>,
        /// Such as 12h, 90d or never
        #[arg(long, default_value = "90d", value_parser = expiry)]
        expires: Expiry,
        /// What it is for
        #[arg(long, default_value = "")]
        label: String,
        /// Let its user approve scope when the client asks, and read the audit log and the metrics
        #[arg(long)]
        admin: bool,
        /// Its owner, whose current role limits each call. Without one it belongs to the operator
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Show the tokens, without their secrets
    List(OutputFormat),
    /// Revoke a token at once
    Revoke {
        /// Its id, or the token itself
        token: String,
    },
}

#[derive(Args)]
pub(super) struct Audit {
    /// How many rows
    #[arg(long, default_value_t = 100)]
    limit: u32,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Clone)]
pub(super) struct Expiry(Option<Timestamp>);

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        match self {
            Self::Create {
                scopes,
                projects,
                expires,
                label,
                admin,
                user,
            } => {
                let new = NewToken {
                    label,
                    scopes: scopes.into_iter().collect(),
                    projects,
                    admin,
                    expires_at: expires.0,
                };
                print_line(
                    terminal
                        .service
                        .create_token_for(user.as_deref(), new)
                        .await?,
                )
            }
            Self::List(format) => format.print(
                terminal
                    .service
                    .tokens()
                    .await?
                    .iter()
                    .map(|token| json!(token)),
                TOKENS,
            ),
            Self::Revoke { token } => Ok(terminal.service.revoke_token(&token).await?),
        }
    }
}

impl Audit {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let rows = terminal.service.audit_trail(self.limit).await?;
        self.format.print(rows.iter().map(|row| json!(row)), AUDIT)
    }
}

fn expiry(text: &str) -> Result<Expiry, &'static str> {
    if text.eq_ignore_ascii_case("never") {
        return Ok(Expiry(None));
    }
    let span = text
        .to_lowercase()
        .parse::<Span>()
        .ok()
        .filter(Span::is_positive);
    let end = span
        .and_then(|span| ZonedDateTime::now().checked_add(span).ok())
        .ok_or("write a time from now, such as 12h or 90d, or never")?;
    Ok(Expiry(Some(end.timestamp())))
}

const TOKENS: Layout = Layout {
    columns: &[
        ("id", &["/id"]),
        ("label", &["/label"]),
        ("scopes", &["/scopes"]),
        ("expires", &["/expires_at"]),
        ("revoked", &["/revoked_at"]),
    ],
    piped: &["/id"],
    empty: "No tokens.",
};

const AUDIT: Layout = Layout {
    columns: &[
        ("at", &["/at"]),
        ("actor", &["/actor"]),
        ("action", &["/action"]),
        ("project", &["/project_id"]),
        ("outcome", &["/outcome"]),
        ("detail", &["/detail"]),
    ],
    piped: &[
        "/at",
        "/actor",
        "/action",
        "/project_id",
        "/outcome",
        "/detail",
    ],
    empty: "Nothing has been done.",
};
