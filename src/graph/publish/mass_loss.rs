//! Detects a mass loss: a group of assets of which most went unseen in one run, which suggests a
//! broken scan. The groups are each layer as a whole, each domain and each network.
//!
//! The pages of a site are not covered here. Its crawl decides those, because the crawl knows
//! whether the site has merely been put behind a password.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::{AssetStatus, AssetType, DomainName, ProjectId, RunId, is_mass_loss};
use crate::store::{ExpectedAsset, ReadTx, Result, StoredAsset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Names,
    Services,
    Sites,
    Findings,
}

/// The counts for each group of one layer. The key `None` is the whole layer.
pub(super) struct LayerCounts {
    layer: Layer,
    groups: HashMap<Option<String>, GroupCounts>,
}

/// A stale asset is compared with `all`, and any other asset with `fresh`, which leaves the stale
/// ones out. An asset that has long been unreachable therefore stays, but does not hold back every
/// other removal for ever.
#[derive(Default)]
struct GroupCounts {
    all: Count,
    fresh: Count,
}

#[derive(Clone, Copy, Default)]
struct Count {
    known: usize,
    missing: usize,
}

impl Count {
    fn add(&mut self, is_missing: bool) {
        self.known += 1;
        self.missing += usize::from(is_missing);
    }
}

impl LayerCounts {
    /// Counts one layer. If the run looked for only some assets, `retested` holds those.
    pub(super) async fn of(
        tx: &mut ReadTx,
        project_id: &ProjectId,
        run_id: &RunId,
        layer: Layer,
        retested: Option<&HashSet<i64>>,
    ) -> Result<Self> {
        let mut groups = HashMap::<_, GroupCounts>::new();
        let count = |asset: ExpectedAsset| {
            let is_missing =
                !asset.is_seen && retested.is_none_or(|retested| retested.contains(&asset.id));
            for key in layer.groups(&asset.host) {
                let group = groups.entry(key).or_default();
                group.all.add(is_missing);
                if !asset.is_stale {
                    group.fresh.add(is_missing);
                }
            }
        };
        tx.each_expected(project_id, run_id, layer.kinds(), count)
            .await?;
        Ok(Self { layer, groups })
    }

    /// Describes the mass loss, if this asset belongs to a group that mostly went unseen.
    pub(super) fn mass_loss_around(&self, asset: &StoredAsset) -> Option<String> {
        let is_stale = asset
            .state
            .as_ref()
            .is_some_and(|state| state.status == AssetStatus::Stale);
        self.layer.groups(&asset.identity.host).find_map(|key| {
            let group = self.groups.get(&key)?;
            let Count { known, missing } = if is_stale { group.all } else { group.fresh };
            let within = key.map(|group| format!(" in {group}")).unwrap_or_default();
            let noun = self.layer.noun();
            self.layer
                .is_lost(missing, known)
                .then(|| format!("{missing} of {known} {noun}{within} went unseen at once"))
        })
    }
}

impl Layer {
    fn kinds(self) -> &'static [AssetType] {
        match self {
            Self::Names => &[AssetType::Domain, AssetType::Subdomain],
            Self::Services => &[AssetType::Service],
            Self::Sites => &[AssetType::Url],
            Self::Findings => &[AssetType::Finding],
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Names => "names",
            Self::Services => "services",
            Self::Sites => "sites",
            Self::Findings => "findings",
        }
    }

    /// Returns whether the counts amount to a mass loss. Losing half of a small group means
    /// nothing, so each layer has a minimum: one name often has two sites, and one fix often clears
    /// several findings.
    fn is_lost(self, missing: usize, known: usize) -> bool {
        let minimum = match self {
            Self::Services if missing == known => 2,
            Self::Names | Self::Services => 3,
            Self::Sites => 4,
            Self::Findings => 10,
        };
        is_mass_loss(missing, known, minimum)
    }

    /// Returns the groups of a host: the whole layer, and then a name's registered domain or a
    /// service's network.
    fn groups(self, host: &str) -> impl Iterator<Item = Option<String>> + use<> {
        let network =
            |address: IpAddr| IpNet::new(address, if address.is_ipv4() { 24 } else { 64 }).ok();
        let narrower = match self {
            Self::Names => host
                .parse::<DomainName>()
                .ok()
                .and_then(|name| name.registrable())
                .map(|domain| domain.to_string()),
            Self::Services => host
                .parse()
                .ok()
                .and_then(network)
                .map(|network| network.trunc().to_string()),
            Self::Sites | Self::Findings => None,
        };
        std::iter::once(None).chain(narrower.map(Some))
    }
}
