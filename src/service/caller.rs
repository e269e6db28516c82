//! Who is calling, and what they may do.

use std::collections::BTreeSet;

use super::{Code, Error, Result};
use crate::model::{Permission, Role};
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
        project.org_id == self.org_id && (self.projects.is_empty() || self.projects.contains(&project.id))
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.scopes.contains(&permission) {
            return Ok(());
        }
        if !self.role.allows(permission) && self.token.is_some() {
            let message =
                format!("this needs the scope `{permission}`; ask the operator for a token or a role that has it");
            return Err(Error::new(Code::Forbidden, message));
        }
        let remedy =
            if self.token.is_some() { "for a token that has it" } else { "to start the server with it in --scopes" };
        Err(Error::new(Code::Forbidden, format!("this needs the scope `{permission}`; ask the operator {remedy}")))
    }

    pub fn require_rank(&self, rank: Rank) -> Result<()> {
        let is_admin = self.role == Role::Admin && self.projects.is_empty();
        let needed = match rank {
            Rank::Admin if !is_admin => "an admin, or a token made with --admin and without --project; ask an admin",
            Rank::SignedIn => return self.signed_in().map(drop),
            Rank::SignedInAdmin if !is_admin || self.signed_in().is_err() => {
                "an admin who has signed in with a password; ask an admin"
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::Forbidden, format!("this needs {needed}")))
    }

    /// Its user, if they gave the password.
    pub fn signed_in(&self) -> Result<&User> {
        match &self.person {
            Some(Person { user, delegated: None }) => Ok(user),
            _ => Err(Error::new(Code::Forbidden, "this needs a user who has signed in with a password; sign in")),
        }
    }

    /// Whether it may see findings that nobody has confirmed or accepted, and anything that could quote them.
    pub fn sees_unvetted(&self) -> bool {
        self.role != Role::Client
    }

    /// Refuses a token that is held to some projects, for what concerns them all.
    pub fn require_whole_org(&self) -> Result<()> {
        if self.projects.is_empty() {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            "this token is held to its projects; ask the operator for one without --project",
        ))
    }
}
