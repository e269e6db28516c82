//! Keeps what a web port is said to run from changing with the name that it was asked under, or with a block page.

use std::net::SocketAddr;

use serde_json::Value;

use super::identify::identify;
use super::recognition;
use super::service::Service;
use super::{PreviousAsset, StageContext};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, Host, Relation, Site};
use crate::net::Target;

/// The note, on a service's place, of the name under which it was identified.
pub(super) const ASKED_AS: &str = "asked_as";

/// Holds a fresh identification against the version before. Gives the one to report, with the name that it was made
/// under, or `None` if nothing can be said of the port this time.
pub(super) async fn reconcile(
    cx: &StageContext,
    target: &Target,
    fresh: &Service,
) -> Option<(Service, Option<Host>)> {
    let key = AssetKey::service(target.address(), fresh.port);
    let is_web = |known: &PreviousAsset| {
        matches!(
            known
                .attributes
                .value(Attribute::Protocol)
                .and_then(Value::as_str),
            Some("http" | "https")
        )
    };
    let Some(known) = cx
        .memory
        .known(&key)
        .await
        .filter(is_web)
        .filter(|_| !fresh.is_mute())
    else {
        return Some((fresh.clone(), Some(target.host())));
    };
    let notes = known
        .places
        .get(&SocketAddr::new(target.address(), fresh.port));
    let asked_as: Option<Host> =
        notes.and_then(|notes| notes.get(ASKED_AS)?.as_str()?.parse().ok());
    let is_unchanged = |service: &Service| {
        let text = |name: Attribute| known.attributes.value(name).and_then(Value::as_str);
        let identity = &service.identity;
        identity.protocol.as_deref() == Some("http")
            && (text(Attribute::Product), text(Attribute::Version))
                == (identity.product.as_deref(), identity.version.as_deref())
    };
    if is_unchanged(fresh) {
        return Some((fresh.clone(), asked_as.is_none().then(|| target.host())));
    }
    let served = cx.memory.linked(&key, Relation::Serves).await;
    let names = asked_as.clone().map_or_else(
        || {
            served
                .iter()
                .filter_map(AssetKey::on_host)
                .take(MAX_NAMES)
                .collect()
        },
        |it| vec![it],
    );
    let (mut service, mut way) = (fresh.clone(), target.clone());
    for host in names
        .into_iter()
        .filter(|host| *host != target.host() && cx.gate.policy().rules.check_host(host).is_ok())
    {
        let targets = match &host {
            Host::Name(name) => Some(cx.gate.resolve(name).await)
                .filter(|it| it.is_known())?
                .targets(),
            Host::Address(address) => vec![Target::direct(*address)],
        };
        let Some(other) = targets
            .into_iter()
            .find(|other| other.address() == target.address())
        else {
            continue;
        };
        let again =
            Some(identify(cx, &other, fresh.port).await).filter(|again| !again.is_mute())?;
        if is_unchanged(&again) {
            return Some((again, Some(host)));
        }
        if asked_as.is_some() {
            (service, way) = (again, other);
        }
    }
    if let Some(scheme) = service.schemes().first()
        && recognition::is_obscured(
            cx,
            &way,
            &Site {
                scheme: *scheme,
                host: way.host(),
                port: service.port,
            },
        )
        .await
    {
        return None;
    }
    Some((service, Some(way.host())))
}

/// How many names are tried for a service of which it is not known under which it was identified.
const MAX_NAMES: usize = 16;
