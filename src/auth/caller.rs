//! Describes who is making a call: their organisation, role and scopes.

use std::collections::BTreeSet;

use crate::model::{OrgId, Permission, Role};
use crate::store::{DEFAULT_ORG, Project, User};

/// The authenticated identity behind a call.
#[derive(Clone, Debug)]
pub struct Caller {
    /// The name that the audit log records.
    pub name: String,
    pub org_id: String,
    pub scopes: BTreeSet<Permission>,
    /// The ids of the projects that the caller may see. Empty means all of the organisation's.
    pub projects: Vec<String>,
    /// The key for rate limiting: the id of the caller's token or user. It is `None` at the
    /// terminal and on stdio.
    pub token: Option<String>,
    /// Whether the caller's user may approve scope when their MCP client asks them.
    pub may_approve: bool,
    /// The caller's role in this organisation, at the time of this request.
    pub role: Role,
    /// The user behind a JWT. It is `None` for an API token, which is confined to its organisation.
    pub person: Option<Person>,
}

/// A user who authenticated with a JWT, and may act in every organisation in which they have a
/// role.
#[derive(Clone, Debug)]
pub struct Person {
    pub user: User,
    /// The scopes of the user's OAuth token, or `None` if they signed in with a password.
    pub delegated: Option<BTreeSet<Permission>>,
}

/// What an operation requires of its caller, in addition to a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Anyone,
    Admin,
    /// A user who signed in with a password. No token that an agent could hold is enough.
    SignedIn,
    SignedInAdmin,
}

impl Caller {
    /// Returns the person at the terminal, who may do everything.
    pub fn operator() -> Self {
        Self {
            name: "operator".to_owned(),
            role: Role::Admin,
            ..Self::stdio(Permission::ALL.iter().copied().collect(), true)
        }
    }

    /// Returns the MCP client of a server that runs on standard input and output.
    pub fn stdio(scopes: BTreeSet<Permission>, may_approve: bool) -> Self {
        Self {
            name: "stdio".to_owned(),
            org_id: DEFAULT_ORG.to_owned(),
            scopes,
            projects: Vec::new(),
            token: None,
            may_approve,
            role: Role::Hacker,
            person: None,
        }
    }

    pub fn may_see(&self, project: &Project) -> bool {
        project.org_id == self.org_id
            && (self.projects.is_empty() || self.projects.contains(&project.id))
    }

    pub fn org_id(&self) -> &OrgId {
        OrgId::from_field(&self.org_id)
    }

    /// Returns whether the caller may see findings that nobody has confirmed or accepted, and
    /// anything that could quote them.
    pub fn sees_unvetted(&self) -> bool {
        self.role != Role::Client
    }
}
