//! Decides which names and addresses may be sent to a provider.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::DomainName;
use crate::scope::AddressClass;
use crate::settings::Config;

/// What a provider is queried about.
#[derive(Clone, Debug)]
pub enum QuerySubject {
    Name(DomainName),
    Address(IpAddr),
    /// An autonomous system, by its number.
    System(u32),
    /// Free text: the name of an organisation, or of an RDAP bootstrap file.
    Words(String),
}

impl QuerySubject {
    /// Returns false for a private name, address or AS number, which must not leave the machine.
    pub fn may_be_disclosed(&self, config: &Config) -> bool {
        match self {
            Self::Name(name) => !name.lineage().any(|suffix| {
                PRIVATE_SUFFIXES.contains(&suffix.as_str())
                    || config.private_suffixes.contains(&suffix)
            }),
            // A private address is never disclosed, even if the operator lists it in
            // `routable_nets`.
            Self::Address(address) => {
                let private = match address.to_canonical() {
                    IpAddr::V4(v4) => {
                        v4.is_private()
                            || v4.is_loopback()
                            || v4.to_bits() >> 22 == SHARED_NET >> 22
                    }
                    IpAddr::V6(v6) => v6.segments()[0] >> 13 != 1,
                };
                !private
                    && AddressClass::of(*address, &config.routable_nets) == AddressClass::Public
            }
            Self::System(number) => !matches!(number, 64_512..=65_535 | 4_200_000_000..),
            Self::Words(_) => true,
        }
    }

    /// Returns the /24 or /48 of an address, since one registry result covers the whole block. Any
    /// other subject is returned as it is.
    pub(super) fn block(&self) -> String {
        let Self::Address(address) = self else {
            return self.to_string();
        };
        let net = IpNet::new(*address, if address.is_ipv4() { 24 } else { 48 });
        net.map_or_else(|_| self.to_string(), |net| net.trunc().to_string())
    }
}

impl fmt::Display for QuerySubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::System(number) => write!(f, "AS{number}"),
            Self::Words(words) => words.fmt(f),
        }
    }
}

const PRIVATE_SUFFIXES: [&str; 7] = [
    "internal",
    "local",
    "localhost",
    "lan",
    "corp",
    "home",
    "home.arpa",
];
/// 100.64.0.0/10, the shared address space of carrier-grade NAT.
const SHARED_NET: u32 = 0x6440_0000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_names_stay_private() {
        let config = Config {
            private_suffixes: vec!["intra.acme.test".parse().unwrap()],
            ..Config::default()
        };
        let is_disclosed =
            |name: &str| QuerySubject::Name(name.parse().unwrap()).may_be_disclosed(&config);
        for name in [
            "a.internal",
            "A.Local.",
            "b.a.lan",
            "a.corp",
            "a.home.arpa",
            "intra.acme.test",
            "a.intra.acme.test",
        ] {
            assert!(!is_disclosed(name), "{name}");
        }
        assert!(
            ["acme.test", "corp.acme.test", "xintra.acme.test"]
                .into_iter()
                .all(is_disclosed)
        );
    }

    #[test]
    fn private_addresses_stay_private_whatever_is_routable() {
        let config = Config {
            routable_nets: vec!["0.0.0.0/0".parse().unwrap(), "::/0".parse().unwrap()],
            ..Config::default()
        };
        let is_disclosed = |address: &str, config| {
            QuerySubject::Address(address.parse().unwrap()).may_be_disclosed(config)
        };
        for address in [
            "10.1.2.3",
            "172.16.0.1",
            "192.168.0.1",
            "127.0.0.1",
            "100.127.0.1",
            "169.254.0.9",
            "::ffff:10.0.0.1",
            "fd00::1",
            "::1",
        ] {
            assert!(!is_disclosed(address, &config), "{address}");
        }
        let plain = Config::default();
        assert!(is_disclosed("192.0.2.1", &config) && !is_disclosed("192.0.2.1", &plain));
        assert!(
            !QuerySubject::System(64_512).may_be_disclosed(&plain)
                && QuerySubject::System(64_500).may_be_disclosed(&plain)
        );
    }
}
