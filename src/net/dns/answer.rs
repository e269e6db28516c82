//! The results of DNS lookups, read from a resolver's response.

use std::net::{IpAddr, SocketAddr};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};

use crate::model::DomainName;
use crate::net::Target;
use crate::scope::Route;

/// The result of looking up one record type for one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DnsAnswer {
    /// The outcome for the name at the end of the CNAME chain.
    pub outcome: DnsOutcome,
    /// The CNAME targets, in order.
    pub aliases: Vec<DomainName>,
    pub records: Vec<Record>,
    /// The resolver that gave the answer.
    pub resolver: Option<SocketAddr>,
}

/// Whether a lookup found records and, if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DnsOutcome {
    /// The name has records of this type.
    Records,
    /// The name exists, but has no records of this type (NODATA).
    NoData,
    /// The name does not exist (NXDOMAIN).
    NoName,
    /// The lookup failed with SERVFAIL, a refusal or a timeout. This proves nothing about the name.
    #[default]
    Unknown,
}

/// The data of one DNS record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Record {
    Address(IpAddr),
    /// The host of an NS, PTR, MX, SRV or CNAME record.
    Host(DomainName),
    /// The strings of a TXT record, joined.
    Text(String),
    Other,
}

/// The A and AAAA answers for one name.
#[derive(Clone, Debug)]
pub struct Resolution {
    pub(super) name: DomainName,
    pub(super) a: DnsAnswer,
    pub(super) aaaa: DnsAnswer,
}

impl DnsAnswer {
    /// Reads the answer from `message`, ignoring records that are not on the CNAME chain from
    /// `name`.
    pub(super) fn read(name: &DomainName, kind: RecordType, message: &Message) -> Self {
        let owned_by = |owner: &DomainName, kind: RecordType| {
            let owner = owner.clone();
            message.answers.iter().filter(move |record| {
                record.record_type() == kind && domain(&record.name).as_ref() == Some(&owner)
            })
        };
        let mut aliases: Vec<DomainName> = Vec::new();
        while kind != RecordType::CNAME
            && let Some(alias) = owned_by(aliases.last().unwrap_or(name), RecordType::CNAME).next()
        {
            match Record::read(&alias.data) {
                Record::Host(target) if aliases.len() < MAX_CHAIN => aliases.push(target),
                // A chain that cannot be followed cannot be checked against the scope.
                _ => return Self::default(),
            }
        }
        let mut records: Vec<Record> = owned_by(aliases.last().unwrap_or(name), kind)
            .map(|record| Record::read(&record.data))
            .collect();
        records.sort();
        let referral = !message.metadata.recursion_available && !message.metadata.authoritative;
        let outcome = match message.metadata.response_code {
            ResponseCode::NoError if !records.is_empty() => DnsOutcome::Records,
            ResponseCode::NoError if !referral => DnsOutcome::NoData,
            ResponseCode::NXDomain => DnsOutcome::NoName,
            _ => DnsOutcome::Unknown,
        };
        if outcome != DnsOutcome::Records {
            records.clear();
        }
        Self {
            outcome,
            aliases,
            records,
            resolver: None,
        }
    }

    /// Returns whether the lookup gave a definite result, positive or negative.
    pub fn is_known(&self) -> bool {
        self.outcome != DnsOutcome::Unknown
    }

    /// Returns whether the name has a record or a CNAME.
    pub fn is_positive(&self) -> bool {
        self.outcome == DnsOutcome::Records || !self.aliases.is_empty()
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.records.iter().filter_map(|record| {
            if let Record::Address(address) = record {
                Some(*address)
            } else {
                None
            }
        })
    }

