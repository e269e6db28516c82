//! Parses and validates one entry of a scope or of its exclusions.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use url::Url;

use super::address::aliases;
use super::{AddressClass, AddressRange, NamePattern, guardrail};
use crate::model::text::{clean, quoted};
use crate::model::{DomainName, Host, PortRange, Site};

/// One entry of a scope, or one exclusion.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Entry {
    /// A name or an address: `acme.com` or `192.0.2.1`.
    Host(Host),
    /// A name pattern: `*.acme.com` or `api-*.acme.com`.
    Wildcard(NamePattern),
    /// A site and a path prefix, which begins with a slash: `https://acme.com/shop`.
    Url {
        site: Site,
        prefix: String,
    },
    Cidr(IpNet),
    Range(AddressRange),
    Asn(u32),
    Org(String),
    /// Ports of one host (`acme.com:8443`) or, as an exclusion only, of every host
    /// (`port:8000-8100`).
    Ports {
        host: Option<Host>,
        ports: PortRange,
    },
    /// A path prefix on every host, as an exclusion only: `/admin`.
    Path(String),
}

/// Why an entry cannot be parsed, or may not be part of a scope.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum EntryError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error(
        "`{0}` is a government, military, education or intergovernmental name, which Vedette never scans"
    )]
    Guardrail(DomainName),
}

