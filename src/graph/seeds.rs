//! Keeps the current version's seed assets in step with the approved scope.

use std::collections::BTreeSet;

use super::ledger::ChangeReason;
use super::{Edit, amend_version};
use crate::model::{Attribute, AttributeMap, RunId, random_word};
use crate::scope::{self, Rules};
use crate::store::{CHUNK, Result};

/// Adds a seed asset for each approved entry of the scope, and withdraws the seeds that are no
/// longer in it.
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
    let withdrawn: Vec<i64> = present.difference(&wanted).copied().collect();
    for withdrawn in withdrawn.chunks(CHUNK) {
        let transitions = edit
            .tx
            .stored_assets(withdrawn)
            .await?
            .into_iter()
            .map(|stored| {
                // An asset that no run has seen and nobody has annotated was only a seed, so it is
                // removed.
                let mut state = stored
                    .state
                    .clone()
                    .filter(|_| !stored.identity.vantages.is_empty() || stored.identity.judged);
                if let Some(state) = &mut state {
                    state.attributes.unset(Attribute::Seed);
                }
                stored.becoming(state)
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
