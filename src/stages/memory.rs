//! What a stage may know of earlier work.

use futures_util::future::BoxFuture;

use crate::model::{AssetKey, Attributes, Finding, Relation};

/// What the version before this run held. It says where to look again, and vouches for nothing.
pub trait Memory: Send + Sync {
    /// The assets that `asset` links to. If they cannot be read there are none, and so nothing is removed.
    fn linked<'a>(&'a self, asset: &'a AssetKey, relation: Relation) -> BoxFuture<'a, Vec<AssetKey>>;

    /// What was known of an asset. Empty if it is new, or cannot be read.
    fn attributes<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Attributes>;

    /// The findings on an asset, muted ones too, each with its key. `None` if they cannot be read.
    fn findings<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>>;

    /// The results of the tasks of one kind that this very run has finished, which matters once it is resumed.
    /// Without them, what was found before the break is not paired with what is found after it.
    fn results<'a>(&'a self, _kind: &'a str) -> BoxFuture<'a, Vec<String>> {
        Box::pin(async { Vec::new() })
    }
}
