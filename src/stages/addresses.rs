//! Records the addresses of a name, and queues the tasks that follow from each.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{PreviousAsset, StageContext, Task, TaskOutput, follow_up, rotation};
use crate::model::Attribute;
use crate::model::{AssetKey, DomainName, GapKind, Host, Proof, Relation, Stage};
use crate::net::Target;
use crate::net::dns::Resolution;
use crate::scope::{AddressClass, Refusal};

/// Links `name` to its addresses and queues their scans. `complete` is the proof that the
/// resolution holds every address, if it does.
pub(super) async fn record(
    cx: &StageContext,
    name: &DomainName,
    resolution: &Resolution,
    (previous_asset, complete): (Option<&PreviousAsset>, Option<&Proof>),
    out: &mut TaskOutput,
) {
    let rules = &cx.gate.policy().rules;
    let key = AssetKey::name(name);
    if !rules.admits(name) {
        if let Some(proof) = complete {
            out.found.replace_edges(&key, Relation::ResolvesTo, proof);
        }
        return;
    }
    let linked = if previous_asset.is_some() {
        cx.previous.linked(&key, Relation::ResolvesTo).await
    } else {
        Vec::new()
    };
    let previous_addresses: BTreeSet<IpAddr> = linked
        .iter()
        .filter_map(|address| address.value.parse().ok())
        .collect();
    let attributes = previous_asset
        .map(|asset| asset.attributes.clone())
        .unwrap_or_default();
    let resolver = resolution.a().resolver;
    let resolve_again = || cx.gate.resolve_at(name, resolver.as_slice());
    let rotation = rotation::detect(
        rules,
        resolution,
        &attributes,
        &previous_addresses,
        resolve_again,
    )
    .await;
    out.found
        .seen(&key)
        .set_attribute(Attribute::Rotating, rotation.rotates.then_some(true));
    let targets = [resolution.targets(), rotation.still_in_pool].concat();
    if targets.len() > MAX_ADDRESSES {
        out.gap(
            Stage::Resolve,
            GapKind::CapHit,
            name,
            format!("only {MAX_ADDRESSES} of its addresses were followed"),
        );
    } else if let Some(proof) = complete {
        out.found.replace_edges(&key, Relation::ResolvesTo, proof);
    }
    let unsampled = unsampled(cx, name, &targets).await;
    for target in targets.iter().take(MAX_ADDRESSES) {
        let address = target.address();
        let observation =
            out.found
                .child(&key, Relation::ResolvesTo, &AssetKey::ip(address), "dns");
        // A port that opens or closes on an approved address is a real change, whichever name led
        // there, so such an address is never marked as rotating.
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
        match follow_up::queue_address_tasks(cx, target, out) {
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

/// Returns the addresses of a provider's pool at which the name's sites are skipped, because they
/// all serve the same content. The sample that is visited is the first few of each address family,
/// plus every address at which a site was seen before.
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
        let sites = cx.previous.sites(&Host::Name(name.clone())).await;
        rest.retain(|address| {
            sites
                .iter()
                .flat_map(|(_, site)| site.places.keys())
                .all(|socket| socket.ip() != *address)
        });
    }
    rest
}

const MAX_ADDRESSES: usize = 64;
const IPV4_SAMPLE: usize = 2;
const IPV6_SAMPLE: usize = 1;
