//! The boolean attributes that control how an asset is published.

use crate::model::Attribute;
use crate::model::AttributeMap;
use serde_json::Value;

use super::Attributes;

/// Readers see these flags as attributes. The store also keeps each in its own column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags {
    /// The asset is proved gone, but is kept because it is a seed, is in a live certificate or was
    /// annotated.
    pub(crate) gone: bool,
    pub(crate) seed: bool,
    /// This is `None` if the asset is not a name, or if its lookups have never been answered.
    pub(crate) resolves: Option<bool>,
    pub(crate) rotating: bool,
    /// The asset was imported from another tool, and no run has seen it.
    pub(crate) second_hand: bool,
}

impl Flags {
    pub(crate) fn of(attributes: &Attributes) -> Self {
        let flag = |name: Attribute| attributes.value(name).and_then(Value::as_bool);
        let is_set = |name: Attribute| flag(name) == Some(true);
        Self {
            gone: is_set(Attribute::Gone),
            seed: is_set(Attribute::Seed),
            resolves: flag(Attribute::Resolves),
            rotating: is_set(Attribute::Rotating),
            second_hand: is_set(Attribute::SecondHand),
        }
    }
}
