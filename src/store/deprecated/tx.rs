//! The single transaction type of release 9804c8c, which took ids as plain text and numbers. The
//! methods that have kept their name and arguments are reached through `Deref`.

use std::ops::{ControlFlow, Deref, DerefMut};

use jiff::Timestamp;

use crate::model::*;
use crate::store::outbox::OutboxChanges;
use crate::store::*;

#[deprecated(note = "use `ReadTx` or `WriteTx`")]
pub struct Tx(WriteTx);

impl Store {
    #[deprecated(note = "use `begin_read`")]
    pub async fn read(&self) -> Result<Tx> {
        self.begin_read().await.map(Tx::from)
    }

    #[deprecated(note = "use `begin_write`")]
    pub async fn write(&self) -> Result<Tx> {
        self.begin_write().await.map(Tx)
    }

    #[deprecated(note = "use `begin_short_write`")]
    pub async fn write_briefly(&self) -> Result<Tx> {
        self.begin_short_write().await.map(Tx)
    }

    #[deprecated(note = "use `lock_project`")]
    pub async fn lock(&self, project_id: &str) -> Result<(Tx, Project)> {
        let (tx, project) = self.lock_project(&ProjectId::new(project_id)).await?;
        Ok((Tx(tx), project))
    }
}

impl From<ReadTx> for Tx {
    fn from(reader: ReadTx) -> Self {
        Self(WriteTx::new(reader))
    }
}

impl Deref for Tx {
    type Target = WriteTx;

    fn deref(&self) -> &WriteTx {
        &self.0
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut WriteTx {
        &mut self.0
    }
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        self.0.commit().await
    }

    #[must_use]
    pub fn vetted(self) -> Self {
        self.0.into_reader().vetted().into()
    }

    pub async fn active_runs(&mut self, project_id: &str) -> Result<Vec<Run>> {
        self.0.active_runs(&ProjectId::new(project_id)).await
    }

    pub async fn add_events(
        &mut self,
        project: &Project,
        run_id: Option<&str>,
        events: &[Event],
    ) -> Result<()> {
        self.0
            .add_events(project, run_id.map(RunId::new).as_ref(), events)
            .await
    }

    pub async fn add_gaps(&mut self, project: &Project, run_id: &str, gaps: &[Gap]) -> Result<()> {
        self.0.add_gaps(project, &RunId::new(run_id), gaps).await
    }

    pub async fn add_handouts(
        &mut self,
        project: &Project,
        run_id: &str,
        handouts: Vec<Handout>,
    ) -> Result<()> {
        self.0
            .add_assignments(project, &RunId::new(run_id), handouts)
            .await
    }

    pub async fn add_loose_object(
        &mut self,
        project: &Project,
        key: &str,
        due: Timestamp,
    ) -> Result<()> {
        self.0.add_orphan_object(project, key, due).await
    }

    pub async fn add_tasks(
        &mut self,
        project: &Project,
        run_id: &str,
        tasks: Vec<TaskRow>,
    ) -> Result<()> {
        self.0.add_tasks(project, &RunId::new(run_id), tasks).await
    }

    pub async fn add_to_draft(
        &mut self,
        project: &Project,
        run_id: &str,
        batch: Observations,
    ) -> Result<()> {
        self.0
            .add_to_draft(project, &RunId::new(run_id), batch)
            .await
    }

    pub async fn alert_tally(&mut self, org_id: &str, channel: &str) -> Result<AlertTally> {
        self.0.alert_counts(&OrgId::new(org_id), channel).await
    }

    pub async fn all_documents<D: Document>(&mut self) -> Result<Vec<(String, D)>> {
        Ok(self
            .0
            .all_documents()
            .await?
            .into_iter()
            .map(|(id, value)| (id.to_string(), value))
            .collect())
    }

    pub async fn announce_project(&mut self, project: &Project) -> Result<()> {
        self.0.queue_project_for_mirror(project).await
    }

    pub async fn announced(&mut self, project_id: &str) -> Result<OutboxChanges> {
        self.0.outbox_changes(&ProjectId::new(project_id)).await
    }

