//! `vedette org`: organisations, their members, and the limits that bind all their projects.

use clap::Subcommand;
use serde_json::json;

use super::output::{Format, Layout, say};
use super::scope::SCOPE;
use super::terminal::{entries, word};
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
    List(Format),
    /// Show who has a role here. Admins have one everywhere, and are not listed
    Members(Format),
    /// Give a user a role here, or another role
    AddMember {
        /// The user's name
        user: String,
        /// hacker scans and triages; client reads, and sees only confirmed or accepted findings
        #[arg(long, value_name = "hacker|client", value_parser = word::<Role>(), ignore_case = true, hide_possible_values = true)]
        role: Role,
    },
    /// Take a user's role here away, and with it the power of their tokens
    RemoveMember {
        /// The user's name
        user: String,
    },
    /// Show the ceiling and the exclusions
    Show(Format),
    /// Exclude from every project, new ones too
    Exclude {
        /// Names, addresses, ranges, ports (port:22) or paths. @FILE reads a list
        #[arg(required = true, value_name = "ENTRY")]
        entries: Vec<String>,
    },
    /// End such exclusions
    Lift {
        /// Names, addresses, ranges, ports (port:22) or paths. @FILE reads a list
        #[arg(required = true, value_name = "ENTRY")]
        entries: Vec<String>,
    },
    /// Set a ceiling that no project passes. 0 removes it
    MaxRate {
        /// Connections, probes and requests a second
        #[arg(value_parser = clap::value_parser!(u32).range(0..=1_000_000))]
        rate: u32,
    },
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.0;
        match self {
            Self::Create { name } => {
                service
                    .audited(None, "org create", &name, service.create_org(&name))
                    .await?;
                say(format!(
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
                let ceiling = ceiling.map(
                    |rate| json!({ "entry": rate.to_string(), "type": "max_rate", "state": EntryState::Approved }),
                );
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
