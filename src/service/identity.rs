//! Who a bearer token stands for. All of it is looked up on every request, so a revocation or a new role acts at once.

use jsonwebtoken::Algorithm;

use super::{Caller, Code, Error, Person, Result, Service, tokens};
use crate::model::text::quoted;
use crate::model::{Permission, Role, sha256};
use crate::store::{Project, Run, Token};

impl Service {
    /// Takes an API token, a sign-in's JWT or the OAuth issuer's. A user begins in their first organisation.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Caller>> {
        if secret.starts_with(tokens::PREFIX) {
            return self.token_holder(secret).await;
        }
        let Ok(header) = jsonwebtoken::decode_header(secret) else { return Ok(None) };
        let person = match &self.issuer {
            _ if header.alg == Algorithm::HS256 => {
                self.signed_in(secret).await?.map(|user| Person { user, delegated: None })
            }
            Some(issuer) => {
                let Some((subject, scopes)) = issuer.verify(secret, &header).await? else { return Ok(None) };
                let user = self.store().read().await?.user_with_subject(&subject).await?;
                user.map(|user| Person { user, delegated: Some(scopes) })
            }
            None => None,
        };
        match person {
            Some(person) => self.home_of(person).await,
            None => Ok(None),
        }
    }

    /// The caller as it stands in an organisation. One in which it has no role is as unknown as one that does not exist.
    pub async fn enter(&self, caller: &Caller, org_id: &str) -> Result<Caller> {
        if caller.org_id == org_id {
            return Ok(caller.clone());
        }
        if let Some(person) = &caller.person
            && let Some(role) = self.store().read().await?.role(&person.user, org_id).await?
        {
            return Ok(self.member(person.clone(), org_id.to_owned(), role));
        }
        let message = format!("there is no organisation {}; /api/v1/me gives the names", quoted(org_id));
        Err(Error::new(Code::NotFound, message))
    }

    /// The caller in the organisation of a job, if it has a role there, and else as it is.
    pub async fn enter_for_job(&self, caller: &Caller, job: &str) -> Result<Caller> {
        let Some(project) = self.owner_of_job(job).await? else { return Ok(caller.clone()) };
        match self.enter(caller, &project.org_id).await {
            Err(error) if error.code == Code::NotFound => Ok(caller.clone()),
            entered => entered,
        }
    }

    pub(super) async fn project_of_job(&self, caller: &Caller, job: &str) -> Result<Project> {
        self.owner_of_job(job).await?.filter(|project| caller.may_see(project)).ok_or_else(|| unknown_job(job))
    }

    /// A run by its id alone. One of a project that the caller may not see is as unknown as one that does not exist.
    pub async fn find_run(&self, caller: &Caller, id: &str) -> Result<Run> {
        let unknown = || Error::new(Code::NotFound, format!("there is no run {}; list_runs gives the ids", quoted(id)));
        let mut tx = self.store().read().await?;
        let project = tx.project_of_run(id).await?.filter(|project| caller.may_see(project)).ok_or_else(unknown)?;
        tx.find_run(&project.id, id).await?.ok_or_else(unknown)
    }

    /// `None` for a user who has no role anywhere.
    pub(super) async fn home_of(&self, person: Person) -> Result<Option<Caller>> {
        let first = self.store().read().await?.roles(&person.user).await?.into_iter().next();
        Ok(first.map(|(org_id, role)| self.member(person, org_id, role)))
    }

    async fn owner_of_job(&self, job: &str) -> Result<Option<Project>> {
        Ok(self.store().read().await?.project_of_run(job.split('.').next().unwrap_or_default()).await?)
    }

    fn member(&self, person: Person, org_id: String, role: Role) -> Caller {
        let granted = |scope: &Permission| person.delegated.as_ref().is_none_or(|scopes| scopes.contains(scope));
        let through = if person.delegated.is_some() { " via oauth" } else { "" };
        Caller {
            name: format!("user:{}{through}", person.user.name),
            org_id,
            scopes: Permission::ALL.iter().copied().filter(|scope| role.allows(*scope)).filter(granted).collect(),
            projects: Vec::new(),
            token: Some(format!("{}{through}", person.user.id)),
            may_approve: role == Role::Admin && self.config().server.elicitation,
            role,
            person: Some(person),
        }
    }

    async fn token_holder(&self, secret: &str) -> Result<Option<Caller>> {
        let mut tx = self.store().read().await?;
        let token = tx.token(&sha256(secret.as_bytes())).await?;
        let Some(token) = token.filter(Token::is_live) else { return Ok(None) };
        let (name, owner_role) = match &token.owner {
            None => (token.id.clone(), Role::Admin),
            Some(id) => {
                let Some(user) = tx.user(id).await? else { return Ok(None) };
                let Some(role) = tx.role(&user, &token.org_id).await? else { return Ok(None) };
                (format!("user:{} via {}", user.name, token.id), role)
            }
        };
        let role = owner_role.min(if token.admin { Role::Admin } else { Role::Hacker });
        Ok(Some(Caller {
            name,
            org_id: token.org_id,
            scopes: token.scopes.into_iter().filter(|scope| owner_role.allows(*scope)).collect(),
            projects: token.projects,
            token: Some(token.id),
            may_approve: role == Role::Admin && self.config().server.elicitation,
            role,
            person: None,
        }))
    }
}

pub(super) fn unknown_job(job: &str) -> Error {
    let form = "a job's id is its run's and its stage, as in run_abcdefghijkl.ports";
    Error::new(Code::NotFound, format!("there is no job {}; {form}", quoted(job)))
}
