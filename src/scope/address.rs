//! Classifies IP addresses as forbidden, internal or public, and represents address ranges.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};

use crate::model::text::data_lines;

/// The class of an address, which decides whether it may be contacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressClass {
    /// Link-local, multicast, unspecified, broadcast, or a cloud's metadata service.
    Forbidden,
    /// Private, loopback or reserved.
    Internal,
    Public,
}

/// An inclusive range of addresses of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AddressRange {
    first: IpAddr,
    last: IpAddr,
}

/// The edge networks of CDNs, each with its provider.
#[derive(Clone, Debug)]
pub struct CdnRanges {
    providers: BTreeMap<IpNet, String>,
    /// The prefix lengths in use, each with whether it is IPv4. The gate checks every packet, so
    /// only these lengths are looked up.
    lengths: BTreeSet<(bool, u8)>,
}

impl AddressClass {
    /// Classifies `address`. `routable` lists networks that the operator has declared public, which
    /// overrides `Internal` but never `Forbidden`.
    pub fn of(address: IpAddr, routable: &[IpNet]) -> Self {
        static FORBIDDEN: LazyLock<Vec<IpNet>> = LazyLock::new(|| nets(FORBIDDEN_NETS));
        static INTERNAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| nets(INTERNAL_NETS));
        let inside =
            |nets: &[IpNet], address: &IpAddr| nets.iter().any(|net| net.contains(address));
        if aliases(address).any(|alias| inside(&FORBIDDEN, &alias)) {
            return Self::Forbidden;
        }
        let unassigned =
            |alias: &IpAddr| matches!(alias, IpAddr::V6(v6) if v6.segments()[0] >> 13 != 1);
        let internal = |alias: IpAddr| {
            (inside(&INTERNAL, &alias) || unassigned(&alias)) && !inside(routable, &alias)
        };
        if aliases(address).any(internal) {
            Self::Internal
        } else {
            Self::Public
        }
    }
}

/// Yields `address` and any IPv4 address embedded in it, to which its packets may be delivered.
pub(super) fn aliases(address: IpAddr) -> impl Iterator<Item = IpAddr> {
    let address = address.to_canonical();
    let join = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    let embedded = match address {
        IpAddr::V6(v6) if !v6.is_loopback() => match v6.segments() {
            // These are the IPv4-compatible, IPv4-translated and NAT64 forms.
            [0, 0, 0, 0, 0 | 0xffff, 0, high, low] | [0x64, 0xff9b, .., high, low] => {
                Some(join(high, low))
            }
            // These are 6to4 and Teredo.
            [0x2002, high, low, ..] => Some(join(high, low)),
            [0x2001, 0, .., high, low] => Some(join(!high, !low)),
            _ => None,
        },
        _ => None,
    };
    std::iter::once(address).chain(embedded.map(IpAddr::V4))
}

impl AddressRange {
    /// Returns `None` if the addresses differ in family, or if `first` is greater than `last`.
    pub fn new(first: IpAddr, last: IpAddr) -> Option<Self> {
        let (first, last) = (first.to_canonical(), last.to_canonical());
        (first.is_ipv4() == last.is_ipv4() && first <= last).then_some(Self { first, last })
    }

    /// Returns the host addresses of `net`. For IPv4 networks larger than a /31, that omits the
    /// network and broadcast addresses.
    pub fn hosts_of(net: IpNet) -> Self {
        let mut hosts = net.hosts();
        let first = hosts.next().unwrap_or(net.network());
        Self {
            first,
            last: hosts.next_back().unwrap_or(first),
        }
    }

    pub fn contains(self, address: IpAddr) -> bool {
        (self.first..=self.last).contains(&address)
    }

