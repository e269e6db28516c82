//! Records the addresses of a name, and offers the work that follows from each.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{PreviousAsset, StageContext, Task, TaskOutput, offer, rotation};
use crate::model::Attribute;
use crate::model::{AssetKey, DomainName, GapKind, Host, Proof, Relation, Stage};
use crate::net::Target;
use crate::net::dns::Resolution;
use crate::scope::{AddressClass, Refusal};

/// `complete` is the proof that the resolution holds every address, if it does.
pub(super) async fn follow(
    cx: &StageContext,
    name: &DomainName,
    resolution: &Resolution,
    (known, complete): (Option<&PreviousAsset>, Option<&Proof>),
    out: &mut TaskOutput,
) {
    let rules = &cx.gate.policy().rules;
    let key = AssetKey::name(name);
    if !rules.admits(name) {
        return complete
            .into_iter()
            .for_each(|proof| out.found.replace_edges(&key, Relation::ResolvesTo, proof));
    }
    let linked = if known.is_some() {
        cx.memory.linked(&key, Relation::ResolvesTo).await
    } else {
        Vec::new()
    };
    let remembered: BTreeSet<IpAddr> = linked
        .iter()
        .filter_map(|address| address.value.parse().ok())
        .collect();
    let (attributes, resolver) = (
        known
            .map(|known| known.attributes.clone())
            .unwrap_or_default(),
        resolution.a().resolver,
    );
    let ask = || cx.gate.resolve_at(name, resolver.as_slice());
    let rotation = rotation::of(rules, resolution, &attributes, &remembered, ask).await;
    out.found
        .seen(&key)
        .set_attribute(Attribute::Rotating, rotation.rotates.then_some(true));
    let targets = [resolution.targets(), rotation.also].concat();
    match complete {
        _ if targets.len() > MAX_ADDRESSES => {
            out.gap(
                Stage::Resolve,
                GapKind::CapHit,
                name,
                format!("only {MAX_ADDRESSES} of its addresses were followed"),
            );
        }
        Some(proof) => out.found.replace_edges(&key, Relation::ResolvesTo, proof),
        None => {}
    }
    let unsampled = unsampled(cx, name, &targets).await;
    for target in targets.iter().take(MAX_ADDRESSES) {
        let address = target.address();
        let observation =
            out.found
                .child(&key, Relation::ResolvesTo, &AssetKey::ip(address), "dns");
        // What opens or closes on an approved address is news, whichever name led there.
        let is_approved = rules.owns(address) || rules.is_listed(&address.into());
        observation
            .set_attribute(
                Attribute::Rotating,
                (rotation.rotates && !is_approved).then_some(true),
            )
            .set_attribute(Attribute::Provider, rules.cdn.provider(address))
            .set_attribute(
                Attribute::Internal,
                (rules.class(address) != AddressClass::Public).then_some(true),
            );
        match offer::address(cx, target, out) {
            Ok(()) | Err(Refusal::Excluded(_)) => {}
            Err(refusal) => out.gap(
                Stage::Ports,
                GapKind::NotContacted,
                format!("{name} at {address}"),
                refusal,
            ),
        }
    }
    out.tasks.retain(
        |task| !matches!(task, Task::Sites { target, .. } if unsampled.contains(&target.address())),
    );
}

/// The addresses of a provider's pool at which the name's sites are not visited, since they all serve the same.
/// The sample is the first few of each family, and every address at which a site was seen before.
async fn unsampled(cx: &StageContext, name: &DomainName, targets: &[Target]) -> Vec<IpAddr> {
    let rules = &cx.gate.policy().rules;
    let is_pooled = |target: &&Target| {
        rules.is_third_party_hosted(target.route()) && !rules.owns(target.address())
    };
    let (ipv4, ipv6): (Vec<IpAddr>, Vec<IpAddr>) = targets
        .iter()
        .filter(is_pooled)
        .map(Target::address)
        .partition(IpAddr::is_ipv4);
    let mut rest: Vec<IpAddr> = ipv4
        .into_iter()
        .skip(IPV4_SAMPLE)
        .chain(ipv6.into_iter().skip(IPV6_SAMPLE))
        .collect();
    if !rest.is_empty() {
        let sites = cx.memory.sites(&Host::Name(name.clone())).await;
        rest.retain(|address| {
            sites
                .iter()
                .flat_map(|(_, site)| site.places.keys())
                .all(|place| place.ip() != *address)
        });
    }
    rest
}

const MAX_ADDRESSES: usize = 64;
const IPV4_SAMPLE: usize = 2;
const IPV6_SAMPLE: usize = 1;
