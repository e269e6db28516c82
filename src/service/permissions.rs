//! Refuses a caller who lacks the scope or the role that an operation needs.

use super::{Code, Error, Result};
use crate::auth::{Caller, Person, Rank};
use crate::model::{Permission, Role};
use crate::store::User;

impl Caller {
    /// Fails unless the caller has the scope `permission`.
    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.scopes.contains(&permission) {
            return Ok(());
        }
        if !self.role.allows(permission) && self.token.is_some() {
            let message = format!(
                "this needs the scope `{permission}`; ask the operator for a token or a role \
                 that has it"
            );
            return Err(Error::new(Code::Forbidden, message));
        }
        let remedy = if self.token.is_some() {
            "for a token that has it"
        } else {
            "to start the server with it in --scopes"
        };
        Err(Error::new(
            Code::Forbidden,
            format!("this needs the scope `{permission}`; ask the operator {remedy}"),
        ))
    }

    /// Fails unless the caller is an admin, or has signed in with a password, as `rank` demands.
    pub fn require_rank(&self, rank: Rank) -> Result<()> {
        let is_admin = self.role == Role::Admin && self.projects.is_empty();
        let needed = match rank {
            Rank::Admin if !is_admin => {
                "an admin, or a token made with --admin and without --project; ask an admin"
            }
            Rank::SignedIn => return self.signed_in().map(drop),
            Rank::SignedInAdmin if !is_admin || self.signed_in().is_err() => {
                "an admin who has signed in with a password; ask an admin"
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::Forbidden, format!("this needs {needed}")))
    }

    /// Returns the caller's user, or fails unless they signed in with a password.
    pub fn signed_in(&self) -> Result<&User> {
        match &self.person {
            Some(Person {
                user,
                delegated: None,
            }) => Ok(user),
            _ => Err(Error::new(
                Code::Forbidden,
                "this needs a user who has signed in with a password; sign in",
            )),
        }
    }

    /// Fails if the caller's token is limited to some projects. Operations that affect every
    /// project call this.
    pub fn require_whole_org(&self) -> Result<()> {
        if self.projects.is_empty() {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            "this token is limited to some projects; ask the operator for one without --project",
        ))
    }
}
