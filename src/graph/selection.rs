//! Finds the assets that meet some conditions.

use super::{Condition, clues};
use crate::model::AssetKey;
use crate::store::ReadTx;
use crate::store::{Node, NodeFilter, Result, Search, VersionView};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filter: NodeFilter,
    pub conditions: Vec<Condition>,
}

impl Selection {
    /// Visits the matching assets by type and value, from behind a key, until `visit` says that it has enough.
    pub async fn each(
        &self,
        tx: &mut ReadTx,
        lens: &VersionView,
        after: Option<AssetKey>,
        mut visit: impl FnMut(Node) -> bool + Send,
    ) -> Result<()> {
        let wanted = self.conditions.iter().filter_map(clues::of).collect();
        let mut search = Search::begin(tx, lens, &self.filter, wanted, after).await?;
        while let Some(nodes) = search.next(tx).await? {
            let mut matching = nodes.into_iter().filter(|node| {
                self.conditions
                    .iter()
                    .all(|condition| condition.holds(node))
            });
            if matching.any(&mut visit) {
                break;
            }
        }
        Ok(())
    }
}
