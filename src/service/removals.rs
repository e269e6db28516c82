//! Accepts the removals that a run has held back for lack of proof. Only a person may do that, so
//! no MCP tool offers it.

use std::collections::BTreeMap;

use super::{Caller, Code, Error, Result, Service, lookup};
use crate::graph::ledger::ChangeReason;
use crate::graph::{self, Edit};
use crate::model::ProjectId;
use crate::model::text::clean;
use crate::store::{CHUNK, Project};

impl Service {
    /// Lists the assets whose removal is held back, by the reason for holding it.
    pub(crate) async fn held_removals_by_cause(
        &self,
        project: &Project,
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let mut tx = self.store().begin_read().await?;
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for holds in tx.held_removals(project.id(), None).await?.chunks(CHUNK) {
            let asset_ids: Vec<_> = holds.iter().map(|hold| hold.asset_id).collect();
            for asset in tx.stored_assets(&asset_ids).await? {
                let Some(hold) = holds.iter().find(|hold| hold.asset_id == asset.identity.id)
                else {
                    continue;
                };
                let key = &asset.identity.key;
                by_cause
                    .entry(hold.cause.clone())
                    .or_default()
                    .push(clean(&format!("{} {}", key.kind, key.value), 200));
            }
        }
        by_cause.values_mut().for_each(|assets| assets.sort());
        Ok(by_cause)
    }

    /// Accepts the removals that `run` held back, or those of every run if it is `None`. Returns
    /// the number of assets and findings affected.
    pub(crate) async fn accept_removals(
        &self,
        caller: &Caller,
        project_id: &ProjectId,
        run: Option<&str>,
        reason: &str,
    ) -> Result<usize> {
        let why = clean(reason, 500);
        if why.trim().is_empty() {
            return Err(
                Error::invalid("say why the change is real; the history keeps it")
                    .in_field("reason"),
            );
        }
        let (mut tx, mut project) = self.store().lock_project(project_id).await?;
        let run = match run {
            Some(id) => Some(lookup::run(&mut tx, &project, id).await?.id().clone()),
            None => None,
        };
        let mut edit = Edit {
            tx: &mut tx,
            project: &mut project,
            run: None,
            routable: &self.config().routable_nets,
        };
        let accepted = graph::accept_removals(
            &mut edit,
            run.as_ref(),
            ChangeReason {
                by: &caller.name,
                why: &why,
            },
        )
        .await?;
        if accepted == 0 {
            return Err(Error::new(Code::Conflict, NOTHING_HELD));
        }
        tx.commit().await?;
        Ok(accepted)
    }
}

const NOTHING_HELD: &str =
    "nothing is held back; it has been accepted already, or a later run has looked again";
