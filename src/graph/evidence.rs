//! Why an asset is believed to belong to the estate.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::AssetKey;
use crate::store::{Node, ReadTx, Result, VersionView};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct EvidenceLink {
    #[serde(flatten)]
    pub asset: AssetKey,
    /// How it was found from the link before it. The first is `scope`, or `user_input` for a typed target.
    pub found_by: String,
}

/// The chain of discoveries that leads from the scope to an asset.
pub async fn evidence(
    tx: &mut ReadTx,
    lens: &VersionView,
    node: &Node,
) -> Result<Vec<EvidenceLink>> {
    let mut chain: Vec<EvidenceLink> = Vec::new();
    let (mut asset, mut origin) = (node.asset.key.clone(), node.origin.clone());
    while chain.len() < MAX_LINKS && chain.iter().all(|link| link.asset != asset) {
        // A run that rechecks an asset does not find it anew, so its first finder is asked for first.
        let Some(found) = tx.origin(lens.project.asset_id(&asset)).await?.or(origin) else {
            break;
        };
        chain.push(EvidenceLink {
            asset,
            found_by: found.source,
        });
        let Some(parent) = found.parent else { break };
        origin = tx.node(lens, &parent).await?.and_then(|node| node.origin);
        asset = parent;
    }
    chain.reverse();
    Ok(chain)
}

const MAX_LINKS: usize = 32;
