//! Asks providers what they have seen on an address. Their data is second-hand until one of our own
//! probes confirms it.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::json;

use super::{StageContext, TaskOutput, follow_up, leads, registry, sources};
use crate::inspect::names;
use crate::model::Attribute;
use crate::model::{AssetKey, Origin, Relation, Stage};
use crate::net::Target;
use crate::sources::{QuerySubject, Topic};

pub(super) async fn run(cx: &StageContext, target: &Target, out: &mut TaskOutput) {
    let address = target.address();
    let subject = QuerySubject::Address(address);
    let key = AssetKey::ip(address);
    let providers: Vec<_> = cx.sources.providers_for(Topic::Host, &subject).collect();
    let results = join_all(
        providers
            .iter()
            .map(|source| cx.sources.fetch(source, Topic::Host, &subject)),
    )
    .await;
    let rules = &cx.gate.policy().rules;
    for (source, fetched) in providers.into_iter().zip(results) {
        sources::report_incomplete(Stage::Intel, source.id, &fetched, out);
        let (listing, origin) = (fetched.listing, Origin::new(source.id, &key));
        if fetched.fault.is_some() {
            continue;
        }
        let open = listing.items("ports").filter_map(|port| port.parse().ok());
        let open: BTreeSet<u16> = open
            .filter(|port| *port != 0 && rules.check_port(target.route(), *port).is_ok())
            .collect();
        let mut reported = registry::fields(&listing).unwrap_or_default();
        reported.shift_remove("ports");
        if !open.is_empty() {
            reported.insert("ports".to_owned(), json!(open));
        }
        out.found.lead(&key).set_reported_by(
            source.id,
            Some(reported).filter(|reported| !reported.is_empty()),
        );
        for (name, _) in listing
            .names
            .iter()
            .filter_map(|text| names::from_certificate(text))
            .take(cx.settings.max_names_per_lead as usize)
        {
            leads::queue_name(cx, &name, &origin, out);
        }
        if cx.settings.runs(Stage::Ports) {
            follow_up::queue_reported_ports(cx, target, open.into_iter(), out);
            continue;
        }
        for port in open.into_iter().take(MAX_PORTS) {
            let service = AssetKey::service(address, port);
            // An address that was reached through a name is already in the graph.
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
