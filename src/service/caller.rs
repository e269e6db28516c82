//! Who is calling, and what they may do.

use std::collections::BTreeSet;

use super::{Code, Error, Result};
use crate::model::Permission;
use crate::store::{DEFAULT_ORG, Project};

#[derive(Clone, Debug)]
pub struct Caller {
    /// As it stands in the audit log.
    pub name: String,
    pub org_id: String,
    pub scopes: BTreeSet<Permission>,
    /// Ids of the projects that it may see. Empty for all.
    pub projects: Vec<String>,
    /// The id of its token, if it came with one.
    pub token: Option<String>,
    /// Whether the person behind it may approve scope when the client asks.
    pub may_approve: bool,
}

impl Caller {
    /// The person at the terminal.
    pub fn operator() -> Self {
        Self { name: "operator".to_owned(), ..Self::stdio(Permission::ALL.iter().copied().collect(), true) }
    }

    pub fn stdio(scopes: BTreeSet<Permission>, may_approve: bool) -> Self {
        Self {
            name: "stdio".to_owned(),
            org_id: DEFAULT_ORG.to_owned(),
            scopes,
            projects: Vec::new(),
            token: None,
            may_approve,
        }
    }

    pub fn may_see(&self, project: &Project) -> bool {
        project.org_id == self.org_id && (self.projects.is_empty() || self.projects.contains(&project.id))
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.scopes.contains(&permission) {
            return Ok(());
        }
        let remedy =
            if self.token.is_some() { "for a token that has it" } else { "to start the server with it in --scopes" };
        Err(Error::new(Code::Forbidden, format!("this needs the scope `{permission}`; ask the operator {remedy}")))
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