    pub fn hosts(&self) -> impl Iterator<Item = &DomainName> {
        self.records.iter().filter_map(|record| {
            if let Record::Host(host) = record {
                Some(host)
            } else {
                None
            }
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.records.iter().filter_map(|record| {
            if let Record::Text(text) = record {
                Some(text.as_str())
            } else {
                None
            }
        })
    }
}

impl Record {
    pub(super) fn read(data: &RData) -> Self {
        let host = |name: &Name| domain(name).map_or(Self::Other, Self::Host);
        match data {
            RData::A(a) => Self::Address(a.0.into()),
            RData::AAAA(aaaa) => Self::Address(IpAddr::V6(aaaa.0).to_canonical()),
            RData::CNAME(name) => host(name),
            RData::NS(name) => host(name),
            RData::PTR(name) => host(name),
            RData::MX(mx) => host(&mx.exchange),
            RData::SRV(srv) => host(&srv.target),
            RData::TXT(txt) => {
                Self::Text(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned())
            }
            _ => Self::Other,
        }
    }
}

impl Resolution {
    pub fn a(&self) -> &DnsAnswer {
        &self.a
    }

    pub fn aaaa(&self) -> &DnsAnswer {
        &self.aaaa
    }

    /// Returns the CNAME targets, in order.
    pub fn aliases(&self) -> &[DomainName] {
        if self.a.aliases.is_empty() {
            &self.aaaa.aliases
        } else {
            &self.a.aliases
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.a.addresses().chain(self.aaaa.addresses())
    }

    pub fn is_positive(&self) -> bool {
        self.a.is_positive() || self.aaaa.is_positive()
    }

    /// Returns whether both lookups gave a definite result.
    pub fn is_known(&self) -> bool {
        self.a.is_known() && self.aaaa.is_known()
    }

    /// Returns whether the name is a dangling CNAME: an alias of a name that does not exist.
    pub fn dangles(&self) -> bool {
        self.a.outcome == DnsOutcome::NoName && !self.a.aliases.is_empty()
    }

    /// Returns a target for each address, with the CNAME chain that led to it. IPv4 comes first.
    pub fn targets(&self) -> Vec<Target> {
        let routes = [&self.a, &self.aaaa].into_iter().flat_map(|answer| {
            answer.addresses().map(|address| Route {
                address,
                name: Some(self.name.clone()),
                aliases: answer.aliases.clone(),
            })
        });
        routes.map(Target::through).collect()
    }
}

pub(super) fn domain(name: &Name) -> Option<DomainName> {
    DomainName::from_ascii(name.to_ascii())
}

const MAX_CHAIN: usize = 16;

#[cfg(test)]
mod tests {
    use hickory_proto::op::OpCode;
    use hickory_proto::rr::rdata::{A, CNAME};
    use proptest::prelude::*;

    use super::*;

    fn read(code: ResponseCode, records: &[(&str, &str)]) -> DnsAnswer {
        let mut message = Message::error_msg(1, OpCode::Query, code);
        message.metadata.recursion_available = true;
        for (owner, value) in records {
            let data = value.parse().map_or_else(
                |_| RData::CNAME(CNAME(value.parse().unwrap())),
                |v4| RData::A(A(v4)),
            );
            message.add_answer(hickory_proto::rr::Record::from_rdata(
                owner.parse().unwrap(),
                0,
                data,
            ));
        }
        DnsAnswer::read(&"a.test".parse().unwrap(), RecordType::A, &message)
    }

    #[test]
    fn records_off_the_chain_are_ignored() {
        let answer = read(
            ResponseCode::NoError,
            &[
                ("b.test.", "192.0.2.1"),
                ("A.test.", "b.test."),
                ("c.test.", "192.0.2.9"),
            ],
        );
        assert_eq!(answer.aliases, ["b.test".parse().unwrap()]);
        assert_eq!(
            answer.records,
            [Record::Address("192.0.2.1".parse().unwrap())]
        );
    }

    #[test]
    fn a_failure_and_a_loop_are_unknown() {
        assert_eq!(
            read(ResponseCode::ServFail, &[]).outcome,
            DnsOutcome::Unknown
        );
        assert_eq!(
            read(
                ResponseCode::NoError,
                &[("a.test.", "b.test."), ("b.test.", "a.test.")]
            )
            .outcome,
            DnsOutcome::Unknown
        );
        assert_eq!(read(ResponseCode::NoError, &[]).outcome, DnsOutcome::NoData);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_corrupt_response_has_records_only_if_its_outcome_says_so(at in 0usize..40, byte: u8) {
            let mut bytes = b"\0\x01\x81\x80\0\x01\0\x01\0\0\0\0\x01a\x04test\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\0\0\x04\xc0\0\x02\x01".to_vec();
            bytes[at] = byte;
            if let Ok(message) = Message::from_vec(&bytes) {
                let answer = DnsAnswer::read(&"a.test".parse().unwrap(), RecordType::A, &message);
                prop_assert_eq!(answer.records.is_empty(), answer.outcome != DnsOutcome::Records);
            }
        }
    }
}
