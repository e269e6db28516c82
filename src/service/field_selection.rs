//! Handles the `fields` argument, which chooses between full assets and only some of their fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::graph::{self, fields};
use crate::model::{AssetKey, AssetType, Attributes};
use crate::store::Node;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub(super) struct FieldSelection {
    /// Shows only these fields, so that far more fit. [] for the values alone.
    #[schemars(length(max = 12), inner(length(max = 100)))]
    fields: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum ListedAsset {
    Full(Box<Node>),
    Selected {
        #[serde(flatten)]
        key: AssetKey,
        /// Those of `fields` that it has.
        #[serde(skip_serializing_if = "Attributes::is_empty")]
        attributes: Attributes,
    },
}

impl FieldSelection {
    pub(super) fn is_given(&self) -> bool {
        self.fields.is_some()
    }

    /// Fails if a selected field does not exist for this asset type.
    pub(super) fn check(&self, kind: Option<AssetType>) -> Result<()> {
        for field in self.fields.iter().flatten() {
            fields::check(kind, field).map_err(|error| Error::invalid(error).in_field("fields"))?;
        }
        Ok(())
    }

    /// Reduces an asset to the selected fields, or keeps all of it if there is no selection.
    pub(super) fn apply(&self, node: Node) -> ListedAsset {
        let Some(fields) = &self.fields else {
            return ListedAsset::Full(Box::new(node));
        };
        let attribute_names = fields
            .iter()
            .filter(|field| !matches!(field.as_str(), "value" | "type"));
        let picked = attribute_names.map(|field| (field.clone(), graph::field(&node, field)));
        ListedAsset::Selected {
            attributes: picked.filter(|(_, value)| !value.is_null()).collect(),
            key: node.asset.key,
        }
    }
}
