//! Finds the groups of assets of which most went unseen in one run: each layer as a whole, each domain and each network.
//!
//! The pages of one site are judged by its crawl, which knows whether the site has merely been put behind a password.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::ProjectId;
use crate::model::RunId;
use crate::model::{AssetStatus, AssetType, DomainName, is_mass_loss};
use crate::store::{Expected, ReadTx, Result, StoredAsset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Names,
    Services,
    Sites,
    Findings,
}

/// How each group of one layer fared. The key `None` is the whole layer.
pub(super) struct Tally {
    layer: Layer,
    groups: HashMap<Option<String>, Group>,
}

/// Stale assets are judged with all the others, and the others without them. So what has long been out of sight
/// stays, and does not hold back every other removal for ever.
#[derive(Default)]
struct Group {
    all: Count,
    fresh: Count,
}

#[derive(Clone, Copy, Default)]
struct Count {
    known: usize,
    missing: usize,
}

impl Tally {
    /// `asked` holds the only assets that the run looked for, if it did not look for all.
    pub(super) async fn of(
        tx: &mut ReadTx,
        project_id: &ProjectId,
        run_id: &RunId,
        layer: Layer,
        asked: Option<&HashSet<i64>>,
    ) -> Result<Self> {
        let mut groups = HashMap::<_, Group>::new();
        let count = |asset: Expected| {
            let is_missing = !asset.is_seen && asked.is_none_or(|asked| asked.contains(&asset.id));
            for key in layer.groups(&asset.host) {
                let Group { all, fresh } = groups.entry(key).or_default();
                for count in [Some(all), (!asset.is_stale).then_some(fresh)]
                    .into_iter()
                    .flatten()
                {
                    *count = Count {
                        known: count.known + 1,
                        missing: count.missing + usize::from(is_missing),
                    };
                }
            }
        };
        tx.each_expected(project_id, run_id, layer.kinds(), count)
            .await?;
        Ok(Self { layer, groups })
    }

    /// Says what was lost, if this asset belongs to a group of which most went unseen.
    pub(super) fn loss_around(&self, asset: &StoredAsset) -> Option<String> {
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

    /// In a small group half is no sign of anything. One name often has two sites, and one fix often clears several findings.
    fn is_lost(self, missing: usize, known: usize) -> bool {
        let fewest = match self {
            Self::Services if missing == known => 2,
            Self::Names | Self::Services => 3,
            Self::Sites => 4,
            Self::Findings => 10,
        };
        is_mass_loss(missing, known, fewest)
    }

    /// The whole layer, and then a name's registered domain or a service's network.
    fn groups(self, host: &str) -> impl Iterator<Item = Option<String>> + use<> {
        let network =
            |address: IpAddr| IpNet::new(address, if address.is_ipv4() { 24 } else { 64 }).ok();
        let narrower = match self {
            Self::Names => host
                .parse::<DomainName>()
                .ok()
                .and_then(|name| name.registrable())
                .map(|it| it.to_string()),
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
