//! What providers have seen on an address. It is second-hand, until a probe of our own confirms it.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::json;

use super::{StageContext, TaskOutput, leads, offer, registry, sources};
use crate::inspect::names;
use crate::model::Attribute;
use crate::model::{AssetKey, Origin, Relation, Stage};
use crate::net::Target;
use crate::sources::{QuerySubject, Topic};

pub(super) async fn run(cx: &StageContext, target: &Target, out: &mut TaskOutput) {
    let (address, subject, key) = (
        target.address(),
        QuerySubject::Address(target.address()),
        AssetKey::ip(target.address()),
    );
    let providers: Vec<_> = cx.sources.providers_for(Topic::Host, &subject).collect();
    let harvests = join_all(
        providers
            .iter()
            .map(|source| cx.sources.fetch(source, Topic::Host, &subject)),
    )
    .await;
    let rules = &cx.gate.policy().rules;
    for (source, harvest) in providers.into_iter().zip(harvests) {
        sources::note_shortfall(Stage::Intel, source.id, &harvest, out);
        let (listing, origin) = (harvest.listing, Origin::new(source.id, &key));
        if harvest.fault.is_some() {
            continue;
        }
        let open = listing.items("ports").filter_map(|port| port.parse().ok());
        let open: BTreeSet<u16> = open
            .filter(|port| *port != 0 && rules.check_port(target.route(), *port).is_ok())
            .collect();
        let mut told = registry::fields(&listing).unwrap_or_default();
        told.shift_remove("ports");
        told.extend((!open.is_empty()).then(|| ("ports".to_owned(), json!(open))));
        out.found
            .lead(&key)
            .set_reported_by(source.id, Some(told).filter(|told| !told.is_empty()));
        for (name, _) in listing
            .names
            .iter()
            .filter_map(|text| names::from_certificate(text))
            .take(cx.settings.max_names_per_lead as usize)
        {
            leads::name(cx, &name, &origin, out);
        }
        if cx.settings.runs(Stage::Ports) {
            offer::reported(cx, target, open.into_iter(), out);
            continue;
        }
        for port in open.into_iter().take(MAX_PORTS) {
            let service = AssetKey::service(address, port);
            // An address that a name led to is in the graph already.
            if target.route().name.is_none() {
                out.found.imported(&key).from(Origin {
                    source: source.id.to_owned(),
                    parent: None,
                });
            }
            out.found
                .imported(&service)
                .from(origin.clone())
                .set_attribute(Attribute::Port, port);
            out.found.link(&key, Relation::Exposes, &service);
        }
    }
}

const MAX_PORTS: usize = 100;
