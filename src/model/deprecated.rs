//! Names and signatures of earlier releases, kept so that programs written against them compile.

use serde::Serialize;

use super::Observation;

impl Observation {
    #[deprecated(note = "use `set_attribute`, or `set_named` for a name of your own")]
    pub fn set(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.set_named(name, value)
    }
}

#[deprecated(note = "renamed to `CompleteEdgeSet`")]
pub type Settled = super::CompleteEdgeSet;

impl super::Observations {
    #[deprecated(note = "renamed to `imported`")]
    pub fn hearsay(&mut self, key: &super::AssetKey) -> &mut Observation {
        self.imported(key)
    }
}
