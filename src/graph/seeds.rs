//! Keeps the current version's seed assets in step with the approved scope.

use std::collections::BTreeSet;

use super::ledger::ChangeReason;
use super::{Edit, amend_version};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::RunId;
use crate::model::random_word;
use crate::scope::{self, Rules};
use crate::store::{CHUNK, Result};

pub async fn reseed(edit: &mut Edit<'_>, rules: &Rules) -> Result<()> {
    let mut seeds = scope::seeds(rules);
    let wanted: BTreeSet<i64> = seeds
        .assets
        .keys()
        .map(|key| edit.project.asset_id(key))
        .collect();
    let present: BTreeSet<i64> = edit
        .tx
        .seed_assets(edit.project.id())
        .await?
        .into_iter()
        .collect();
    if wanted == present {
        return Ok(());
    }
    for withdrawn in present
        .difference(&wanted)
        .copied()
        .collect::<Vec<_>>()
        .chunks(CHUNK)
    {
        let transitions = edit
            .tx
            .stored_assets(withdrawn)
            .await?
            .into_iter()
            .map(|held| {
                // What no run has seen was nothing but a seed.
                let mut state = held
                    .state
                    .clone()
                    .filter(|_| !held.identity.vantages.is_empty() || held.identity.judged);
                if let Some(state) = &mut state {
                    state.attributes.unset(Attribute::Seed);
                }
                held.becoming(state)
            });
        edit.apply(transitions.collect()).await?;
    }
    seeds
        .assets
        .retain(|key, _| !present.contains(&edit.project.asset_id(key)));
    let draft = RunId::new(format!("seeds_{}", random_word()));
    edit.tx.add_to_draft(edit.project, &draft, seeds).await?;
    amend_version(
        edit,
        &draft,
        ChangeReason {
            by: "scope",
            why: "the scope holds it",
        },
    )
    .await
}
