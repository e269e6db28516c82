//! Turns another tool's items into second-hand assets and findings, as far as the scope holds them.

use std::collections::HashSet;
use std::net::IpAddr;

use serde_json::json;

use super::item::attributes;
use super::{Fact, Hit, Item, Place};
use crate::inspect::{secrets, shape};
use crate::model::text::clean;
use crate::model::{
    AssetKey, AssetType, Attributes, DomainName, Finding, Host, Observation, Observations, Origin, Presence, Relation,
    Site,
};
use crate::scope::{Entry, Rules};

pub struct Recorder {
    rules: Rules,
    /// The addresses that in-scope names lead to, in the graph or in the file so far.
    addresses: HashSet<IpAddr>,
    pub found: Observations,
}

impl Recorder {
    pub fn new(rules: Rules, addresses: HashSet<IpAddr>) -> Self {
        Self { rules, addresses, found: Observations::default() }
    }

    /// Fails with what is out of scope. `format` stands as the source.
    pub fn record(&mut self, format: &str, item: Item) -> Result<(), String> {
        let mut note = Note { found: &mut self.found, source: format };
        let (mut place, fact) = match item {
            Item::At(place, fact) => (place, fact),
            Item::System { number, holder, ranges } => {
                let is_ours =
                    |range: &ipnet::IpNet| self.rules.owns(range.network()) && self.rules.owns(range.broadcast());
                let is_approved = self.rules.entries().contains(&&Entry::Asn(number));
                let mut ranges = ranges.iter().filter(|range| is_approved || is_ours(range)).peekable();
                let system = AssetKey::new(AssetType::Asn, Entry::Asn(number));
                if ranges.peek().is_none() && !is_approved {
                    return Err(system.value);
                }
                note.root(&system).set("holder", holder);
                for range in ranges {
                    note.child(&system, Relation::Announces, &AssetKey::new(AssetType::Cidr, range.trunc()));
                }
                return Ok(());
            }
        };
        let rules = &self.rules;
        let is_allowed = |address: &IpAddr| rules.check_not_excluded(&(*address).into()).is_ok();
        // What was seen on an excluded address stays out, under whichever name.
        if place.port.is_some() && !place.addresses.iter().all(is_allowed) {
            return Err(shown(&place));
        }
        place.addresses.retain(is_allowed);
        // A tool may give an address a name that is another's.
        if let Some(address) = place.address().filter(|_| place.url.is_none() && rules.check_host(&place.host).is_err())
            && rules.check_not_excluded(&place.host).is_ok()
            && place.port.is_some()
        {
            place = Place { host: address.into(), addresses: Vec::new(), ..place };
        }
        let site = place.url.as_ref().and_then(Site::of);
        let is_reached = matches!(place.host, Host::Address(address) if self.addresses.contains(&address));
        let path = place.url.as_ref().map_or("/", |url| url.path());
        let is_inside = match (&site, place.port) {
            _ if is_reached => {
                rules.check_place_not_excluded(&place.host, place.port, site.as_ref().map(|site| (site, path))).is_ok()
            }
            (Some(site), _) => rules.check_url(site, path).is_ok(),
            (None, Some(port)) => rules.check_host_port(&place.host, port).is_ok(),
            (None, None) => rules.check_host(&place.host).is_ok(),
        };
        let is_barred =
            |address: &IpAddr| rules.check_place_not_excluded(&(*address).into(), place.port, None).is_err();
        if !is_inside || place.addresses.iter().any(is_barred) {
            return Err(shown(&place));
        }
        self.addresses.extend(&place.addresses);
        let (holder, narrowest) = note.place(&place, site.as_ref());
        let name_links = |note: &mut Note<'_>, from: &AssetKey, relation, names: &[DomainName]| {
            for name in names.iter().filter(|name| rules.admits(name) && Some(*name) != place.host.name()) {
                note.child(from, relation, &AssetKey::name(name));
            }
        };
        match fact {
            Fact::Exists(attributes) => note.describe(&narrowest, attributes),
            Fact::PointsTo(names) => name_links(&mut note, &holder, Relation::PointsTo, &names),
            Fact::Certificate { sha256, names, attributes } => {
                let key = AssetKey::new(AssetType::Certificate, sha256);
                note.child(&holder, Relation::HasCertificate, &key);
                note.describe(&key, attributes);
                name_links(&mut note, &key, Relation::RelatedTo, &names);
            }
            Fact::Hit(hit) => {
                let mut reported = Observations::default();
                let finding = hit.finding(&place, &holder);
                reported.finding(&finding);
                reported.hearsay(&finding.key()).presence = Presence::Lead;
                self.found.merge(reported);
            }
        }
        Ok(())
    }
}

