//! Finds the organisations, runs and jobs that a caller may see. Anything else looks as if it did
//! not exist, so that an error reveals nothing about another tenant.

use super::{Caller, Code, Error, Result, Service};
use crate::model::OrgId;
use crate::model::RunId;
use crate::model::text::quoted;
use crate::service::NextStep;
use crate::store::{Project, Run};

impl Service {
    /// Returns the caller behind an API token, a sign-in token or an OAuth access token, or `None`
    /// if the token is not valid.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Caller>> {
        Ok(self.authenticator.authenticate(secret).await?)
    }

    /// Returns the caller with the role that they have in another organisation. An organisation in
    /// which they have no role gives the same error as one that does not exist.
    pub async fn enter(&self, caller: &Caller, org_id: &str) -> Result<Caller> {
        if caller.org_id == org_id {
            return Ok(caller.clone());
        }
        if let Some(person) = &caller.person
            && let Some(role) = self
                .store()
                .begin_read()
                .await?
                .role(&person.user, &OrgId::new(org_id))
                .await?
        {
            return Ok(self
                .authenticator
                .member(person.clone(), &OrgId::new(org_id), role));
        }
        let message = format!(
            "there is no organisation {}; /api/v1/me gives the names",
            quoted(org_id)
        );
        Err(Error::new(Code::NotFound, message))
    }

    /// Switches the caller to a job's organisation if they have a role there. Otherwise it returns
    /// the caller unchanged.
    pub async fn enter_for_job(&self, caller: &Caller, job: &str) -> Result<Caller> {
        let Some(project) = self.owner_of_job(job).await? else {
            return Ok(caller.clone());
        };
        match self.enter(caller, &project.org_id).await {
            Err(error) if error.code == Code::NotFound => Ok(caller.clone()),
            entered => entered,
        }
    }

    pub(super) async fn project_of_job(&self, caller: &Caller, job: &str) -> Result<Project> {
        self.owner_of_job(job)
            .await?
            .filter(|project| caller.may_see(project))
            .ok_or_else(|| unknown_job(job))
    }

    /// Finds a run by its id alone. A run of a project that the caller may not see gives the same
    /// error as one that does not exist.
    pub async fn find_run(&self, caller: &Caller, id: &str) -> Result<Run> {
        let unknown = || {
            Error::new(Code::NotFound, format!("there is no run {}", quoted(id)))
                .then(NextStep::LIST_RUNS)
        };
        let id = &RunId::new(id);
        let mut tx = self.store().begin_read().await?;
        let project = tx
            .project_of_run(id)
            .await?
            .filter(|project| caller.may_see(project))
            .ok_or_else(unknown)?;
        tx.find_run(project.id(), id).await?.ok_or_else(unknown)
    }

    /// Finds a job's project without checking access. A job's id is a run id, a dot and a stage.
    async fn owner_of_job(&self, job: &str) -> Result<Option<Project>> {
        Ok(self
            .store()
            .begin_read()
            .await?
            .project_of_run(&RunId::new(job.split('.').next().unwrap_or_default()))
            .await?)
    }
}

pub(super) fn unknown_job(job: &str) -> Error {
    let form = "a job's id is its run's and its stage, as in run_abcdefghijkl.ports";
    Error::new(
        Code::NotFound,
        format!("there is no job {}; {form}", quoted(job)),
    )
}