    /// Returns the number of addresses, saturating at `u128::MAX`.
    pub fn size(self) -> u128 {
        let number = |address: IpAddr| match address {
            IpAddr::V4(v4) => u128::from(v4.to_bits()),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        (number(self.last) - number(self.first)).saturating_add(1)
    }

    pub fn addresses(self) -> impl Iterator<Item = IpAddr> {
        let range: Option<IpAddrRange> = match (self.first, self.last) {
            (IpAddr::V4(first), IpAddr::V4(last)) => Some(Ipv4AddrRange::new(first, last).into()),
            (IpAddr::V6(first), IpAddr::V6(last)) => Some(Ipv6AddrRange::new(first, last).into()),
            _ => None,
        };
        range.into_iter().flatten()
    }

    pub(super) fn ends(self) -> [IpAddr; 2] {
        [self.first, self.last]
    }
}

impl From<IpNet> for AddressRange {
    fn from(net: IpNet) -> Self {
        Self {
            first: net.network(),
            last: net.broadcast(),
        }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl CdnRanges {
    /// Adds the ranges in `table`, whose lines have the form `CIDR provider`.
    pub fn extend(&mut self, table: &str) {
        let rows = data_lines(table).filter_map(|line| line.split_once(' '));
        for (net, provider) in
            rows.filter_map(|(net, provider)| Some((net.parse::<IpNet>().ok()?.trunc(), provider)))
        {
            self.lengths
                .insert((net.addr().is_ipv4(), net.prefix_len()));
            self.providers
                .entry(net)
                .or_insert_with(|| provider.trim().to_owned());
        }
    }

    /// Returns the name of the CDN that `address` belongs to.
    pub fn provider(&self, address: IpAddr) -> Option<&str> {
        aliases(address).find_map(|alias| {
            let mut lengths = self
                .lengths
                .iter()
                .filter(|(is_ipv4, _)| *is_ipv4 == alias.is_ipv4());
            lengths.find_map(|(_, length)| {
                self.providers
                    .get(&IpNet::new(alias, *length).ok()?.trunc())
                    .map(String::as_str)
            })
        })
    }
}

impl Default for CdnRanges {
    /// Returns the built-in ranges.
    fn default() -> Self {
        let mut ranges = Self {
            providers: BTreeMap::new(),
            lengths: BTreeSet::new(),
        };
        ranges.extend(include_str!("../../data/cdn.txt"));
        ranges
    }
}

fn nets(list: &str) -> Vec<IpNet> {
    list.split_whitespace()
        .filter_map(|net| net.parse().ok())
        .collect()
}

/// The networks that are never contacted. After the general ranges come the metadata services
/// outside link-local space: those of Alibaba, Azure and Oracle, and the IPv6 ones of AWS, Google,
/// Oracle, Akamai and Scaleway.
const FORBIDDEN_NETS: &str =
    "0.0.0.0/8 169.254.0.0/16 224.0.0.0/4 255.255.255.255/32 ::/128 fe80::/10 ff00::/8
    100.100.100.200/32 168.63.129.16/32 192.0.0.192/32
    fd00:ec2::/64 fd20:ce::254/128 fd00:c1::a9fe:a9fe/128 fd00:a9fe:a9fe::1/128 fd00:42::42/128";

/// The private and reserved networks. Any IPv6 address outside 2000::/3 is internal too.
const INTERNAL_NETS: &str =
    "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
    192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
    2001::/23 2001:db8::/32 3fff::/20";

#[cfg(test)]
mod tests {
    use super::*;

    fn class(text: &str) -> AddressClass {
        AddressClass::of(
            text.parse().unwrap(),
            &[
                "169.254.0.0/16".parse().unwrap(),
                "192.0.2.0/24".parse().unwrap(),
            ],
        )
    }

    #[test]
    fn every_built_in_network_parses() {
        for list in [FORBIDDEN_NETS, INTERNAL_NETS] {
            assert_eq!(nets(list).len(), list.split_whitespace().count());
        }
        assert_eq!(
            CdnRanges::default().providers.len(),
            data_lines(include_str!("../../data/cdn.txt")).count()
        );
    }

    #[test]
    fn metadata_is_forbidden_in_every_spelling_even_if_declared_routable() {
        let spellings = "169.254.169.254 ::ffff:169.254.169.254 ::169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::
            fd00:ec2::254 100.100.100.200 168.63.129.16 0.0.0.0 :: 224.0.0.1 ff02::1 fe80::1 255.255.255.255";
        for text in spellings.split_whitespace() {
            assert_eq!(class(text), AddressClass::Forbidden, "{text}");
        }
    }

    #[test]
    fn internal_and_public_are_told_apart() {
        for text in [
            "127.0.0.1",
            "::1",
            "10.1.2.3",
            "100.64.0.1",
            "fd12::1",
            "2002:a00:1::",
            "240.0.0.1",
        ] {
            assert_eq!(class(text), AddressClass::Internal, "{text}");
        }
        for text in ["93.184.215.14", "2606:2800::1", "192.0.2.9"] {
            assert_eq!(class(text), AddressClass::Public, "{text}");
        }
    }

    #[test]
    fn a_network_gives_its_usable_hosts() {
        let hosts = |net: &str| {
            AddressRange::hosts_of(net.parse().unwrap())
                .addresses()
                .count()
        };
        assert_eq!(
            [
                hosts("192.0.2.0/28"),
                hosts("192.0.2.0/31"),
                hosts("192.0.2.1/32")
            ],
            [14, 2, 1]
        );
    }
}
