//! What a lookup showed.

use std::net::{IpAddr, SocketAddr};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};

use crate::model::DomainName;
use crate::net::Target;
use crate::scope::Route;

/// The answer to one name and one record type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Of the name at the end of the CNAME chain.
    pub outcome: Outcome,
    /// The CNAME targets, in order.
    pub aliases: Vec<DomainName>,
    pub records: Vec<Record>,
    /// The resolver that gave it.
    pub resolver: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    Records,
    /// The name exists, without records of this type.
    NoData,
    NoName,
    /// SERVFAIL, a refusal or silence. It is evidence of nothing.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Record {
    Address(IpAddr),
    /// The host of an NS, PTR, MX, SRV or CNAME record.
    Host(DomainName),
    /// The strings of a TXT record, joined.
    Text(String),
    Other,
}

/// A name's IPv4 and IPv6 answers.
#[derive(Clone, Debug)]
pub struct Resolution {
    pub(super) name: DomainName,
    pub(super) a: Answer,
    pub(super) aaaa: Answer,
}

impl Answer {
    /// Reads only the records that the chain from `name` leads to.
    pub(super) fn read(name: &DomainName, kind: RecordType, message: &Message) -> Self {
        let owned_by = |owner: &DomainName, kind: RecordType| {
            let owner = owner.clone();
            message
                .answers
                .iter()
                .filter(move |record| record.record_type() == kind && domain(&record.name).as_ref() == Some(&owner))
        };
        let mut aliases: Vec<DomainName> = Vec::new();
        while kind != RecordType::CNAME
            && let Some(alias) = owned_by(aliases.last().unwrap_or(name), RecordType::CNAME).next()
        {
            match Record::read(&alias.data) {
                Record::Host(target) if aliases.len() < MAX_CHAIN => aliases.push(target),
                // A chain that cannot be followed cannot be held against the scope.
                _ => return Self::default(),
            }
        }
        let mut records: Vec<Record> =
            owned_by(aliases.last().unwrap_or(name), kind).map(|record| Record::read(&record.data)).collect();
        records.sort();
        let referral = !message.metadata.recursion_available && !message.metadata.authoritative;
        let outcome = match message.metadata.response_code {
            ResponseCode::NoError if !records.is_empty() => Outcome::Records,
            ResponseCode::NoError if !referral => Outcome::NoData,
            ResponseCode::NXDomain => Outcome::NoName,
            _ => Outcome::Unknown,
        };
        records.retain(|_| outcome == Outcome::Records);
        Self { outcome, aliases, records, resolver: None }
    }

    pub fn is_known(&self) -> bool {
        self.outcome != Outcome::Unknown
    }

    /// Whether the name has a record or a CNAME to show.
    pub fn is_positive(&self) -> bool {
        self.outcome == Outcome::Records || !self.aliases.is_empty()
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.records
            .iter()
            .filter_map(|record| if let Record::Address(address) = record { Some(*address) } else { None })
    }

    pub fn hosts(&self) -> impl Iterator<Item = &DomainName> {
        self.records.iter().filter_map(|record| if let Record::Host(host) = record { Some(host) } else { None })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.records
            .iter()
            .filter_map(|record| if let Record::Text(text) = record { Some(text.as_str()) } else { None })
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
            RData::TXT(txt) => Self::Text(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned()),
            _ => Self::Other,
        }
    }
}

impl Resolution {
    pub fn a(&self) -> &Answer {
        &self.a
    }

    pub fn aaaa(&self) -> &Answer {
        &self.aaaa
    }

    pub fn aliases(&self) -> &[DomainName] {
        if self.a.aliases.is_empty() { &self.aaaa.aliases } else { &self.a.aliases }
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.a.addresses().chain(self.aaaa.addresses())
    }

    pub fn is_positive(&self) -> bool {
        self.a.is_positive() || self.aaaa.is_positive()
    }

    /// Whether both lookups gave an answer that is evidence.
    pub fn is_known(&self) -> bool {
        self.a.is_known() && self.aaaa.is_known()
    }

    /// Whether it is a CNAME to a name that does not exist.
    pub fn dangles(&self) -> bool {
        self.a.outcome == Outcome::NoName && !self.a.aliases.is_empty()
    }

    /// Each address, with the chain that led to it, IPv4 first.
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

    fn read(code: ResponseCode, records: &[(&str, &str)]) -> Answer {
        let mut message = Message::error_msg(1, OpCode::Query, code);
        message.metadata.recursion_available = true;
        for (owner, value) in records {
            let data = value.parse().map_or_else(|_| RData::CNAME(CNAME(value.parse().unwrap())), |v4| RData::A(A(v4)));
            message.add_answer(hickory_proto::rr::Record::from_rdata(owner.parse().unwrap(), 0, data));
        }
        Answer::read(&"a.test".parse().unwrap(), RecordType::A, &message)
    }

    #[test]
    fn records_off_the_chain_are_ignored() {
        let answer =
            read(ResponseCode::NoError, &[("b.test.", "192.0.2.1"), ("A.test.", "b.test."), ("c.test.", "192.0.2.9")]);
        assert_eq!(answer.aliases, ["b.test".parse().unwrap()]);
        assert_eq!(answer.records, [Record::Address("192.0.2.1".parse().unwrap())]);
    }

    #[test]
    fn a_failure_and_a_loop_are_unknown() {
        assert_eq!(read(ResponseCode::ServFail, &[]).outcome, Outcome::Unknown);
        assert_eq!(
            read(ResponseCode::NoError, &[("a.test.", "b.test."), ("b.test.", "a.test.")]).outcome,
            Outcome::Unknown
        );
        assert_eq!(read(ResponseCode::NoError, &[]).outcome, Outcome::NoData);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_reply_gives_records_only_with_that_outcome(at in 0usize..40, byte: u8) {
            let mut bytes = b"\0\x01\x81\x80\0\x01\0\x01\0\0\0\0\x01a\x04test\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\0\0\x04\xc0\0\x02\x01".to_vec();
            bytes[at] = byte;
            if let Ok(message) = Message::from_vec(&bytes) {
                let answer = Answer::read(&"a.test".parse().unwrap(), RecordType::A, &message);
                prop_assert_eq!(answer.records.is_empty(), answer.outcome != Outcome::Records);
            }
        }
    }
}
