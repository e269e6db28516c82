//! What another tool says, in one form whichever tool it was. None of it has been held against a scope.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use super::Hit;
use crate::inspect::names;
use crate::model::{Attributes, DomainName, Host, Site};

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is of the large kind")]
pub enum Item {
    At(Place, Fact),
    System { number: u32, holder: Option<String>, ranges: Vec<IpNet> },
}

#[derive(Clone, Debug)]
pub struct Place {
    pub host: Host,
    /// Where the tool found a name.
    pub addresses: Vec<IpAddr>,
    /// An open TCP port.
    pub port: Option<u16>,
    pub url: Option<Url>,
}

#[derive(Clone, Debug)]
pub enum Fact {
    /// With attributes for the narrowest part of its place.
    Exists(Attributes),
    /// By a CNAME, MX, NS or PTR record.
    PointsTo(Vec<DomainName>),
    Certificate {
        sha256: String,
        names: Vec<DomainName>,
        attributes: Attributes,
    },
    Hit(Box<Hit>),
}

impl Place {
    /// Reads a name, an address, `host:port` or a URL. A wildcard stands for its parent.
    pub fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        let of = |host, port, url| Some(Self { host, addresses: Vec::new(), port, url });
        let host = |text: &str| match text.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Some(Host::from(address)),
            Err(_) => {
                Some(names::listed(text).filter(|(name, _)| name.parent().is_some() && name.is_hostname())?.0.into())
            }
        };
        if text.contains("://") {
            let url = Url::parse(text).ok()?;
            let site = Site::of(&url)?;
            return of(site.host, Some(site.port), Some(url));
        }
        if let Some(host) = host(text) {
            return of(host, None, None);
        }
        let (name, port) = text.trim_end_matches("/tcp").rsplit_once(':')?;
        of(host(name)?, Some(port.parse().ok().filter(|port| *port != 0)?), None)
    }

    /// Adds those of the texts that are addresses.
    #[must_use]
    pub fn at(mut self, texts: impl IntoIterator<Item = String>) -> Self {
        let addresses = texts.into_iter().filter_map(|text| text.trim().parse::<IpAddr>().ok());
        for address in addresses.map(|address| address.to_canonical()).take(MAX_ADDRESSES) {
            self.addresses
                .extend((self.host.name().is_some() && !self.addresses.contains(&address)).then_some(address));
        }
        self
    }

    pub fn on_port(self, text: &str) -> Option<Self> {
        Some(Self { port: Some(text.trim().parse().ok().filter(|port| *port != 0)?), ..self })
    }

    /// The one address that a port is known to be on.
    pub fn address(&self) -> Option<IpAddr> {
        match (&self.host, self.addresses.as_slice()) {
            (Host::Address(address), _) | (_, [address]) => Some(*address),
            _ => None,
        }
    }

    pub fn exists(self) -> Item {
        Item::At(self, Fact::Exists(Attributes::new()))
    }

    /// `fields` is an object. What is null or empty in it is left out.
    pub fn with(self, fields: serde_json::Value) -> Item {
        Item::At(self, Fact::Exists(attributes(fields)))
    }
}

pub(super) fn attributes(fields: serde_json::Value) -> Attributes {
    let serde_json::Value::Object(mut fields) = fields else { return Attributes::new() };
    fields
        .retain(|_, value| !value.is_null() && *value != "" && value.as_array().is_none_or(|items| !items.is_empty()));
    fields
}

const MAX_ADDRESSES: usize = 64;
