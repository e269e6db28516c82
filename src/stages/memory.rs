//! What a stage may know of earlier work.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures_util::future::BoxFuture;

use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, Attributes, Finding, Host, Places, Relation, Site};
use crate::net::dns::ReferenceNames;

/// What the version before holds of one asset.
#[derive(Clone, Debug, Default)]
pub struct PreviousAsset {
    pub attributes: Attributes,
    pub places: Places,
}

impl PreviousAsset {
    /// The addresses of a name.
    pub(super) fn addresses(&self) -> BTreeSet<IpAddr> {
        let records = [Attribute::A, Attribute::Aaaa]
            .into_iter()
            .filter_map(|kind| self.attributes.value(kind)?.as_array())
            .flatten();
        records
            .filter_map(|address| address.as_str()?.parse().ok())
            .collect()
    }
}

/// What answered in the version before, by which a run can test its own view of the network.
#[derive(Clone, Debug, Default)]
pub struct ReferenceTargets {
    pub names: ReferenceNames,
    /// Open ports on several addresses, each with a name or address by which it can be reached.
    pub services: Vec<(Host, u16)>,
}

/// What the version before this run held. It says where to look again, and vouches for nothing.
///
/// A read that fails gives nothing and adds to [`Memory::failures`], by which the run knows to do the task again.
pub trait PreviousVersion: Send + Sync {
    /// The assets that `asset` links to.
    fn linked<'a>(
        &'a self,
        asset: &'a AssetKey,
        relation: Relation,
    ) -> BoxFuture<'a, Vec<AssetKey>>;

    /// What was known of an asset. Empty if it is new.
    fn attributes<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Attributes>;

    /// The findings on an asset, muted ones too, each with its key. `None` if they cannot be read.
    fn findings<'a>(
        &'a self,
        asset: &'a AssetKey,
    ) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>>;

    /// The results of the tasks of one kind that this very run has finished, which matters once it is resumed.
    /// Without them, what was found before the break is not paired with what is found after it.
    fn results<'a>(&'a self, _kind: &'a str) -> BoxFuture<'a, Vec<String>> {
        Box::pin(async { Vec::new() })
    }

    /// `None` unless a run has seen the asset, and none has shown it to be gone.
    fn known<'a>(&'a self, _asset: &'a AssetKey) -> BoxFuture<'a, Option<PreviousAsset>> {
        Box::pin(async { None })
    }

    /// The sites that a run has seen on a host.
    fn sites<'a>(&'a self, _host: &'a Host) -> BoxFuture<'a, Vec<(Site, PreviousAsset)>> {
        Box::pin(async { Vec::new() })
    }

    fn references(&self) -> ReferenceTargets {
        ReferenceTargets::default()
    }

    /// The findings that this run retests. Empty for any other run.
    fn retested(&self) -> &[Finding] {
        &[]
    }

    /// How many reads have failed so far.
    fn failures(&self) -> u64 {
        0
    }
}
