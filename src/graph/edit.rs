//! A change to the current version, which keeps its counts and the timeline in step.

use std::collections::HashMap;

use ipnet::IpNet;

use super::diff::Difference;
use super::versions;
use crate::model::RunId;
use crate::model::{AssetType, Attributes};
use crate::store::{Event, Project, Result, Transition, WriteTx};

/// The transaction holds the project's lock.
pub struct Edit<'a> {
    pub tx: &'a mut WriteTx,
    pub project: &'a mut Project,
    /// The run whose work this is.
    pub run: Option<&'a str>,
    /// Reserved networks that count as the internet.
    pub routable: &'a [IpNet],
}

impl Edit<'_> {
    /// The ledger writes the timeline of findings.
    pub(super) async fn apply(&mut self, transitions: Vec<Transition>) -> Result<()> {
        self.apply_noting(transitions, &HashMap::new()).await
    }

    /// As [`Self::apply`], with more to say in the timeline of some of the assets.
    pub(super) async fn apply_noting(
        &mut self,
        mut transitions: Vec<Transition>,
        notes: &HashMap<i64, Attributes>,
    ) -> Result<()> {
        transitions.retain(|transition| transition.before != transition.after);
        if transitions.is_empty() {
            return Ok(());
        }
        self.tx.put_states(self.project, &transitions).await?;
        let mut version = versions::current(self.tx, self.project).await?;
        for Transition {
            key, before, after, ..
        } in &transitions
        {
            before
                .iter()
                .for_each(|state| version.count(key.kind, state.status, -1));
            after
                .iter()
                .for_each(|state| version.count(key.kind, state.status, 1));
        }
        self.tx.save_version(self.project, &version).await?;
        let of_assets = transitions
            .iter()
            .filter(|transition| transition.key.kind != AssetType::Finding);
        let events = of_assets.filter_map(|transition| {
            let Difference {
                change,
                fields: mut detail,
                ..
            } = Difference::of(transition)?;
            detail.extend(notes.get(&transition.id).cloned().unwrap_or_default());
            Some(Event {
                asset_id: transition.id,
                change,
                detail,
            })
        });
        self.log(&events.collect::<Vec<_>>()).await
    }

    pub(super) async fn log(&mut self, events: &[Event]) -> Result<()> {
        self.tx
            .add_events(self.project, self.run.map(RunId::new).as_ref(), events)
            .await
    }
}