impl Hit {
    /// Its title holds only the rule's id, since the rest is another's text.
    pub fn finding(&self, place: &Place, asset: &AssetKey) -> Finding {
        let rule: String =
            self.rule.chars().filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c)).take(80).collect();
        let path = place.url.as_ref().map(|url| shape::stored(url.path())).unwrap_or_default();
        let url = place.url.as_ref().and_then(Site::of).map(|site| format!("{site}{path}"));
        let mut evidence =
            json!({ "rule": rule, "name": self.name, "url": url, "tags": self.tags, "remedy": self.remedy });
        secrets::mask_value(&mut evidence);
        let port = place.port.filter(|_| url.is_none()).map(|port| port.to_string()).unwrap_or_default();
        Finding {
            check: self.tool.to_owned(),
            host: place.host.clone(),
            asset: asset.clone(),
            instance: clean(&format!("{rule} {} {path}{port}", secrets::mask(&self.matcher)), 300),
            title: format!("{} reports {rule}", self.tool),
            severity: self.severity,
            evidence: attributes(evidence),
            advisory: self.advisory.clone(),
        }
    }
}

struct Note<'a> {
    found: &'a mut Observations,
    source: &'a str,
}

impl Note<'_> {
    fn root(&mut self, key: &AssetKey) -> &mut Observation {
        self.found.hearsay(key).from(Origin { source: self.source.to_owned(), parent: None })
    }

    fn child(&mut self, parent: &AssetKey, relation: Relation, key: &AssetKey) -> &mut Observation {
        self.found.link(parent, relation, key);
        self.found.hearsay(key).from(Origin::new(self.source, parent))
    }

    fn describe(&mut self, key: &AssetKey, mut attributes: Attributes) {
        if key.kind == AssetType::Path {
            let status = attributes.remove("status_code");
            attributes.retain(|name, _| matches!(name.as_str(), "method" | "content_type"));
            attributes.extend(status.map(|status| ("status".to_owned(), status)));
        } else {
            attributes.retain(|name, _| !matches!(name.as_str(), "method" | "content_type"));
        }
        for (name, mut value) in attributes {
            secrets::mask_value(&mut value);
            self.found.hearsay(key).set(&name, value);
        }
    }

    /// Gives the site, service or host that things at the place belong to, and the narrowest asset.
    fn place(&mut self, place: &Place, site: Option<&Site>) -> (AssetKey, AssetKey) {
        let host = AssetKey::host(&place.host);
        self.root(&host);
        if let Some(domain) = place.host.name().and_then(|name| name.registrable()) {
            self.found.link(&AssetKey::name(&domain), Relation::Contains, &host);
        }
        for address in &place.addresses {
            self.child(&host, Relation::ResolvesTo, &AssetKey::ip(*address));
        }
        let service = place.address().zip(place.port).map(|(address, port)| {
            let service = AssetKey::service(address, port);
            self.child(&AssetKey::ip(address), Relation::Exposes, &service).set("port", port);
            service
        });
        let Some((site, url)) = site.zip(place.url.as_ref()) else {
            let holder = service.unwrap_or(host);
            return (holder.clone(), holder);
        };
        let key = AssetKey::site(site);
        self.found.hearsay(&key).from(Origin::new(self.source, &host));
        service.iter().for_each(|service| self.found.link(service, Relation::Serves, &key));
        if url.path() == "/" && url.query().is_none() {
            return (key.clone(), key);
        }
        let path = AssetKey::new(AssetType::Path, format!("{site}{}", shape::stored(url.path())));
        self.child(&key, Relation::HasPath, &path);
        for (name, _) in url.query_pairs().filter(|(name, _)| shape::is_name(name)).take(MAX_PARAMETERS) {
            let parameter = AssetKey::new(AssetType::Parameter, format!("{}?{name}", path.value));
            self.child(&path, Relation::HasParameter, &parameter).set("name", name).set("in", "query");
        }
        (key, path)
    }
}

fn shown(place: &Place) -> String {
    match (place.url.as_ref().and_then(|url| Some((Site::of(url)?, url))), place.port) {
        (Some((site, url)), _) => format!("{site}{}", shape::stored(url.path())),
        (None, Some(port)) => format!("{}:{port}", place.host.in_url()),
        (None, None) => place.host.to_string(),
    }
}

const MAX_PARAMETERS: usize = 50;
