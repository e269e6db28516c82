//! Creates and revokes API tokens.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Caller, Code, Error, Result, Service};
use crate::auth::API_TOKEN_PREFIX;
use crate::model::text::{clean, quoted};
use crate::model::{Permission, Role, sha256};
use crate::orchestrator::pause_orphaned_schedules;
use crate::service::NextStep;
use crate::store::{ReadTx, Token, User, WriteTx};

/// The properties of an API token to create.
#[derive(Debug)]
pub struct NewToken {
    pub label: String,
    pub scopes: BTreeSet<Permission>,
    /// The names or ids of the projects that the token is limited to. Empty means all projects.
    pub projects: Vec<String>,
    pub admin: bool,
    pub expires_at: Option<Timestamp>,
}

impl Service {
    /// Creates a token and returns its secret, which is not stored. A token with an owner can never
    /// do more than that user may at the time of the call.
    pub async fn create_token_for(&self, owner: Option<&str>, new: NewToken) -> Result<String> {
        let owner = match owner {
            Some(name) => {
                Some(super::team::user(&mut self.store().begin_read().await?, name).await?)
            }
            None => None,
        };
        let (tx, secret, token) = self
            .issue_token(&self.operator(), owner.as_ref(), new)
            .await?;
        self.commit_audited(tx, None, "token create", &token.id)
            .await?;
        Ok(secret)
    }

    /// Revokes a token, given its id or its secret.
    pub async fn revoke_token(&self, text: &str) -> Result<()> {
        let (tx, token) = self.revoke(&self.operator(), text).await?;
        self.commit_audited(tx, None, "token revoke", &token.id)
            .await
    }

    /// Creates a token in the caller's organisation. Returns the uncommitted transaction, the
    /// secret and the token.
    pub(super) async fn issue_token(
        &self,
        caller: &Caller,
        owner: Option<&User>,
        new: NewToken,
    ) -> Result<(WriteTx, String, Token)> {
        let mut projects = Vec::new();
        for name in &new.projects {
            projects.push(self.find_project(caller, name).await?.id);
        }
        let secret = format!(
            "{API_TOKEN_PREFIX}{}",
            hex::encode(rand::random::<[u8; 32]>())
        );
        let token = Token {
            id: secret.chars().take(ID_CHARS).collect(),
            org_id: caller.org_id.clone(),
            owner: owner.map(|user| user.id.clone()),
            label: clean(&new.label, 80),
            scopes: new.scopes,
            projects,
            admin: new.admin,
            created_at: crate::model::now(),
            expires_at: new.expires_at,
            revoked_at: None,
        };
        let mut tx = self.store().begin_write().await?;
        if let Some(user) = owner {
            check_owner(&mut tx, user, &token).await?;
        }
        tx.create_token(&sha256(secret.as_bytes()), &token).await?;
        Ok((tx, secret, token))
    }

    /// Revokes a token that the caller manages. Returns the uncommitted transaction and the token.
    pub(super) async fn revoke(&self, caller: &Caller, text: &str) -> Result<(WriteTx, Token)> {
        let id: String = text.trim().chars().take(ID_CHARS).collect();
        let mut tx = self.store().begin_write().await?;
        let token = managed_by(&mut tx, caller)
            .await?
            .into_iter()
            .find(|token| token.id == id);
        let mut token = token.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no token {}", quoted(&id)))
                .then(NextStep::LIST_TOKENS)
        })?;
        token.revoked_at.get_or_insert(crate::model::now());
        tx.save_token(&token).await?;
        pause_orphaned_schedules(&mut tx).await?;
        Ok((tx, token))
    }
}

/// Returns all of the organisation's tokens for an admin, and the caller's own for anyone else.
pub(super) async fn managed_by(tx: &mut ReadTx, caller: &Caller) -> Result<Vec<Token>> {
    let mut tokens = tx.tokens(caller.org_id()).await?;
    if caller.role != Role::Admin {
        let user = caller.signed_in()?;
        tokens.retain(|token| token.owner.as_ref() == Some(&user.id));
    }
    Ok(tokens)
}

/// Fails unless the owner's role covers everything that the token grants, and they are below the
/// token limit.
async fn check_owner(tx: &mut ReadTx, user: &User, token: &Token) -> Result<()> {
    let refused = |why: String| Err(Error::new(Code::Forbidden, format!("{} {why}", user.name)));
    let Some(role) = tx.role(user, token.org_id()).await? else {
        return refused(
            "is not a member of this organisation; see `vedette org add-member`".to_owned(),
        );
    };
    // Each token has its own rate limit, so the number of tokens must be limited too.
    let live_tokens = tx
        .tokens(token.org_id())
        .await?
        .iter()
        .filter(|other| other.owner == token.owner && other.is_live())
        .count();
    match token.scopes.iter().find(|scope| !role.allows(**scope)) {
        Some(scope) => refused(format!(
            "is a {role}, and so cannot have the scope `{scope}`"
        )),
        None if token.admin && role != Role::Admin => {
            refused("is not an admin, and so cannot have an admin's token".into())
        }
        None if live_tokens >= MAX_PER_USER => refused(format!(
            "has {MAX_PER_USER} live tokens here; revoke one first"
        )),
        None => Ok(()),
    }
}

const MAX_PER_USER: usize = 50;
/// A token's id is this many leading characters of its secret.
const ID_CHARS: usize = 12;
