//! Chooses which resolver to ask about a name, and decides whether its negative answer counts.
//! Resolvers may know different names, as a company's internal resolver and a public one do.

use std::net::SocketAddr;

use super::{PreviousAsset, StageContext};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, DomainName, Flags};
use crate::net::dns::{DnsOutcome, RecordType, Resolution};

/// A name's addresses, from the resolver that is most likely to know the name.
pub(super) struct TrustedLookup {
    pub(super) resolution: Resolution,
    /// The reason, if any, that a negative answer does not prove that the name is gone.
    pub(super) doubt: Option<&'static str>,
}

/// Resolves `name`, preferring the resolvers that knew it in the previous version.
pub(super) async fn resolve(
    cx: &StageContext,
    name: &DomainName,
    known: Option<&PreviousAsset>,
) -> TrustedLookup {
    let configured = cx.gate.resolver_addresses();
    let previous_resolvers: Vec<SocketAddr> = known
        .iter()
        .flat_map(|known| known.places.keys().copied())
        .filter(|resolver| configured.contains(resolver))
        .collect();
    let resolution = cx.gate.resolve_at(name, &previous_resolvers).await;
    if !previous_resolvers.is_empty() {
        let has_same_addresses = known.is_some_and(|known| {
            resolution.is_positive() && known.addresses() == resolution.addresses().collect()
        });
        let is_trusted = has_same_addresses
            || resolution
                .a()
                .resolver
                .is_some_and(|resolver| previous_resolvers.contains(&resolver));
        return TrustedLookup {
            resolution,
            doubt: (!is_trusted).then_some(OTHER_RESOLVER),
        };
    }
    let is_expected = known.is_some() || cx.gate.policy().rules.is_listed(&name.clone().into());
    if resolution.is_positive() || !resolution.is_known() || !is_expected {
        return TrustedLookup {
            resolution,
            doubt: None,
        };
    }
    // The previous version does not say which resolver knows this name, so it counts as gone only
    // if all of them deny it.
    let mut doubt = None;
    for other in configured
        .into_iter()
        .filter(|other| Some(*other) != resolution.a().resolver)
    {
        let retry = cx.gate.resolve_at(name, &[other]).await;
        if retry.is_positive() {
            return TrustedLookup {
                resolution: retry,
                doubt: None,
            };
        }
        if retry.a().resolver != Some(other) || !retry.is_known() {
            doubt = Some("not every resolver could be asked");
        }
    }
    TrustedLookup { resolution, doubt }
}

/// Returns a doubt if the name's registrable domain has stopped resolving too. A DNS filter blocks
/// a domain with everything in it, whereas deleting a host leaves the domain in place.
pub(super) async fn doubt_about_domain(
    cx: &StageContext,
    name: &DomainName,
    resolver: Option<SocketAddr>,
) -> Option<&'static str> {
    let domain = name.registrable()?;
    let known = cx.previous.known(&AssetKey::name(&domain)).await?;
    let has_existed =
        Flags::of(&known.attributes).resolves == Some(true) || known.attributes.has(Attribute::Ns);
    let outcome = cx
        .gate
        .lookup_at(&domain, RecordType::NS, resolver.as_slice())
        .await
        .outcome;
    (has_existed && matches!(outcome, DnsOutcome::NoName | DnsOutcome::Unknown))
        .then_some("its whole domain stopped resolving with it")
}

const OTHER_RESOLVER: &str = "the resolver that knew the name did not answer";
