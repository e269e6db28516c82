//! The common form of other tools' results. Nothing here has been checked against a scope yet.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use super::ReportedFinding;
use crate::inspect::names;
use crate::model::{Attributes, DomainName, Host, Site};

/// One statement from another tool's results.
#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every item is of the large kind"
)]
pub enum ReportedItem {
    /// A claim about a host, a port or a URL.
    At(Location, Claim),
    /// An autonomous system and the ranges that it announces.
    System {
        number: u32,
        holder: Option<String>,
        ranges: Vec<IpNet>,
    },
}

/// The host, port or URL that a [`Claim`] is about.
#[derive(Clone, Debug)]
pub struct Location {
    pub host: Host,
    /// The addresses to which the tool resolved the host's name.
    pub addresses: Vec<IpAddr>,
    /// An open TCP port.
    pub port: Option<u16>,
    pub url: Option<Url>,
}

/// What a tool reports about a [`Location`].
#[derive(Clone, Debug)]
pub enum Claim {
    /// The location exists. The attributes describe its most specific part: the URL, else the port,
    /// else the host.
    Exists(Attributes),
    /// The host points to these names with CNAME, MX, NS or PTR records.
    PointsTo(Vec<DomainName>),
    /// The location presents this certificate.
    Certificate {
        sha256: String,
        names: Vec<DomainName>,
        attributes: Attributes,
    },
    /// The tool reports a finding at the location.
    Hit(Box<ReportedFinding>),
}

impl Location {
    /// Parses a name, an address, `host:port` or a URL. A wildcard is read as its parent domain.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let build = |host, port, url| {
            Some(Self {
                host,
                addresses: Vec::new(),
                port,
                url,
            })
        };
        let host = |text: &str| match text.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Some(Host::from(address)),
            Err(_) => Some(
                names::from_certificate(text)
                    .filter(|(name, _)| name.parent().is_some() && name.is_hostname())?
                    .0
                    .into(),
            ),
        };
        if text.contains("://") {
            let url = Url::parse(text).ok()?;
            let site = Site::of(&url)?;
            return build(site.host, Some(site.port), Some(url));
        }
        if let Some(host) = host(text) {
            return build(host, None, None);
        }
        let (name, port) = text.trim_end_matches("/tcp").rsplit_once(':')?;
        build(
            host(name)?,
            Some(port.parse().ok().filter(|port| *port != 0)?),
            None,
        )
    }

    /// Adds the texts that parse as IP addresses. Only a host that is a name takes addresses.
    #[must_use]
    pub fn with_addresses(mut self, texts: impl IntoIterator<Item = String>) -> Self {
        let addresses = texts
            .into_iter()
            .filter_map(|text| text.trim().parse::<IpAddr>().ok());
        for address in addresses
            .map(|address| address.to_canonical())
            .take(MAX_ADDRESSES)
        {
            if self.host.name().is_some() && !self.addresses.contains(&address) {
                self.addresses.push(address);
            }
        }
        self
    }

    /// Sets the port. Returns `None` unless `text` is a number from 1 to 65535.
    pub fn with_port(self, text: &str) -> Option<Self> {
        Some(Self {
            port: Some(text.trim().parse().ok().filter(|port| *port != 0)?),
            ..self
        })
    }

    /// Returns the address if there is exactly one, so that the port is known to be on it.
    pub fn address(&self) -> Option<IpAddr> {
        match (&self.host, self.addresses.as_slice()) {
            (Host::Address(address), _) | (_, [address]) => Some(*address),
            _ => None,
        }
    }

    /// Returns an item that says only that this location exists.
    pub fn into_item(self) -> ReportedItem {
        ReportedItem::At(self, Claim::Exists(Attributes::new()))
    }

    /// Returns an item that describes this location with `fields`, a JSON object. Null and empty
    /// fields are left out.
    pub fn into_item_with(self, fields: serde_json::Value) -> ReportedItem {
        ReportedItem::At(self, Claim::Exists(attributes(fields)))
    }
}

pub(super) fn attributes(fields: serde_json::Value) -> Attributes {
    let serde_json::Value::Object(mut fields) = fields else {
        return Attributes::new();
    };
    fields.retain(|_, value| {
        !value.is_null() && *value != "" && value.as_array().is_none_or(|items| !items.is_empty())
    });
    fields
}

const MAX_ADDRESSES: usize = 64;
