//! The stages' read-only view of the previous version of the graph.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures_util::future::BoxFuture;

use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, Attributes, Finding, Host, Places, Relation, Site};
use crate::net::dns::ReferenceNames;

/// One asset as the previous version holds it.
#[derive(Clone, Debug, Default)]
pub struct PreviousAsset {
    pub attributes: Attributes,
    pub places: Places,
}

impl PreviousAsset {
    /// Returns the addresses in a name's A and AAAA records.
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

/// Names and ports that responded in the previous version. A run uses them to test its own network
/// health.
#[derive(Clone, Debug, Default)]
pub struct ReferenceTargets {
    pub names: ReferenceNames,
    /// Open ports on several addresses, each with a name or address by which it can be reached.
    pub services: Vec<(Host, u16)>,
}

/// The version of the graph that preceded this run. It tells a stage where to look again, but is no
/// evidence that anything still exists.
///
/// A read that fails returns nothing and increments [`PreviousVersion::failures`], which makes the
/// run repeat the task.
pub trait PreviousVersion: Send + Sync {
    /// Returns the assets that `asset` links to by `relation`.
    fn linked<'a>(
        &'a self,
        asset: &'a AssetKey,
        relation: Relation,
    ) -> BoxFuture<'a, Vec<AssetKey>>;

    /// Returns an asset's attributes, which are empty if the asset is new.
    fn attributes<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Attributes>;

    /// Returns the findings on an asset with their keys, including muted findings, or `None` if
    /// they cannot be read.
    fn findings<'a>(
        &'a self,
        asset: &'a AssetKey,
    ) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>>;

    /// Returns the results of the tasks of one kind that the current run has finished. A resumed
    /// run needs them to pair what it found before the interruption with what it finds afterwards.
    fn results<'a>(&'a self, _kind: &'a str) -> BoxFuture<'a, Vec<String>> {
        Box::pin(async { Vec::new() })
    }

    /// Returns the asset if a run has seen it and no run has shown it to be gone.
    fn known<'a>(&'a self, _asset: &'a AssetKey) -> BoxFuture<'a, Option<PreviousAsset>> {
        Box::pin(async { None })
    }

    /// Returns the sites that a run has seen on a host.
    fn sites<'a>(&'a self, _host: &'a Host) -> BoxFuture<'a, Vec<(Site, PreviousAsset)>> {
        Box::pin(async { Vec::new() })
    }

    /// Returns the targets with which the run can test its network health.
    fn references(&self) -> ReferenceTargets {
        ReferenceTargets::default()
    }

    /// Returns the findings that this run retests. The list is empty unless the run is a retest.
    fn retested(&self) -> &[Finding] {
        &[]
    }

    /// Returns how many reads have failed so far.
    fn failures(&self) -> u64 {
        0
    }
}
