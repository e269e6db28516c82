//! Looks up who holds a domain or a network, and which ranges an autonomous system or an
//! organisation announces.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::{StageContext, Task, TaskOutput};
use crate::model::Attribute;
use crate::model::{AssetKey, AssetType, DomainName, GapKind, Origin, Relation, Stage};
use crate::scope::Entry;
use crate::sources::{Listing, ProviderError, QuerySubject, Source, Topic};

pub(super) fn queue_registration(cx: &StageContext, root: &DomainName, out: &mut TaskOutput) {
    let is_allowed = cx
        .gate
        .policy()
        .rules
        .check_not_excluded(&root.clone().into())
        .is_ok();
    if is_allowed
        && cx
            .sources
            .providers_for(Topic::Registration, &QuerySubject::Name(root.clone()))
            .next()
            .is_some()
    {
        out.tasks.push(Task::Registration { root: root.clone() });
    }
}

pub(super) async fn domain(cx: &StageContext, root: &DomainName, out: &mut TaskOutput) {
    let Some(registered) = root.registrable() else {
        return;
    };
    if let Some((_, record)) = listing_or_gap(
        cx.sources
            .registry_record(&QuerySubject::Name(registered))
            .await,
        out,
    ) {
        out.found
            .lead(&AssetKey::name(root))
            .set_attribute(Attribute::Registration, fields(&record));
    }
}

pub(super) async fn network(cx: &StageContext, address: IpAddr, out: &mut TaskOutput) {
    let (subject, key) = (QuerySubject::Address(address), AssetKey::ip(address));
    let (record, routing) = tokio::join!(
        cx.sources.registry_record(&subject),
        cx.sources.first_success(Topic::Routing, &subject)
    );
    if let Some((_, record)) = listing_or_gap(record, out) {
        out.found
            .lead(&key)
            .set_attribute(Attribute::Network, fields(&record));
    }
    if let Some((_, routing)) = listing_or_gap(routing, out) {
        out.found
            .lead(&key)
            .set_attribute(Attribute::Asn, routing.facts.get("asn"));
    }
}

pub(super) async fn holdings(cx: &StageContext, entry: &Entry, out: &mut TaskOutput) {
    let systems = match entry {
        Entry::Asn(number) => vec![*number],
        Entry::Org(name) => {
            let found = listing_or_gap(
                cx.sources
                    .first_success(Topic::Systems, &QuerySubject::Words(name.clone()))
                    .await,
                out,
            );
            let listed = found
                .iter()
                .flat_map(|(_, listing)| listing.items("systems"));
            listed
                .filter_map(|system| system.trim_start_matches("AS").parse().ok())
                .take(MAX_SYSTEMS)
                .collect()
        }
        _ => return,
    };
    for number in systems {
        let subject = QuerySubject::System(number);
        let Some((source, listing)) = listing_or_gap(
            cx.sources.first_success(Topic::Prefixes, &subject).await,
            out,
        ) else {
            continue;
        };
        announce(
            number,
            listing
                .items("prefixes")
                .filter_map(|prefix| prefix.parse().ok()),
            source.id,
            out,
        );
        if let Some((_, holder)) =
            listing_or_gap(cx.sources.first_success(Topic::Holder, &subject).await, out)
        {
            out.found
                .lead(&AssetKey::new(AssetType::Asn, &subject))
                .set_attribute(Attribute::Holder, holder.facts.get("holder"));
        }
    }
}

/// Records the ranges that an autonomous system announces, and proposes them for the scope in
/// pieces that are small enough to approve.
pub(super) fn announce(
    number: u32,
    ranges: impl Iterator<Item = IpNet>,
    source: &str,
    out: &mut TaskOutput,
) {
    let system = AssetKey::new(AssetType::Asn, Entry::Asn(number));
    out.found.seen(&system).from(Origin {
        source: source.to_owned(),
        parent: None,
    });
    for range in ranges.map(|range| range.trunc()).take(MAX_RANGES) {
        out.found.child(
            &system,
            Relation::Announces,
            &AssetKey::new(AssetType::Cidr, range),
            source,
        );
        let pieces = range
            .subnets(range.prefix_len().max(16))
            .into_iter()
            .flatten()
            .take(256);
        out.proposed.extend(
            pieces
                .map(Entry::Cidr)
                .filter(|piece| piece.check_includable().is_ok()),
        );
    }
}

/// Returns a provider's listing, or records a gap if the provider failed.
fn listing_or_gap(
    attempt: Option<(&'static Source, Result<Arc<Listing>, ProviderError>)>,
    out: &mut TaskOutput,
) -> Option<(&'static Source, Arc<Listing>)> {
    let (source, result) = attempt?;
    match result {
        Ok(listing) => Some((source, listing)),
        Err(error) => {
            out.gap(Stage::Registry, GapKind::SourceCutShort, source.id, error);
            None
        }
    }
}

/// Returns a listing's facts and lists as one JSON object, or `None` if it has neither.
pub(super) fn fields(listing: &Listing) -> Option<Map<String, Value>> {
    let facts = listing
        .facts
        .iter()
        .map(|(name, fact)| (name.clone(), json!(fact)));
    let fields: Map<_, _> = facts
        .chain(
            listing
                .lists
                .iter()
                .map(|(name, items)| (name.clone(), json!(items))),
        )
        .collect();
    Some(fields).filter(|fields| !fields.is_empty())
}

const MAX_SYSTEMS: usize = 20;
const MAX_RANGES: usize = 5000;
