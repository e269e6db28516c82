//! Turns another tool's items into imported assets and findings, and rejects those that are out of
//! scope.

use std::collections::HashSet;
use std::net::IpAddr;

use serde_json::json;

use super::item::attributes;
use super::{Claim, Location, ReportedFinding, ReportedItem};
use crate::inspect::{secrets, shape};
use crate::model::Attribute;
use crate::model::text::clean;
use crate::model::{
    AssetKey, AssetType, Attributes, DomainName, Finding, Host, Observation, Observations, Origin,
    Presence, Relation, Site,
};
use crate::scope::{Entry, Rules};

/// Collects the observations from one imported file.
pub struct Recorder {
    rules: Rules,
    /// The addresses that in-scope names resolve to, either in the graph or earlier in the file.
    addresses: HashSet<IpAddr>,
    pub found: Observations,
}

impl Recorder {
    pub fn new(rules: Rules, addresses: HashSet<IpAddr>) -> Self {
        Self {
            rules,
            addresses,
            found: Observations::default(),
        }
    }

    /// Records an item, with `format` as its source. If the item is out of scope, the error is the
    /// name, address or URL that was rejected.
    pub fn record(&mut self, format: &str, item: ReportedItem) -> Result<(), String> {
        let mut writer = AssetWriter {
            found: &mut self.found,
            source: format,
        };
        let (mut location, claim) = match item {
            ReportedItem::At(location, claim) => (location, claim),
            ReportedItem::System {
                number,
                holder,
                ranges,
            } => {
                let is_owned = |range: &ipnet::IpNet| {
                    self.rules.owns(range.network()) && self.rules.owns(range.broadcast())
                };
                let is_approved = self.rules.entries().contains(&&Entry::Asn(number));
                let mut ranges = ranges
                    .iter()
                    .filter(|range| is_approved || is_owned(range))
                    .peekable();
                let system = AssetKey::new(AssetType::Asn, Entry::Asn(number));
                if ranges.peek().is_none() && !is_approved {
                    return Err(system.value);
                }
                writer
                    .root(&system)
                    .set_attribute(Attribute::Holder, holder);
                for range in ranges {
                    writer.child(
                        &system,
                        Relation::Announces,
                        &AssetKey::new(AssetType::Cidr, range.trunc()),
                    );
                }
                return Ok(());
            }
        };
        let rules = &self.rules;
        let is_allowed = |address: &IpAddr| rules.check_not_excluded(&(*address).into()).is_ok();
        // A port that was seen on an excluded address is rejected, whichever name it was reported
        // under.
        if location.port.is_some() && !location.addresses.iter().all(is_allowed) {
            return Err(display_location(&location));
        }
        location.addresses.retain(is_allowed);
        // A tool may label an address with somebody else's name, so the port is recorded under the
        // address alone.
        if let Some(address) = location.address()
            && location.url.is_none()
            && rules.check_host(&location.host).is_err()
            && rules.check_not_excluded(&location.host).is_ok()
            && location.port.is_some()
        {
            location = Location {
                host: address.into(),
                addresses: Vec::new(),
                ..location
            };
        }
        let site = location.url.as_ref().and_then(Site::of);
        let is_reached =
            matches!(location.host, Host::Address(address) if self.addresses.contains(&address));
        let path = location.url.as_ref().map_or("/", |url| url.path());
        let is_in_scope = match (&site, location.port) {
            _ if is_reached => rules
                .check_location_not_excluded(
                    &location.host,
                    location.port,
                    site.as_ref().map(|site| (site, path)),
                )
                .is_ok(),
            (Some(site), _) => rules.check_url(site, path).is_ok(),
            (None, Some(port)) => rules.check_host_port(&location.host, port).is_ok(),
            (None, None) => rules.check_host(&location.host).is_ok(),
        };
        let is_excluded = |address: &IpAddr| {
            rules
                .check_location_not_excluded(&(*address).into(), location.port, None)
                .is_err()
        };
        if !is_in_scope || location.addresses.iter().any(is_excluded) {
            return Err(display_location(&location));
        }
        self.addresses.extend(&location.addresses);
        let (owner, most_specific) = writer.location(&location, site.as_ref());
        let link_names =
            |writer: &mut AssetWriter<'_>, from: &AssetKey, relation, names: &[DomainName]| {
                for name in names
                    .iter()
                    .filter(|name| rules.admits(name) && Some(*name) != location.host.name())
                {
                    writer.child(from, relation, &AssetKey::name(name));
                }
            };
        match claim {
            Claim::Exists(attributes) => writer.describe(&most_specific, attributes),
            Claim::PointsTo(names) => link_names(&mut writer, &owner, Relation::PointsTo, &names),
            Claim::Certificate {
                sha256,
                names,
                attributes,
            } => {
                let key = AssetKey::new(AssetType::Certificate, sha256);
                writer.child(&owner, Relation::HasCertificate, &key);
                writer.describe(&key, attributes);
                link_names(&mut writer, &key, Relation::RelatedTo, &names);
            }
            Claim::Hit(reported_finding) => {
                let mut reported = Observations::default();
                let finding = reported_finding.finding(&location, &owner);
                reported.finding(&finding);
                reported.imported(&finding.key()).presence = Presence::Lead;
                self.found.merge(reported);
            }
        }
        Ok(())
    }
}

