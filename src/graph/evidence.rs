//! Explains why an asset is believed to belong to the target, by tracing how it was discovered.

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

/// Returns the chain of discoveries that leads from the scope to an asset.
pub async fn evidence(
    tx: &mut ReadTx,
    view: &VersionView,
    node: &Node,
) -> Result<Vec<EvidenceLink>> {
    let mut chain: Vec<EvidenceLink> = Vec::new();
    let (mut asset, mut origin) = (node.asset.key.clone(), node.origin.clone());
    while chain.len() < MAX_LINKS && chain.iter().all(|link| link.asset != asset) {
        // A run that rechecks an asset does not discover it again, so the stored origin takes
        // precedence over the draft's.
        let Some(found) = tx.origin(view.project.asset_id(&asset)).await?.or(origin) else {
            break;
        };
        chain.push(EvidenceLink {
            asset,
            found_by: found.source,
        });
        let Some(parent) = found.parent else { break };
        origin = tx.node(view, &parent).await?.and_then(|node| node.origin);
        asset = parent;
    }
    chain.reverse();
    Ok(chain)
}

const MAX_LINKS: usize = 32;