impl Entry {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Host(Host::Name(_)) => "domain",
            Self::Host(Host::Address(_)) => "ip",
            Self::Wildcard(_) => "wildcard",
            Self::Url { .. } => "url",
            Self::Cidr(_) => "cidr",
            Self::Range(_) => "ip_range",
            Self::Asn(_) => "asn",
            Self::Org(_) => "org_name",
            Self::Ports { .. } => "port",
            Self::Path(_) => "path",
        }
    }

    /// Returns the host, if the entry names exactly one.
    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Host(host)
            | Self::Ports {
                host: Some(host), ..
            } => Some(host),
            Self::Url { site, .. } => Some(&site.host),
            _ => None,
        }
    }

    /// Returns the entry's domain name: its host, or the base of its wildcard.
    pub fn root(&self) -> Option<&DomainName> {
        match self {
            Self::Wildcard(pattern) => Some(pattern.base()),
            other => other.host()?.name(),
        }
    }

    /// Works like [`Self::root`], but also returns a host that is an address.
    pub fn anchor(&self) -> Option<Host> {
        self.host()
            .cloned()
            .or_else(|| Some(self.root()?.clone().into()))
    }

    /// Returns the addresses that a run scans for this entry.
    pub fn scanned_addresses(&self) -> Option<AddressRange> {
        match (self, self.host()) {
            (Self::Cidr(net), _) => Some(AddressRange::hosts_of(*net)),
            (Self::Range(range), _) => Some(*range),
            (_, Some(Host::Address(address))) => AddressRange::new(*address, *address),
            _ => None,
        }
    }

    /// Checks that the entry may be part of a scope. Any entry that parses may be an exclusion.
    pub fn check_includable(&self) -> Result<(), EntryError> {
        if let Some(root) = self.root() {
            if guardrail::protects(root) {
                return Err(EntryError::Guardrail(root.clone()));
            }
            if matches!(self, Self::Wildcard(_)) && root.registrable().is_none() {
                return Err(EntryError::Forbidden(format!(
                    "`{self}` is a wildcard on a public suffix, which would cover everyone registered there; \
                                     name your own domain, as in `*.acme.{root}`"
                )));
            }
        }
        if matches!(self, Self::Ports { host: None, .. } | Self::Path(_)) {
            return Err(EntryError::Invalid(format!(
                "`{self}` names no host, so it can only be an exclusion"
            )));
        }
        if matches!(self, Self::Url { prefix, .. } if prefix.contains('*')) {
            return Err(EntryError::Invalid(format!(
                "`{self}` has a `*` inside its path; give the prefix before it"
            )));
        }
        let Some(addresses) = self.scanned_addresses() else {
            return Ok(());
        };
        if addresses.size() > MAX_ADDRESSES {
            return Err(EntryError::Invalid(format!(
                "`{self}` is larger than a /16 (IPv6: a /112); split it"
            )));
        }
        if addresses
            .ends()
            .iter()
            .all(|end| AddressClass::of(*end, &[]) == AddressClass::Forbidden)
        {
            return Err(EntryError::Forbidden(format!(
                "`{self}` is link-local, multicast, unspecified or a cloud's metadata service, \
                             which Vedette never contacts"
            )));
        }
        Ok(())
    }

    /// Returns whether the entry, as part of a scope, covers every port of `host`.
    pub(super) fn includes(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Host(own), _) => own == host,
            (Self::Wildcard(pattern), Host::Name(name)) => pattern.matches(name),
            (Self::Cidr(net), Host::Address(address)) => net.contains(address),
            (Self::Range(range), Host::Address(address)) => range.contains(*address),
            _ => false,
        }
    }

    /// Returns whether the entry, as an exclusion, covers all of `host`.
    pub(super) fn excludes(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Host(own), _) => covers(own, host),
            (Self::Wildcard(_), Host::Name(name)) => {
                name.lineage().any(|name| self.includes(&name.into()))
            }
            (_, Host::Address(address)) => {
                aliases(*address).any(|alias| self.includes(&alias.into()))
            }
            _ => false,
        }
    }

    fn parse_url(text: &str) -> Result<Self, String> {
        let (_, rest) = text.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if authority.contains('*') {
            return match NamePattern::parse(authority).filter(|_| matches!(path, "" | "*")) {
                Some(pattern) => Ok(Self::Wildcard(pattern)),
                None => {
                    Err("has a wildcard host with a port or a path; give the wildcard alone".into())
                }
            };
        }
        let url = Url::parse(text).map_err(|error| format!("is not a valid URL ({error})"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("holds a user name or password; give the URL without it".into());
        }
        let site = Site::of(&url).ok_or("is not an http or https URL with a valid host")?;
        Ok(Self::Url {
            site,
            prefix: url.path().trim_end_matches('*').to_owned(),
        })
    }

    fn parse_cidr(address: IpAddr, length: &str, written_as_v6: bool) -> Result<Self, String> {
        // The prefix length of an IPv4-mapped IPv6 network includes 96 leading bits.
        let mapped = if written_as_v6 && address.is_ipv4() {
            96
        } else {
            0
        };
        let length = length
            .parse::<u8>()
            .ok()
            .and_then(|length| length.checked_sub(mapped));
        let net = length.and_then(|length| IpNet::new(address, length).ok());
        Ok(Self::Cidr(
            net.ok_or("has an impossible prefix length")?.trunc(),
        ))
    }

    /// Parses an entry. An error is the rest of a sentence that starts with the quoted entry.
    fn parse(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        if lower.starts_with("org:") {
            let name = clean(text.get(4..).unwrap_or_default(), 120);
            return if name.is_empty() {
                Err("names no organisation".into())
            } else {
                Ok(Self::Org(name))
            };
        }
        if text.contains(char::is_whitespace) {
            return Err("has a space in it; give one entry at a time".into());
        }
        if let Some(number) = lower
            .strip_prefix("as")
            .and_then(|digits| digits.parse().ok())
        {
            return Ok(Self::Asn(number));
        }
        if let Some(ports) = lower
            .strip_prefix("port:")
            .or_else(|| lower.strip_prefix(':').filter(|rest| !rest.contains(':')))
        {
            return Ok(Self::Ports {
                host: None,
                ports: ports.parse().map_err(|_| BAD_PORT)?,
            });
        }
        if text.contains("://") {
            return Self::parse_url(text);
        }
        if text.starts_with('/') {
            let url = Url::parse(&format!("http://host.invalid{text}"))
                .map_err(|_| "is not a valid path")?;
            return Ok(Self::Path(url.path().trim_end_matches('*').to_owned()));
        }
        match text.split_once('/') {
            Some((host, "" | "*")) => return Self::parse(host),
            Some((host, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => {
                if let Some(address) = parse_address(host)? {
                    return Self::parse_cidr(address, rest, host.contains(':'));
                }
                return Self::parse_url(&format!("https://{text}"));
            }
            Some(_) => return Self::parse_url(&format!("https://{text}")),
            None => {}
        }
        if text.contains('*') {
            return NamePattern::parse(text)
                .map(Self::Wildcard)
                .ok_or_else(|| "is not a wildcard such as `*.acme.com`".into());
        }
        if let Some((first, last)) = text.split_once('-')
            && let Ok(first) = first.parse::<IpAddr>()
            && (last.parse::<IpAddr>().is_ok() || last.bytes().all(|byte| byte.is_ascii_digit()))
        {
            // In the short form, `192.0.2.5-9`, the end gives only the last octet.
            let short = || {
                format!("{}.{last}", first.to_string().rsplit_once('.')?.0)
                    .parse()
                    .ok()
            };
            let range = last
                .parse()
                .ok()
                .or_else(short)
                .and_then(|last| AddressRange::new(first, last));
            return range
                .map(Self::Range)
                .ok_or_else(|| "is not an ascending range of addresses of one family".into());
        }
        if let Some(host) = parse_host(text)? {
            return Ok(Self::Host(host));
        }
        match text
            .rsplit_once(':')
            .map(|(host, ports)| (parse_host(host), ports))
        {
            Some((Ok(Some(host)), ports)) => Ok(Self::Ports {
                host: Some(host),
                ports: ports.parse().map_err(|_| BAD_PORT)?,
            }),
            _ => Err(
                "is not a name, wildcard, URL, address, CIDR, range, AS number or `org:Name`"
                    .into(),
            ),
        }
    }
}

/// Returns whether an exclusion that names `own` covers `host`. A name covers all its subdomains.
pub(super) fn covers(own: &Host, host: &Host) -> bool {
    match (own, host) {
        (Host::Name(own), Host::Name(name)) => name.is_within(own),
        (Host::Address(own), Host::Address(address)) => {
            aliases(*address).any(|alias| alias == *own)
        }
        _ => false,
    }
}

/// Parses a host. Forms such as `010.0.0.1` and `10.1` are errors, because programs disagree on
/// what they mean.
fn parse_host(text: &str) -> Result<Option<Host>, String> {
    match text.parse() {
        Ok(Host::Address(address))
            if !text.contains(':') && text.trim_end_matches('.') != address.to_string() =>
        {
            Err("is an ambiguous address; write four decimal numbers without leading zeros".into())
        }
        other => Ok(other.ok()),
    }
}

fn parse_address(text: &str) -> Result<Option<IpAddr>, String> {
    Ok(match parse_host(text)? {
        Some(Host::Address(address)) => Some(address),
        _ => None,
    })
}

impl FromStr for Entry {
    type Err = EntryError;

    fn from_str(text: &str) -> Result<Self, EntryError> {
        if text.len() > MAX_BYTES {
            return Err(EntryError::Invalid(format!(
                "{} is longer than {MAX_BYTES} bytes",
                quoted(text)
            )));
        }
        // An entry with `@` may contain a password, so the error does not repeat it.
        let shown = if text.contains('@') {
            "an entry with `@`".to_owned()
        } else {
            quoted(text)
        };
        Self::parse(text.trim()).map_err(|reason| EntryError::Invalid(format!("{shown} {reason}")))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => host.fmt(f),
            Self::Wildcard(pattern) => pattern.fmt(f),
            Self::Url { site, prefix } if prefix == "/" => site.fmt(f),
            Self::Url { site, prefix } => write!(f, "{site}{prefix}"),
            Self::Cidr(net) => net.fmt(f),
            Self::Range(range) => range.fmt(f),
            Self::Asn(number) => write!(f, "AS{number}"),
            Self::Org(name) => write!(f, "org:{name}"),
            Self::Ports {
                host: Some(host),
                ports,
            } => write!(f, "{}:{ports}", host.in_url()),
            Self::Ports { host: None, ports } => write!(f, "port:{ports}"),
            Self::Path(prefix) => f.write_str(prefix),
        }
    }
}

crate::model::stored_as_text!(Entry);

const BAD_PORT: &str = "has a port that is not from 1 to 65535, or a descending range";
const MAX_ADDRESSES: u128 = 65_536;
const MAX_BYTES: usize = 2048;
