//! Assets as a list shows them: whole, or with only the fields that were asked for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::graph::{self, fields};
use crate::model::{AssetKey, AssetType, Attributes};
use crate::store::Node;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub(super) struct Shown {
    /// Shows only these fields, so that far more fit. [] for the values alone.
    #[schemars(length(max = 12), inner(length(max = 100)))]
    fields: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Listed {
    Whole(Box<Node>),
    Brief {
        #[serde(flatten)]
        key: AssetKey,
        /// Those of `fields` that it has.
        #[serde(skip_serializing_if = "Attributes::is_empty")]
        attributes: Attributes,
    },
}

impl Shown {
    pub(super) fn is_given(&self) -> bool {
        self.fields.is_some()
    }

    pub(super) fn check(&self, kind: Option<AssetType>) -> Result<()> {
        let checked = self
            .fields
            .iter()
            .flatten()
            .try_for_each(|field| fields::check(kind, field));
        checked.map_err(|error| Error::invalid(error).in_field("fields"))
    }

    pub(super) fn list(&self, node: Node) -> Listed {
        let Some(fields) = &self.fields else {
            return Listed::Whole(Box::new(node));
        };
        let further = fields
            .iter()
            .filter(|field| !matches!(field.as_str(), "value" | "type"));
        let picked = further.map(|field| (field.clone(), graph::field(&node, field)));
        Listed::Brief {
            attributes: picked.filter(|(_, value)| !value.is_null()).collect(),
            key: node.asset.key,
        }
    }
}
