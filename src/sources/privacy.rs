//! What may be said to an outside service.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::DomainName;
use crate::scope::AddressClass;
use crate::settings::Config;

/// What a question is about.
#[derive(Clone, Debug)]
pub enum Subject {
    Name(DomainName),
    Address(IpAddr),
    System(u32),
    /// The name of an organisation or of a directory.
    Words(String),
}

impl Subject {
    pub fn may_be_disclosed(&self, config: &Config) -> bool {
        match self {
            Self::Name(name) => !name
                .lineage()
                .any(|it| PRIVATE_SUFFIXES.contains(&it.as_str()) || config.private_suffixes.contains(&it)),
            // A private network stays private here, even if the operator has it scanned like a public one.
            Self::Address(address) => {
                let private = match address.to_canonical() {
                    IpAddr::V4(v4) => v4.is_private() || v4.is_loopback() || v4.to_bits() >> 22 == SHARED_NET >> 22,
                    IpAddr::V6(v6) => v6.segments()[0] >> 13 != 1,
                };
                !private && AddressClass::of(*address, &config.routable_nets) == AddressClass::Public
            }
            Self::System(number) => !matches!(number, 64_512..=65_535 | 4_200_000_000..),
            Self::Words(_) => true,
        }
    }

    /// The /24 or /48 of an address, for which one answer of a registry stands. Otherwise the subject itself.
    pub(super) fn block(&self) -> String {
        let Self::Address(address) = self else { return self.to_string() };
        let net = IpNet::new(*address, if address.is_ipv4() { 24 } else { 48 });
        net.map_or_else(|_| self.to_string(), |net| net.trunc().to_string())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::System(number) => write!(f, "AS{number}"),
            Self::Words(words) => words.fmt(f),
        }
    }
}

const PRIVATE_SUFFIXES: [&str; 7] = ["internal", "local", "localhost", "lan", "corp", "home", "home.arpa"];
/// 100.64.0.0/10, behind carrier-grade NAT.
const SHARED_NET: u32 = 0x6440_0000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_names_stay_private() {
        let config = Config { private_suffixes: vec!["intra.acme.test".parse().unwrap()], ..Config::default() };
        let told = |name: &str| Subject::Name(name.parse().unwrap()).may_be_disclosed(&config);
        for name in
            ["a.internal", "A.Local.", "b.a.lan", "a.corp", "a.home.arpa", "intra.acme.test", "a.intra.acme.test"]
        {
            assert!(!told(name), "{name}");
        }
        assert!(["acme.test", "corp.acme.test", "xintra.acme.test"].into_iter().all(told));
    }

    #[test]
    fn private_addresses_stay_private_whatever_is_routable() {
        let config =
            Config { routable_nets: vec!["0.0.0.0/0".parse().unwrap(), "::/0".parse().unwrap()], ..Config::default() };
        let told = |address: &str, config| Subject::Address(address.parse().unwrap()).may_be_disclosed(config);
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
            assert!(!told(address, &config), "{address}");
        }
        let plain = Config::default();
        assert!(told("192.0.2.1", &config) && !told("192.0.2.1", &plain));
        assert!(!Subject::System(64_512).may_be_disclosed(&plain) && Subject::System(64_500).may_be_disclosed(&plain));
    }
}
