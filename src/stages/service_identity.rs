//! Keeps a web port's reported product and version stable. Without this they would change with the
//! host name in the request, or whenever a block page responds.

use std::net::SocketAddr;

use serde_json::Value;

use super::identify::identify;
use super::open_port::OpenPort;
use super::recognition;
use super::{PreviousAsset, StageContext};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, Host, Relation, Site};
use crate::net::Target;

/// The key, in the details of a service's place, of the host name under which it was identified.
pub(super) const IDENTIFIED_AS: &str = "asked_as";

/// Compares a fresh identification with the previous version. Returns the identification to report
/// and the host name that it was made under, or `None` if this run can say nothing reliable about
/// the port.
pub(super) async fn reconcile(
    cx: &StageContext,
    target: &Target,
    fresh: &OpenPort,
) -> Option<(OpenPort, Option<Host>)> {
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
        .previous
        .known(&key)
        .await
        .filter(is_web)
        .filter(|_| !fresh.is_silent())
    else {
        return Some((fresh.clone(), Some(target.host())));
    };
    let details = known
        .places
        .get(&SocketAddr::new(target.address(), fresh.port));
    let identified_as: Option<Host> =
        details.and_then(|details| details.get(IDENTIFIED_AS)?.as_str()?.parse().ok());
    let is_unchanged = |service: &OpenPort| {
        let text = |name: Attribute| known.attributes.value(name).and_then(Value::as_str);
        let identity = &service.identity;
        identity.protocol.as_deref() == Some("http")
            && (text(Attribute::Product), text(Attribute::Version))
                == (identity.product.as_deref(), identity.version.as_deref())
    };
    if is_unchanged(fresh) {
        return Some((
            fresh.clone(),
            identified_as.is_none().then(|| target.host()),
        ));
    }
    let served = cx.previous.linked(&key, Relation::Serves).await;
    let names = identified_as.clone().map_or_else(
        || {
            served
                .iter()
                .filter_map(AssetKey::on_host)
                .take(MAX_NAMES)
                .collect()
        },
        |host| vec![host],
    );
    let (mut service, mut chosen_target) = (fresh.clone(), target.clone());
    for host in names
        .into_iter()
        .filter(|host| *host != target.host() && cx.gate.policy().rules.check_host(host).is_ok())
    {
        let targets = match &host {
            Host::Name(name) => Some(cx.gate.resolve(name).await)
                .filter(|resolution| resolution.is_known())?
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
            Some(identify(cx, &other, fresh.port).await).filter(|again| !again.is_silent())?;
        if is_unchanged(&again) {
            return Some((again, Some(host)));
        }
        if identified_as.is_some() {
            (service, chosen_target) = (again, other);
        }
    }
    if let Some(scheme) = service.schemes().first()
        && recognition::is_obscured(
            cx,
            &chosen_target,
            &Site {
                scheme: *scheme,
                host: chosen_target.host(),
                port: service.port,
            },
        )
        .await
    {
        return None;
    }
    Some((service, Some(chosen_target.host())))
}

/// The number of names to try if it is not known under which name a service was identified.
const MAX_NAMES: usize = 16;
