//! Changes the current version, and keeps its counts and the timeline in step.

use std::collections::HashMap;

use ipnet::IpNet;

use super::diff::Difference;
use super::versions;
use crate::model::{AssetType, Attributes, RunId};
use crate::store::{Event, Project, Result, Transition, WriteTx};

/// The context of a change to the current version. `tx` must hold the project's lock.
pub struct Edit<'a> {
    pub tx: &'a mut WriteTx,
    pub project: &'a mut Project,
    /// The run that makes the change, if any.
    pub run: Option<&'a str>,
    /// The reserved networks that are treated as part of the internet.
    pub routable: &'a [IpNet],
}

impl Edit<'_> {
    /// Applies transitions, and adds them to the timeline. Findings get no event here, because the
    /// ledger writes theirs.
    pub(super) async fn apply(&mut self, transitions: Vec<Transition>) -> Result<()> {
        self.apply_with_details(transitions, &HashMap::new()).await
    }

    /// Works like [`Self::apply`], and adds `details`, by asset id, to the timeline's events.
    pub(super) async fn apply_with_details(
        &mut self,
        mut transitions: Vec<Transition>,
        details: &HashMap<i64, Attributes>,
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
            if let Some(state) = before {
                version.count(key.kind, state.status, -1);
            }
            if let Some(state) = after {
                version.count(key.kind, state.status, 1);
            }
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
            detail.extend(details.get(&transition.id).cloned().unwrap_or_default());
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
