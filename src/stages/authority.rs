//! Which resolver is asked about a name, and whether its denial counts. Resolvers may know different names, as a
//! company's own and a public one do.

use std::net::SocketAddr;

use super::{PreviousAsset, StageContext};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, DomainName, Flags};
use crate::net::dns::{DnsOutcome, RecordType, Resolution};

/// A name's addresses, from the resolver that is best placed to give them.
pub(super) struct Lookup {
    pub(super) resolution: Resolution,
    /// Why the answer proves no absence.
    pub(super) doubt: Option<&'static str>,
}

pub(super) async fn resolve(
    cx: &StageContext,
    name: &DomainName,
    known: Option<&PreviousAsset>,
) -> Lookup {
    let configured = cx.gate.resolver_addresses();
    let knew: Vec<SocketAddr> = known
        .iter()
        .flat_map(|known| known.places.keys().copied())
        .filter(|it| configured.contains(it))
        .collect();
    let resolution = cx.gate.resolve_at(name, &knew).await;
    if !knew.is_empty() {
        let has_same_addresses = known.is_some_and(|known| {
            resolution.is_positive() && known.addresses() == resolution.addresses().collect()
        });
        let is_authority = has_same_addresses
            || resolution
                .a()
                .resolver
                .is_some_and(|resolver| knew.contains(&resolver));
        return Lookup {
            resolution,
            doubt: (!is_authority).then_some(OTHER_RESOLVER),
        };
    }
    let is_expected = known.is_some() || cx.gate.policy().rules.is_listed(&name.clone().into());
    if resolution.is_positive() || !resolution.is_known() || !is_expected {
        return Lookup {
            resolution,
            doubt: None,
        };
    }
    // It is not on record which resolver knows this name, so all of them must deny it.
    let mut doubt = None;
    for other in configured
        .into_iter()
        .filter(|other| Some(*other) != resolution.a().resolver)
    {
        let again = cx.gate.resolve_at(name, &[other]).await;
        if again.is_positive() {
            return Lookup {
                resolution: again,
                doubt: None,
            };
        }
        doubt = doubt.or((again.a().resolver != Some(other) || !again.is_known())
            .then_some("not every resolver could be asked"));
    }
    Lookup { resolution, doubt }
}

/// A filter denies a domain with all that is in it, where the deletion of a host leaves the domain standing.
pub(super) async fn doubt_about_domain(
    cx: &StageContext,
    name: &DomainName,
    resolver: Option<SocketAddr>,
) -> Option<&'static str> {
    let domain = name.registrable()?;
    let known = cx.memory.known(&AssetKey::name(&domain)).await?;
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
