//! Host names and addresses, each normalised to one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use parking_lot::RwLock;
use publicsuffix::Psl;

use super::text::quoted;

/// A DNS name in lower case and A-labels, without the final dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DomainName(String);

/// A name or an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Name(DomainName),
    /// An IPv4-mapped address is always stored as plain IPv4.
    Address(IpAddr),
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{} is not a valid {expected}", quoted(.text))]
pub struct NameError {
    text: String,
    expected: &'static str,
}

impl DomainName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn first_label(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }

    pub fn parent(&self) -> Option<Self> {
        self.0
            .split_once('.')
            .map(|(_, parent)| Self(parent.to_owned()))
    }

    /// Iterates over this name, its parent, and so on up to the top-level domain.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Returns the name with one or more labels prepended, if the result is valid.
    pub fn child(&self, labels: &str) -> Option<Self> {
        Self::from_ascii(format!("{labels}.{self}"))
    }

    /// Whether this name lies strictly below `other`.
    pub fn is_below(&self, other: &Self) -> bool {
        self.0
            .strip_suffix(&other.0)
            .is_some_and(|rest| rest.ends_with('.'))
    }

    /// Whether this name is `other` or lies below it.
    pub fn is_within(&self, other: &Self) -> bool {
        self == other || self.is_below(other)
    }

    /// Returns the registrable domain according to the Public Suffix List, or `None` for a public
    /// suffix itself.
    pub fn registrable(&self) -> Option<Self> {
        let domain = match &*SUFFIX_LIST.read() {
            Some(list) => list.domain(self.0.as_bytes()),
            None => super::public_suffix::domain(&self.0),
        };
        Some(Self(
            std::str::from_utf8(domain?.as_bytes()).ok()?.to_owned(),
        ))
    }

    /// Replaces the built-in Public Suffix List with a refreshed one, for the whole process.
    pub fn use_suffix_list(list: publicsuffix::List) {
        *SUFFIX_LIST.write() = Some(list);
    }

    /// Whether it can name a machine: `_dmarc.acme.com` and `-a.acme.com` cannot.
    pub fn is_hostname(&self) -> bool {
        self.0
            .split('.')
            .all(|label| !label.starts_with(['_', '-']) && !label.ends_with('-'))
    }

    /// Validates a name that is already in A-labels, as DNS returns them.
    pub fn from_ascii(mut name: String) -> Option<Self> {
        name.make_ascii_lowercase();
        if name.ends_with('.') {
            name.pop();
        }
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        let valid = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(allowed);
        // A last label that begins with a digit would let a name pass for an address, or the
        // reverse.
        let numeric = name
            .rsplit('.')
            .next()?
            .starts_with(|c: char| c.is_ascii_digit());
        (name.len() <= 253 && !numeric && name.split('.').all(valid)).then_some(Self(name))
    }
}

impl Host {
    pub fn name(&self) -> Option<&DomainName> {
        match self {
            Self::Name(name) => Some(name),
            Self::Address(_) => None,
        }
    }

    /// Returns the host as written in a URL, where an IPv6 address is in brackets.
    pub fn in_url(&self) -> String {
        match self {
            Self::Address(IpAddr::V6(address)) => format!("[{address}]"),
            other => other.to_string(),
        }
    }
}

impl FromStr for Host {
    type Err = NameError;

    /// Reads every spelling that a browser would: any case, Unicode, a final dot, `0x7f.1`,
    /// `[::ffff:7f00:1]`.
    fn from_str(text: &str) -> Result<Self, NameError> {
        let error = || NameError {
            text: text.to_owned(),
            expected: "host name or address",
        };
        let text = text.trim();
        if text.len() > 1024 {
            return Err(error());
        }
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(IpAddr::V6(address).into());
        }
        match url::Host::parse(text).map_err(|_| error())? {
            url::Host::Domain(name) => DomainName::from_ascii(name)
                .map(Self::Name)
                .ok_or_else(error),
            url::Host::Ipv4(address) => Ok(IpAddr::V4(address).into()),
            url::Host::Ipv6(address) => Ok(IpAddr::V6(address).into()),
        }
    }
}

impl FromStr for DomainName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match text.parse() {
            Ok(Host::Name(name)) => Ok(name),
            _ => Err(NameError {
                text: text.to_owned(),
                expected: "domain name",
            }),
        }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl From<DomainName> for Host {
    fn from(name: DomainName) -> Self {
        Self::Name(name)
    }
}

impl fmt::Display for DomainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

super::stored_as_text!(DomainName);
super::stored_as_text!(Host);

static SUFFIX_LIST: RwLock<Option<publicsuffix::List>> = RwLock::new(None);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spelt(text: &str) -> String {
        text.parse::<Host>().unwrap().to_string()
    }

    #[test]
    fn spellings_meet() {
        assert_eq!(spelt(" Acme.COM. "), "acme.com");
        assert_eq!(spelt("bücher.example"), "xn--bcher-kva.example");
        assert_eq!(spelt("ａｃｍｅ。com"), "acme.com");
        for loopback in [
            "0x7f.1",
            "2130706433",
            "0177.0.0.1",
            "::ffff:127.0.0.1",
            "[::FFFF:7f00:1]",
        ] {
            assert_eq!(spelt(loopback), "127.0.0.1");
        }
    }

    #[test]
    fn broken_names_are_refused() {
        for text in [
            "",
            "a..b",
            "a b.com",
            "a.com\nb.com",
            "*.a.com",
            "me@a.com",
            "1.2.3.4.5",
            "a.com..",
        ] {
            assert!(text.parse::<Host>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn the_suffix_list_decides_what_was_registered() {
        let registrable = |text: &str| {
            text.parse::<DomainName>()
                .unwrap()
                .registrable()
                .map(|name| name.0)
        };
        assert_eq!(
            registrable("shop.acme.co.uk").as_deref(),
            Some("acme.co.uk")
        );
        assert_eq!(registrable("co.uk"), None);
    }

    #[test]
    fn a_lookalike_is_not_below() {
        let name = |text: &str| text.parse::<DomainName>().unwrap();
        assert!(name("a.acme.com").is_below(&name("acme.com")));
        assert!(!name("notacme.com").is_within(&name("acme.com")));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_parses_reads_back_the_same(text in "[a-cA-Cü0-9x.:%_-]{0,14}|\\PC{0,12}") {
            if let Ok(host) = text.parse::<Host>() {
                prop_assert_eq!(host.to_string().parse(), Ok(host));
            }
        }
    }
}