    pub async fn announced_projects(&mut self) -> Result<Vec<String>> {
        Ok(self
            .0
            .projects_in_outbox()
            .await?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    pub async fn audit_page(
        &mut self,
        org_id: &str,
        filter: &AuditFilter,
        skip: i64,
        limit: i64,
    ) -> Result<Vec<AuditRow>> {
        self.0
            .audit_page(&OrgId::new(org_id), filter, skip, limit)
            .await
    }

    pub async fn audit_trail(&mut self, org_id: &str, limit: u32) -> Result<Vec<AuditRow>> {
        self.0.audit_trail(&OrgId::new(org_id), limit).await
    }

    pub async fn clear_announced(
        &mut self,
        project_id: &str,
        announced: &OutboxChanges,
    ) -> Result<()> {
        self.0
            .clear_outbox(&ProjectId::new(project_id), announced)
            .await
    }

    pub async fn clear_draft(&mut self, run_id: &str) -> Result<()> {
        self.0.clear_draft(&RunId::new(run_id)).await
    }

    pub async fn clear_old_runs(
        &mut self,
        project_id: &str,
        before: Timestamp,
        spared: &[String],
    ) -> Result<()> {
        self.0
            .clear_old_runs(&ProjectId::new(project_id), before, spared)
            .await
    }

    pub async fn count_audit(&mut self, org_id: &str, filter: &AuditFilter) -> Result<i64> {
        self.0.count_audit(&OrgId::new(org_id), filter).await
    }

    pub async fn count_events(
        &mut self,
        project_id: &str,
        filter: &EventFilter,
    ) -> Result<Vec<(AssetType, Change, i64)>> {
        self.0
            .count_events(&ProjectId::new(project_id), filter)
            .await
    }

    pub async fn count_findings(
        &mut self,
        project_id: &str,
        filter: &FindingFilter,
    ) -> Result<Vec<(Severity, i64)>> {
        self.0
            .count_findings(&ProjectId::new(project_id), filter)
            .await
    }

    pub async fn draft_has_seen(&mut self, run_id: &str) -> Result<bool> {
        self.0.draft_has_seen(&RunId::new(run_id)).await
    }

    pub async fn drafted(
        &mut self,
        run_id: &str,
        after: Option<&AssetKey>,
    ) -> Result<Vec<Drafted>> {
        self.0.draft_assets(&RunId::new(run_id), after).await
    }

    pub async fn due_alerts(
        &mut self,
        all_of: Option<&str>,
        limit: usize,
    ) -> Result<Vec<DueAlert>> {
        self.0
            .due_alerts(all_of.map(OrgId::new).as_ref(), limit)
            .await
    }

    pub async fn due_objects(&mut self) -> Result<Vec<String>> {
        self.0.expired_orphan_objects().await
    }

    pub async fn each_task(
        &mut self,
        run_id: &str,
        visit: impl FnMut(TaskRow) + Send,
    ) -> Result<()> {
        self.0.each_task(&RunId::new(run_id), visit).await
    }

    pub async fn each_transition(
        &mut self,
        project_id: &str,
        versions: (i64, i64),
        with_muted: bool,
        after: Option<&AssetKey>,
        visit: impl FnMut(Transition) -> ControlFlow<()> + Send,
    ) -> Result<()> {
        self.0
            .each_transition(
                &ProjectId::new(project_id),
                (VersionId(versions.0), VersionId(versions.1)),
                with_muted,
                after,
                visit,
            )
            .await
    }

    pub async fn events(
        &mut self,
        project_id: &str,
        filter: &EventFilter,
        below: i64,
        limit: usize,
    ) -> Result<Vec<Logged>> {
        self.0
            .events(&ProjectId::new(project_id), filter, below, limit)
            .await
    }

    pub async fn find_project(&mut self, org_id: &str, text: &str) -> Result<Option<Project>> {
        self.0.find_project(&OrgId::new(org_id), text).await
    }

    pub async fn find_run(&mut self, project_id: &str, id: &str) -> Result<Option<Run>> {
        self.0
            .find_run(&ProjectId::new(project_id), &RunId::new(id))
            .await
    }

    pub async fn findings(
        &mut self,
        project_id: &str,
        filter: &FindingFilter,
        after: Option<(i64, i64)>,
        limit: usize,
    ) -> Result<Vec<Standing>> {
        self.0
            .findings(&ProjectId::new(project_id), filter, after, limit)
            .await
    }

    pub async fn finish_tasks(
        &mut self,
        run_id: &str,
        finished: &[(i64, String)],
        wave: i64,
    ) -> Result<()> {
        self.0
            .finish_tasks(&RunId::new(run_id), finished, wave)
            .await
    }

    pub async fn forget_alerts_before(&mut self, project_id: &str, time: Timestamp) -> Result<()> {
        self.0
            .delete_alerts_before(&ProjectId::new(project_id), time)
            .await
    }

    pub async fn forget_alerts_of(&mut self, org_id: &str, channel: &str) -> Result<()> {
        self.0.delete_alerts_of(&OrgId::new(org_id), channel).await
    }

    pub async fn forget_versions(&mut self, project_id: &str, numbers: &[i64]) -> Result<()> {
        self.0
            .delete_versions(
                &ProjectId::new(project_id),
                &numbers.iter().copied().map(VersionId).collect::<Vec<_>>(),
            )
            .await
    }

    pub async fn gaps(
        &mut self,
        run_id: &str,
        kind: Option<GapKind>,
        examples: usize,
    ) -> Result<Vec<GapGroup>> {
        self.0.gaps(&RunId::new(run_id), kind, examples).await
    }

    pub async fn gone_in_draft(&mut self, run_id: &str, ids: &[i64]) -> Result<Vec<i64>> {
        self.0.gone_in_draft(&RunId::new(run_id), ids).await
    }

    pub async fn has_org(&mut self, id: &str) -> Result<bool> {
        self.0.has_org(&OrgId::new(id)).await
    }

    pub async fn held(&mut self, ids: &[i64]) -> Result<Vec<Held>> {
        self.0.stored_assets(ids).await
    }

    pub async fn hold_user(&mut self, name: &str) -> Result<()> {
        self.0.lock_user(name).await
    }

    pub async fn holds_lease(&mut self, project_id: &str, holder: &str) -> Result<bool> {
        self.0
            .holds_lease(&ProjectId::new(project_id), holder)
            .await
    }

    pub async fn is_attended(&mut self, project_id: &str) -> Result<bool> {
        self.0.is_leased(&ProjectId::new(project_id)).await
    }

    pub async fn keep_job(&mut self, id: &str) -> Result<()> {
        self.0.renew_job(id).await
    }

    pub async fn keep_lease(&mut self, project_id: &str, holder: &str) -> Result<()> {
        self.0
            .renew_lease(&ProjectId::new(project_id), holder)
            .await
    }

    pub async fn keep_sieve(&mut self, project: &Project) -> Result<()> {
        self.0.ensure_bloom_index(project).await
    }

    pub async fn members(&mut self, org_id: &str) -> Result<Vec<(String, Role)>> {
        self.0.members(&OrgId::new(org_id)).await
    }

    pub async fn move_files(&mut self, project: &Project, run_id: &str) -> Result<()> {
        self.0.move_files(project, &RunId::new(run_id)).await
    }

    pub async fn org_ceiling(&mut self, org_id: &str) -> Result<Option<u32>> {
        self.0.org_ceiling(&OrgId::new(org_id)).await
    }

    pub async fn orgs(&mut self) -> Result<Vec<String>> {
        Ok(self
            .0
            .orgs()
            .await?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    pub async fn overlooked(
        &mut self,
        project_id: &str,
        run_id: &str,
        after: Option<&AssetKey>,
    ) -> Result<Vec<Held>> {
        self.0
            .unobserved_assets(&ProjectId::new(project_id), &RunId::new(run_id), after)
            .await
    }

    pub async fn passed_findings(&mut self, run_id: &str) -> Result<Vec<i64>> {
        self.0.passed_findings(&RunId::new(run_id)).await
    }

    pub async fn project(&mut self, id: &str) -> Result<Project> {
        self.0.project(&ProjectId::new(id)).await
    }

    pub async fn project_of_run(&mut self, id: &str) -> Result<Option<Project>> {
        self.0.project_of_run(&RunId::new(id)).await
    }

    pub async fn projects(&mut self, org_id: &str) -> Result<Vec<Project>> {
        self.0.projects(&OrgId::new(org_id)).await
    }

    pub async fn publish_edges(&mut self, project: &Project, run_id: &str) -> Result<()> {
        self.0.publish_edges(project, &RunId::new(run_id)).await
    }

    pub async fn put_member(&mut self, org_id: &str, user_id: &str, role: Role) -> Result<()> {
        self.0.put_member(&OrgId::new(org_id), user_id, role).await
    }

    pub async fn ready_tasks(
        &mut self,
        run_id: &str,
        stage: Stage,
        behind: Place,
        limit: usize,
    ) -> Result<Vec<ReadyTask>> {
        self.0
            .ready_tasks(&RunId::new(run_id), stage, behind, limit)
            .await
    }

    pub async fn reap_jobs(&mut self, run_id: &str) -> Result<Vec<WorkerJob>> {
        self.0.reap_jobs(&RunId::new(run_id)).await
    }

    pub async fn release_lease(&mut self, project_id: &str, holder: &str) -> Result<()> {
        self.0
            .release_lease(&ProjectId::new(project_id), holder)
            .await
    }

    pub async fn remove_handouts(&mut self, run_id: &str, keys: &[i64]) -> Result<()> {
        self.0.remove_assignments(&RunId::new(run_id), keys).await
    }

    pub async fn remove_loose_object(&mut self, key: &str) -> Result<()> {
        self.0.remove_orphan_object(key).await
    }

    pub async fn remove_member(&mut self, org_id: &str, user_id: &str) -> Result<bool> {
        self.0.remove_member(&OrgId::new(org_id), user_id).await
    }

    pub async fn reports(&mut self, run_id: &str) -> Result<Vec<(i64, String)>> {
        self.0.reports(&RunId::new(run_id)).await
    }

    pub async fn restore_edges(&mut self, project: &Project, older: i64) -> Result<()> {
        self.0.restore_edges(project, VersionId(older)).await
    }

    pub async fn revise(&mut self, org_id: &str, project_id: Option<&str>) -> Result<()> {
        self.0
            .bump_policy_revision(&OrgId::new(org_id), project_id.map(ProjectId::new).as_ref())
            .await
    }

    pub async fn role(&mut self, user: &User, org_id: &str) -> Result<Option<Role>> {
        self.0.role(user, &OrgId::new(org_id)).await
    }

    pub async fn roles(&mut self, user: &User) -> Result<Vec<(String, Role)>> {
        Ok(self
            .0
            .roles(user)
            .await?
            .into_iter()
            .map(|(id, value)| (id.to_string(), value))
            .collect())
    }

    pub async fn rotating_in_draft(&mut self, run_id: &str) -> Result<Vec<String>> {
        self.0.rotating_in_draft(&RunId::new(run_id)).await
    }

    pub async fn run_count(&mut self, project_id: &str) -> Result<i64> {
        self.0.run_count(&ProjectId::new(project_id)).await
    }

    pub async fn runs(&mut self, project_id: &str, skip: i64, limit: i64) -> Result<Vec<Run>> {
        self.0.runs(&ProjectId::new(project_id), skip, limit).await
    }

    pub async fn seeded(&mut self, project_id: &str) -> Result<Vec<i64>> {
        self.0.seed_assets(&ProjectId::new(project_id)).await
    }

    pub async fn set_org_ceiling(&mut self, org_id: &str, rate: Option<u32>) -> Result<()> {
        self.0.set_org_ceiling(&OrgId::new(org_id), rate).await
    }

    pub async fn settle_edges(
        &mut self,
        project: &Project,
        run_id: &str,
        vantage: &str,
    ) -> Result<()> {
        self.0
            .end_replaced_edges(project, &RunId::new(run_id), vantage)
            .await
    }

    pub async fn take_handouts(&mut self, job: &WorkerJob) -> Result<Vec<(Stage, ReadyTask)>> {
        self.0.claim_assignments(job).await
    }

    pub async fn take_turn(&mut self, turn: Turn) -> Result<()> {
        self.0.take_global_lock(turn).await
    }

    pub async fn task_results(&mut self, run_id: &str, kind: &str) -> Result<Vec<String>> {
        self.0.task_results(&RunId::new(run_id), kind).await
    }

    pub async fn tokens(&mut self, org_id: &str) -> Result<Vec<Token>> {
        self.0.tokens(&OrgId::new(org_id)).await
    }

    pub async fn twin_object(&mut self, file: &FileRecord) -> Result<Option<String>> {
        self.0.identical_object(file).await
    }

    pub async fn unattended_projects(&mut self, holder: &str) -> Result<Vec<String>> {
        Ok(self
            .0
            .unsupervised_projects(holder)
            .await?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    pub async fn vanished(
        &mut self,
        project_id: &str,
        run_id: &str,
        with_stale: bool,
    ) -> Result<(i64, i64)> {
        self.0
            .count_gone_hosts(&ProjectId::new(project_id), &RunId::new(run_id), with_stale)
            .await
    }

    pub async fn version(&mut self, project_id: &str, number: i64) -> Result<Option<Version>> {
        self.0
            .version(&ProjectId::new(project_id), VersionId(number))
            .await
    }

    pub async fn version_before(&mut self, project_id: &str, number: i64) -> Result<i64> {
        Ok(self
            .0
            .version_before(&ProjectId::new(project_id), VersionId(number))
            .await?
            .0)
    }

    pub async fn versions(&mut self, project_id: &str) -> Result<Vec<Version>> {
        self.0.versions(&ProjectId::new(project_id)).await
    }

    pub async fn web_assets_on(&mut self, project_id: &str, host: &str) -> Result<Vec<i64>> {
        self.0
            .web_assets_on(&ProjectId::new(project_id), host)
            .await
    }

    pub async fn worker_jobs(&mut self, run_id: &str) -> Result<Vec<WorkerJob>> {
        self.0.worker_jobs(&RunId::new(run_id)).await
    }
}