impl ReportedFinding {
    /// Converts this to a finding on `asset`. The title holds only the tool and the rule's id,
    /// because the other text is untrusted.
    pub fn finding(&self, location: &Location, asset: &AssetKey) -> Finding {
        let rule: String = self
            .rule
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c))
            .take(80)
            .collect();
        let path = location
            .url
            .as_ref()
            .map(|url| shape::stored(url.path()))
            .unwrap_or_default();
        let url = location
            .url
            .as_ref()
            .and_then(Site::of)
            .map(|site| format!("{site}{path}"));
        let mut evidence = json!({ "rule": rule, "name": self.name, "url": url, "tags": self.tags, "remedy": self.remedy });
        secrets::mask_value(&mut evidence);
        let port = location
            .port
            .filter(|_| url.is_none())
            .map(|port| port.to_string())
            .unwrap_or_default();
        Finding {
            check: self.tool.to_owned(),
            host: location.host.clone(),
            asset: asset.clone(),
            instance: clean(
                &format!("{rule} {} {path}{port}", secrets::mask(&self.matcher)),
                300,
            ),
            title: format!("{} reports {rule}", self.tool),
            severity: self.severity,
            evidence: attributes(evidence),
            advisory: self.advisory.clone(),
        }
    }
}

/// Writes imported assets and their edges, all with the same source.
struct AssetWriter<'a> {
    found: &'a mut Observations,
    source: &'a str,
}

impl AssetWriter<'_> {
    fn root(&mut self, key: &AssetKey) -> &mut Observation {
        self.found.imported(key).from(Origin {
            source: self.source.to_owned(),
            parent: None,
        })
    }

    fn child(&mut self, parent: &AssetKey, relation: Relation, key: &AssetKey) -> &mut Observation {
        self.found.link(parent, relation, key);
        self.found
            .imported(key)
            .from(Origin::new(self.source, parent))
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
            self.found.imported(key).set_named(&name, value);
        }
    }

    /// Records the assets that make up a location. Returns the site, service or host that owns
    /// whatever is found there, and the most specific asset.
    fn location(&mut self, location: &Location, site: Option<&Site>) -> (AssetKey, AssetKey) {
        let host = AssetKey::host(&location.host);
        self.root(&host);
        if let Some(domain) = location.host.name().and_then(|name| name.registrable()) {
            self.found
                .link(&AssetKey::name(&domain), Relation::Contains, &host);
        }
        for address in &location.addresses {
            self.child(&host, Relation::ResolvesTo, &AssetKey::ip(*address));
        }
        let service = location
            .address()
            .zip(location.port)
            .map(|(address, port)| {
                let service = AssetKey::service(address, port);
                self.child(&AssetKey::ip(address), Relation::Exposes, &service)
                    .set_attribute(Attribute::Port, port);
                service
            });
        let Some((site, url)) = site.zip(location.url.as_ref()) else {
            let owner = service.unwrap_or(host);
            return (owner.clone(), owner);
        };
        let key = AssetKey::site(site);
        self.found
            .imported(&key)
            .from(Origin::new(self.source, &host));
        if let Some(service) = &service {
            self.found.link(service, Relation::Serves, &key);
        }
        if url.path() == "/" && url.query().is_none() {
            return (key.clone(), key);
        }
        let path = AssetKey::new(
            AssetType::Path,
            format!("{site}{}", shape::stored(url.path())),
        );
        self.child(&key, Relation::HasPath, &path);
        for (name, _) in url
            .query_pairs()
            .filter(|(name, _)| shape::is_parameter_name(name))
            .take(MAX_PARAMETERS)
        {
            let parameter = AssetKey::new(AssetType::Parameter, format!("{}?{name}", path.value));
            self.child(&path, Relation::HasParameter, &parameter)
                .set_attribute(Attribute::Name, name)
                .set_attribute(Attribute::In, "query");
        }
        (key, path)
    }
}

fn display_location(location: &Location) -> String {
    match (
        location
            .url
            .as_ref()
            .and_then(|url| Some((Site::of(url)?, url))),
        location.port,
    ) {
        (Some((site, url)), _) => format!("{site}{}", shape::stored(url.path())),
        (None, Some(port)) => format!("{}:{port}", location.host.in_url()),
        (None, None) => location.host.to_string(),
    }
}

const MAX_PARAMETERS: usize = 50;
