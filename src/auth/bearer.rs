//! Finds the caller behind a bearer token. Everything is looked up on each request, so a revocation
//! or a new role takes effect at once.

use jsonwebtoken::Algorithm;

use super::{AuthError, Authenticator, Caller, Person};
use crate::model::{OrgId, Permission, Role, sha256};
use crate::store::Token;

impl Authenticator {
    /// Accepts an API token, a sign-in JWT or an OAuth access token. A user starts in their first
    /// organisation.
    pub(crate) async fn authenticate(&self, secret: &str) -> Result<Option<Caller>, AuthError> {
        if secret.starts_with(API_TOKEN_PREFIX) {
            return self.authenticate_api_token(secret).await;
        }
        let Ok(header) = jsonwebtoken::decode_header(secret) else {
            return Ok(None);
        };
        let person = match &self.issuer {
            _ if header.alg == Algorithm::HS256 => {
                self.verify_sign_in_token(secret).await?.map(|user| Person {
                    user,
                    delegated: None,
                })
            }
            Some(issuer) => {
                let Some((subject, scopes)) = issuer.verify(secret, &header).await? else {
                    return Ok(None);
                };
                let user = self
                    .store
                    .begin_read()
                    .await?
                    .user_with_subject(&subject)
                    .await?;
                user.map(|user| Person {
                    user,
                    delegated: Some(scopes),
                })
            }
            None => None,
        };
        match person {
            Some(person) => self.first_membership(person).await,
            None => Ok(None),
        }
    }

    /// Returns a user as a caller in their first organisation, or `None` if they have no role in
    /// any.
    pub(crate) async fn first_membership(
        &self,
        person: Person,
    ) -> Result<Option<Caller>, AuthError> {
        let first = self
            .store
            .begin_read()
            .await?
            .roles(&person.user)
            .await?
            .into_iter()
            .next();
        Ok(first.map(|(org_id, role)| self.member(person, &org_id, role)))
    }

    /// Returns a user as a caller with this role. An OAuth token limits them to its own scopes.
    pub(crate) fn member(&self, person: Person, org_id: &OrgId, role: Role) -> Caller {
        let granted = |scope: &Permission| {
            person
                .delegated
                .as_ref()
                .is_none_or(|scopes| scopes.contains(scope))
        };
        let suffix = if person.delegated.is_some() {
            " via oauth"
        } else {
            ""
        };
        Caller {
            name: format!("user:{}{suffix}", person.user.name),
            org_id: org_id.to_string(),
            scopes: Permission::ALL
                .iter()
                .copied()
                .filter(|scope| role.allows(*scope))
                .filter(granted)
                .collect(),
            projects: Vec::new(),
            token: Some(format!("{}{suffix}", person.user.id)),
            may_approve: role == Role::Admin && self.config.server.elicitation,
            role,
            person: Some(person),
        }
    }

    /// Returns the caller behind an API token. A token with an owner is limited by the owner's
    /// current role.
    async fn authenticate_api_token(&self, secret: &str) -> Result<Option<Caller>, AuthError> {
        let mut tx = self.store.begin_read().await?;
        let token = tx.token(&sha256(secret.as_bytes())).await?;
        let Some(token) = token.filter(Token::is_live) else {
            return Ok(None);
        };
        let (name, owner_role) = match &token.owner {
            None => (token.id.clone(), Role::Admin),
            Some(id) => {
                let Some(user) = tx.user(id).await? else {
                    return Ok(None);
                };
                let Some(role) = tx.role(&user, token.org_id()).await? else {
                    return Ok(None);
                };
                (format!("user:{} via {}", user.name, token.id), role)
            }
        };
        let role = owner_role.min(if token.admin {
            Role::Admin
        } else {
            Role::Hacker
        });
        Ok(Some(Caller {
            name,
            org_id: token.org_id,
            scopes: token
                .scopes
                .into_iter()
                .filter(|scope| owner_role.allows(*scope))
                .collect(),
            projects: token.projects,
            token: Some(token.id),
            may_approve: role == Role::Admin && self.config.server.elicitation,
            role,
            person: None,
        }))
    }
}

pub(crate) const API_TOKEN_PREFIX: &str = "vdt_";
