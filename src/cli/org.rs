//! `vedette org`: organisations, their members, and the limits that bind all their projects.

use clap::Subcommand;
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line};
use super::scope::SCOPE;
use super::terminal::{entries, enum_parser};
use super::{CommandResult, Terminal};
use crate::model::Role;
use crate::store::EntryState;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make an organisation. `--org NAME` then makes any command act in it
    Create {
        /// The organisation's name
        name: String,
    },
    /// Show the organisations
    List(OutputFormat),
    /// Show who has a role here. Admins have one everywhere, and are not listed
    Members(OutputFormat),
    /// Give a user a role here, or another role
    AddMember {
        /// The user's name
        user: String,
        /// hacker scans and triages; client reads, and sees only confirmed or accepted findings
        #[arg(
            long,
            value_name = "hacker|client",
            value_parser = enum_parser::<Role>(),
            ignore_case = true,
            hide_possible_values = true
        )]
        role: Role,
    },
    /// Remove a user's role here. Their tokens then lose access too
    RemoveMember {
        /// The user's name
        user: String,
    },
    /// Show the rate limit and the exclusions
    Show(OutputFormat),
    /// Exclude from every project, new ones too
    Exclude {
        /// Names, addresses, ranges, ports (port:22) or paths. @FILE reads a list
        #[arg(required = true, value_name = "ENTRY")]
        entries: Vec<String>,
    },
    /// Remove exclusions that apply to every project
    Lift {
        /// Names, addresses, ranges, ports (port:22) or paths. @FILE reads a list
        #[arg(required = true, value_name = "ENTRY")]
        entries: Vec<String>,
    },
    /// Set a rate limit that no project may exceed. 0 removes it
    MaxRate {
        /// Connections, probes and requests a second
        #[arg(value_parser = clap::value_parser!(u32).range(0..=1_000_000))]
        rate: u32,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        match self {
            Self::Create { name } => {
                service
                    .audited(None, "org create", &name, service.create_org(&name))
                    .await?;
                print_line(format!(
                    "Created {name}. Next: vedette --org {name} project create NAME"
                ))
            }
            Self::List(format) => {
                let names = service.organisations().await?;
                format.print(names.iter().map(|name| json!({ "name": name })), ORGS)
            }
            Self::Members(format) => {
                let members = service.members().await?;
                format.print(
                    members
                        .iter()
                        .map(|(user, role)| json!({ "user": user, "role": role })),
                    MEMBERS,
                )
            }
            Self::AddMember { user, role } => {
                let adding = service.set_role(service.org_id(), &user, Some(role));
                Ok(service
                    .audited(None, "org add-member", &format!("{user} {role}"), adding)
                    .await?)
            }
            Self::RemoveMember { user } => Ok(service
                .audited(
                    None,
                    "org remove-member",
                    &user,
                    service.set_role(service.org_id(), &user, None),
                )
                .await?),
            Self::Show(format) => {
                let (ceiling, exclusions) = service.limits_of(service.org_id()).await?;
                let ceiling = ceiling.map(|rate| {
                    json!({
                        "entry": rate.to_string(),
                        "type": "max_rate",
                        "state": EntryState::Approved,
                    })
                });
                format.print(
                    ceiling
                        .into_iter()
                        .chain(exclusions.iter().map(|item| json!(item))),
                    SCOPE,
                )
            }
            Self::Exclude { entries: typed } => Ok(service
                .change_org_exclusions(&entries(&typed)?, &[])
                .await?),
            Self::Lift { entries: typed } => Ok(service
                .change_org_exclusions(&[], &entries(&typed)?)
                .await?),
            Self::MaxRate { rate } => {
                Ok(service.set_org_ceiling((rate > 0).then_some(rate)).await?)
            }
        }
    }
}

const ORGS: Layout = Layout {
    columns: &[("name", &["/name"])],
    piped: &["/name"],
    empty: "",
};

const MEMBERS: Layout = Layout {
    columns: &[("user", &["/user"]), ("role", &["/role"])],
    piped: &["/user", "/role"],
    empty: "No members.",
};
