//! Makes, checks and revokes access tokens.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Caller, Code, Error, Result, Service};
use crate::model::text::{clean, quoted};
use crate::model::{Permission, sha256};
use crate::store::Token;

#[derive(Debug)]
pub struct NewToken {
    pub label: String,
    pub scopes: BTreeSet<Permission>,
    /// Names or ids. Empty for all projects.
    pub projects: Vec<String>,
    pub admin: bool,
    pub expires_at: Option<Timestamp>,
}

impl Service {
    /// Gives the token itself, which is not kept.
    pub async fn create_token(&self, new: NewToken) -> Result<String> {
        let operator = Caller::operator();
        let mut projects = Vec::new();
        for name in &new.projects {
            projects.push(self.find_project(&operator, name).await?.id);
        }
        let secret = format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
        let token = Token {
            id: secret.chars().take(SHOWN).collect(),
            org_id: operator.org_id.clone(),
            label: clean(&new.label, 80),
            scopes: new.scopes,
            projects,
            admin: new.admin,
            created_at: crate::model::now(),
            expires_at: new.expires_at,
            revoked_at: None,
        };
        let mut tx = self.store().write().await?;
        tx.create_token(&sha256(secret.as_bytes()), &token).await?;
        tx.commit().await?;
        self.note("", "token create", &token.id).await;
        Ok(secret)
    }

    /// Takes a token's id, or the whole token.
    pub async fn revoke_token(&self, text: &str) -> Result<()> {
        let id: String = text.trim().chars().take(SHOWN).collect();
        let mut tx = self.store().write().await?;
        let token = tx.tokens(&Caller::operator().org_id).await?.into_iter().find(|token| token.id == id);
        let token = token.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no token {}; `vedette token list` gives the ids", quoted(&id)))
        })?;
        tx.save_token(&Token { revoked_at: token.revoked_at.or(Some(crate::model::now())), ..token }).await?;
        tx.commit().await?;
        self.note("", "token revoke", &id).await;
        Ok(())
    }

    /// Who a token stands for. It is looked up on every request, so a revocation acts at once.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Caller>> {
        let token = self.store().read().await?.token(&sha256(secret.as_bytes())).await?;
        let live = token
            .filter(|token| token.revoked_at.is_none() && token.expires_at.is_none_or(|end| end > Timestamp::now()));
        Ok(live.map(|token| Caller {
            name: token.id.clone(),
            org_id: token.org_id,
            scopes: token.scopes,
            projects: token.projects,
            token: Some(token.id),
            may_approve: token.admin && self.config().server.elicitation,
        }))
    }
}

const PREFIX: &str = "vdt_";
const SHOWN: usize = 12;
