//! Finds the assets that meet a set of conditions.

use super::{Condition, predicates};
use crate::model::AssetKey;
use crate::store::ReadTx;
use crate::store::{Node, NodeFilter, Result, Search, VersionView};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filter: NodeFilter,
    pub conditions: Vec<Condition>,
}

impl Selection {
    /// Visits the matching assets in order of type and value, starting after the key `after`, until
    /// `visit` returns `true`.
    pub async fn each(
        &self,
        tx: &mut ReadTx,
        view: &VersionView,
        after: Option<AssetKey>,
        mut visit: impl FnMut(Node) -> bool + Send,
    ) -> Result<()> {
        let wanted = self
            .conditions
            .iter()
            .filter_map(predicates::for_condition)
            .collect();
        let mut search = Search::begin(tx, view, &self.filter, wanted, after).await?;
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
