//! The attributes that steer publishing.

use crate::model::Attribute;
use crate::model::AttributeMap;
use serde_json::Value;

use super::Attributes;

/// Readers see these as attributes. The store keeps each in a column of its own too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags {
    /// It is shown to be gone, and stays because it is a seed, is in a live certificate or was annotated.
    pub(crate) gone: bool,
    pub(crate) seed: bool,
    /// `None` for what is not a name, and for a name whose lookups have never been answered.
    pub(crate) resolves: Option<bool>,
    pub(crate) rotating: bool,
    /// Another tool has reported it, and no run has seen it.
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
