//! Who is making a call: their organisation, role and scopes.

use std::collections::BTreeSet;

use crate::model::{OrgId, Permission, Role};
use crate::store::{DEFAULT_ORG, Project, User};

#[derive(Clone, Debug)]
pub struct Caller {
    /// As it stands in the audit log.
    pub name: String,
    pub org_id: String,
    pub scopes: BTreeSet<Permission>,
    /// Ids of the projects that it may see. Empty for all.
    pub projects: Vec<String>,
    /// What its calls are counted against: the id of its token, or of its user. `None` at the terminal and on stdio.
    pub token: Option<String>,
    /// Whether the person behind it may approve scope when the client asks.
    pub may_approve: bool,
    /// In this organisation, as of this request.
    pub role: Role,
    /// `None` for a token from `vedette token create`, which stays in its organisation.
    pub person: Option<Person>,
}

/// A user who came with a JWT, and may act in each organisation in which they have a role.
#[derive(Clone, Debug)]
pub struct Person {
    pub user: User,
    /// What an OAuth token was issued for. `None` where the user gave the password.
    pub delegated: Option<BTreeSet<Permission>>,
}

/// What an operation asks of its caller, beside a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Anyone,
    Admin,
    /// A user who gave the password. No token that an agent could hold is enough.
    SignedIn,
    SignedInAdmin,
}

impl Caller {
    /// The person at the terminal.
    pub fn operator() -> Self {
        Self {
            name: "operator".to_owned(),
            role: Role::Admin,
            ..Self::stdio(Permission::ALL.iter().copied().collect(), true)
        }
    }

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

    /// Whether it may see findings that nobody has confirmed or accepted, and anything that could quote them.
    pub fn sees_unvetted(&self) -> bool {
        self.role != Role::Client
    }
}
