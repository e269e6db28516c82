//! Groups approved entries by domain, and derives the seed assets that a run starts from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Entry, Rules};
use crate::model::Attribute;
use crate::model::{AssetKey, AssetType, DomainName, Observations, Origin, Relation};

/// Names that are scanned together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Group {
    /// The base of a wildcard, or the registrable domain of exact hosts.
    pub root: DomainName,
    /// Whether names are looked for below the root. An exact group discovers nothing.
    pub discovers: bool,
    /// The hosts that were named one by one.
    pub hosts: Vec<DomainName>,
}

/// Groups entries for scanning. Each wildcard forms a group, which exact hosts at or below its base
/// join. Every other host joins the group of its registrable domain.
pub fn groups<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<Group> {
    let (wildcards, exact): (Vec<_>, Vec<_>) =
        entries.partition(|entry| matches!(entry, Entry::Wildcard(_)));
    let mut groups: BTreeMap<(DomainName, bool), Vec<DomainName>> = wildcards
        .iter()
        .filter_map(|entry| Some(((entry.root()?.clone(), true), Vec::new())))
        .collect();
    for host in exact.iter().filter_map(|entry| entry.root()) {
        let nearest = host
            .lineage()
            .map(|base| (base, true))
            .find(|key| groups.contains_key(key));
        let key =
            nearest.unwrap_or_else(|| (host.registrable().unwrap_or_else(|| host.clone()), false));
        groups.entry(key).or_default().push(host.clone());
    }
    let group = |((root, discovers), mut hosts): ((DomainName, bool), Vec<DomainName>)| {
        hosts.sort();
        hosts.dedup();
        Group {
            root,
            discovers,
            hosts,
        }
    };
    groups.into_iter().map(group).collect()
}

/// Returns the assets that represent the approved scope before any run.
pub fn seeds(rules: &Rules) -> Observations {
    let mut batch = Observations::default();
    let mut seed = |key: &AssetKey, container: Option<&AssetKey>| {
        batch
            .lead(key)
            .from(Origin::scope())
            .keep()
            .set_attribute(Attribute::Seed, true);
        if let Some(container) = container {
            batch.link(container, Relation::Contains, key);
        }
    };
    for entry in rules.entries() {
        let host = entry.anchor();
        if host
            .as_ref()
            .is_some_and(|host| rules.check_not_excluded(host).is_err())
        {
            continue;
        }
        let entry_asset = match entry {
            Entry::Url { site, .. } => Some(AssetKey::site(site)),
            Entry::Cidr(net) => Some(AssetKey::new(AssetType::Cidr, net)),
            Entry::Range(range) => Some(AssetKey::new(AssetType::IpRange, range)),
            Entry::Asn(_) => Some(AssetKey::new(AssetType::Asn, entry)),
            _ => None,
        };
        for key in entry_asset.iter().chain(&host.as_ref().map(AssetKey::host)) {
            seed(key, None);
        }
        let max_seeded = if matches!(entry, Entry::Cidr(_)) {
            MAX_SEEDED_NETWORK
        } else {
            MAX_SEEDED_RANGE
        };
        let small = entry
            .scanned_addresses()
            .filter(|range| host.is_none() && range.size() <= max_seeded);
        for address in small.into_iter().flat_map(super::AddressRange::addresses) {
            if rules.check_not_excluded(&address.into()).is_ok() {
                seed(&AssetKey::ip(address), entry_asset.as_ref());
            }
        }
    }
    batch
}

/// Addresses are seeded individually only for a network up to a /28, or a range of up to 256.
const MAX_SEEDED_NETWORK: u128 = 16;
const MAX_SEEDED_RANGE: u128 = 256;
