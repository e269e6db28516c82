//! Manages organisations, users and memberships. Only the operator and signed-in admins reach this
//! code.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Code, Error, Result, Service};
use crate::model::OrgId;
use crate::model::text::quoted;
use crate::model::{Role, random_word};
use crate::orchestrator::pause_orphaned_schedules;
use crate::service::NextStep;
use crate::store::{ReadTx, User};

/// Changes to a user. A field that is `None` is left unchanged.
#[derive(Default)]
pub struct UserChange {
    pub password: Option<String>,
    pub admin: Option<bool>,
    /// The user's OAuth subject. An empty string clears it.
    pub subject: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct UserItem {
    pub name: String,
    pub id: String,
    pub admin: bool,
    pub has_password: bool,
    /// Who they are to the OAuth issuer.
    pub subject: Option<String>,
}

impl Service {
    pub async fn create_org(&self, name: &str) -> Result<()> {
        if !is_valid_name(name, "-_") {
            return Err(Error::invalid(
                "an organisation's name is up to 64 lowercase letters, digits, `-` and `_`, and \
                 begins with a letter or digit",
            ));
        }
        let mut tx = self.store().begin_write().await?;
        if !tx.create_org(name).await? {
            return Err(Error::new(
                Code::Conflict,
                format!("an organisation {} exists already", quoted(name)),
            ));
        }
        Ok(tx.commit().await?)
    }

    pub async fn create_user(&self, name: &str, change: UserChange) -> Result<UserItem> {
        let mut user = User::new(&name.trim().to_lowercase());
        if !is_valid_name(&user.name, "-_.@+") {
            return Err(Error::invalid(
                "a user's name is up to 64 letters, digits and `-_.@+`, and begins with a letter \
                 or digit",
            ));
        }
        let hash = self.new_password_hash(&change).await?;
        let mut tx = self.store().begin_write().await?;
        change.apply(&mut tx, &mut user, hash).await?;
        if !tx.create_user(&user).await? {
            return Err(Error::new(
                Code::Conflict,
                format!("a user {} exists already", quoted(&user.name)),
            ));
        }
        tx.commit().await?;
        Ok(user.into())
    }

    /// Updates a user. A new password ends all of their sign-ins.
    pub async fn change_user(&self, name: &str, change: UserChange) -> Result<UserItem> {
        let hash = self.new_password_hash(&change).await?;
        let mut tx = self.store().begin_write().await?;
        tx.lock_user(&name.trim().to_lowercase()).await?;
        let mut user = user(&mut tx, name).await?;
        change.apply(&mut tx, &mut user, hash).await?;
        tx.save_user(&user).await?;
        pause_orphaned_schedules(&mut tx).await?;
        tx.commit().await?;
        Ok(user.into())
    }

    /// Removes a user, which also invalidates their sign-ins and tokens.
    pub async fn remove_user(&self, name: &str) -> Result<UserItem> {
        let mut tx = self.store().begin_write().await?;
        let user = user(&mut tx, name).await?;
        tx.remove_user(&user.id).await?;
        pause_orphaned_schedules(&mut tx).await?;
        tx.commit().await?;
        Ok(user.into())
    }

    /// Gives a user a role in an organisation, or removes their membership if `role` is `None`.
    pub async fn set_role(&self, org_id: &OrgId, name: &str, role: Option<Role>) -> Result<()> {
        let mut tx = self.store().begin_write().await?;
        let user = user(&mut tx, name).await?;
        match role {
            Some(Role::Admin) => {
                return Err(Error::invalid(
                    "a member is a hacker or a client; an admin, who is one everywhere, is made \
                     with `vedette user set NAME --admin true`",
                ));
            }
            Some(role) => tx.put_member(org_id, &user.id, role).await?,
            None if tx.remove_member(org_id, &user.id).await? => {}
            None => {
                return Err(Error::new(
                    Code::NotFound,
                    format!("{} is not a member of this organisation", user.name),
                ));
            }
        }
        pause_orphaned_schedules(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    /// Validates and hashes the new password, if the change has one.
    async fn new_password_hash(&self, change: &UserChange) -> Result<Option<String>> {
        let Some(password) = change.password.clone() else {
            return Ok(None);
        };
        if !(MIN_PASSWORD_CHARS..=MAX_PASSWORD_CHARS).contains(&password.chars().count()) {
            return Err(Error::invalid(format!(
                "a password has from {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters"
            )));
        }
        Ok(Some(self.authenticator.hash_password(password).await?))
    }
}

impl UserChange {
    async fn apply(self, tx: &mut ReadTx, user: &mut User, hash: Option<String>) -> Result<()> {
        if let Some(subject) = self.subject {
            if subject.len() > 255 || subject.contains(char::is_control) {
                return Err(Error::invalid("a subject is up to 255 bytes of plain text"));
            }
            if let Some(other) = tx
                .user_with_subject(&subject)
                .await?
                .filter(|other| other.id != user.id)
            {
                return Err(Error::new(
                    Code::Conflict,
                    format!("{} has that subject already", other.name),
                ));
            }
            user.subject = Some(subject).filter(|subject| !subject.is_empty());
        }
        if hash.is_some() {
            user.password_hash = hash;
            user.stamp = random_word();
        }
        user.admin = self.admin.unwrap_or(user.admin);
        Ok(())
    }
}

impl From<User> for UserItem {
    fn from(
        User {
            name,
            id,
            admin,
            password_hash,
            subject,
            ..
        }: User,
    ) -> Self {
        Self {
            name,
            id,
            admin,
            has_password: password_hash.is_some(),
            subject,
        }
    }
}

/// Finds a user by name.
pub(super) async fn user(tx: &mut ReadTx, name: &str) -> Result<User> {
    let unknown = || {
        Error::new(Code::NotFound, format!("there is no user {}", quoted(name)))
            .then(NextStep::LIST_USERS)
    };
    tx.user_named(&name.trim().to_lowercase())
        .await?
        .ok_or_else(unknown)
}

/// Returns whether `name` has up to 64 lowercase letters, digits and `punctuation`, and starts with
/// a letter or digit.
fn is_valid_name(name: &str, punctuation: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 64
        && name.starts_with(is_alphanumeric)
        && name
            .chars()
            .all(|c| is_alphanumeric(c) || punctuation.contains(c))
}

const MIN_PASSWORD_CHARS: usize = 12;
const MAX_PASSWORD_CHARS: usize = 256;
