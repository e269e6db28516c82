//! Other scanners: running them under the gate, and reading what they write.

mod aim;
pub mod formats;
mod hit;
mod item;
mod loan;
mod manifest;
mod process;
mod record;
mod scanners;
pub mod scope;
mod templates;
#[cfg(test)]
mod tests;

pub use aim::Aim;
pub use hit::Hit;
pub use item::{Fact, Item, Place};
pub use loan::Supplies;
pub use manifest::{Manifest, Reach, Yield, manifests};
pub use record::Recorder;
pub use scanners::{Outcome, Scanners, version};
