//! `vedette user`: manages the users of `vedette serve`.

use std::io::{self, IsTerminal};

use clap::Subcommand;
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line};
use super::{CommandResult, Terminal};
use crate::service::team::UserChange;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make a user, and print a new password. It is shown this once
    Create {
        /// The user's name
        name: String,
        /// Let them do everything, in every organisation
        #[arg(long)]
        admin: bool,
        /// The `sub` of their OAuth tokens. They then get no password, unless one is given
        #[arg(long)]
        subject: Option<String>,
        /// Read the password from standard input
        #[arg(long)]
        password_stdin: bool,
    },
    /// Show the users
    List(OutputFormat),
    /// Print a new password for a user, and end their sign-ins
    Password {
        /// The user's name
        name: String,
        /// Read it from standard input
        #[arg(long)]
        password_stdin: bool,
    },
    /// Change a user
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        /// The user's name
        name: String,
        /// Whether they may do everything, in every organisation
        #[arg(long, group = "change", value_name = "true|false")]
        admin: Option<bool>,
        /// The `sub` of their OAuth tokens. Empty to clear it
        #[arg(long, group = "change")]
        subject: Option<String>,
    },
    /// Remove a user, and end their sign-ins and tokens
    Remove {
        /// The user's name
        name: String,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        let described = |name: &str, change: &UserChange| {
            json!({ "name": name, "admin": change.admin, "subject": change.subject }).to_string()
        };
        let shown = match self {
            Self::List(format) => {
                let users = service.users().await?;
                return format.print(users.into_iter().map(|user| json!(user)), USERS);
            }
            Self::Create {
                name,
                admin,
                subject,
                password_stdin,
            } => {
                let password = (password_stdin || subject.is_none())
                    .then(|| password(password_stdin))
                    .transpose()?;
                let change = UserChange {
                    password: password.clone(),
                    admin: Some(admin),
                    subject,
                };
                service
                    .audited(
                        None,
                        "user create",
                        &described(&name, &change),
                        service.create_user(&name, change),
                    )
                    .await?;
                password.filter(|_| !password_stdin)
            }
            Self::Password {
                name,
                password_stdin,
            } => {
                let password = Some(password(password_stdin)?);
                let change = UserChange {
                    password: password.clone(),
                    ..UserChange::default()
                };
                service
                    .audited(
                        None,
                        "user password",
                        &name,
                        service.change_user(&name, change),
                    )
                    .await?;
                password.filter(|_| !password_stdin)
            }
            Self::Set {
                name,
                admin,
                subject,
            } => {
                let change = UserChange {
                    password: None,
                    admin,
                    subject,
                };
                service
                    .audited(
                        None,
                        "user set",
                        &described(&name, &change),
                        service.change_user(&name, change),
                    )
                    .await?;
                None
            }
            Self::Remove { name } => {
                service
                    .audited(None, "user remove", &name, service.remove_user(&name))
                    .await?;
                None
            }
        };
        shown.map_or(Ok(()), print_line)
    }
}

/// Returns the first line of standard input, or a random password.
fn password(from_stdin: bool) -> CommandResult<String> {
    if !from_stdin {
        return Ok(hex::encode(rand::random::<[u8; 16]>()));
    }
    if io::stdin().is_terminal() {
        eprintln!("Type the password, which will show, and press Enter.");
    }
    Ok(io::stdin().lines().next().transpose()?.unwrap_or_default())
}

const USERS: Layout = Layout {
    columns: &[
        ("name", &["/name"]),
        ("admin", &["/admin"]),
        ("password", &["/has_password"]),
        ("subject", &["/subject"]),
    ],
    piped: &["/name"],
    empty: "No users. Make one with `vedette user create NAME`.",
};
