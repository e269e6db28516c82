//! Encodes DNS queries, and matches responses to them.

use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::RecordType;
use hickory_proto::serialize::binary::BinDecodable;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::model::DomainName;
use crate::net::NetError;

/// The largest UDP response that we accept, in bytes. This size avoids fragmentation on nearly
/// every network.
pub(super) const UDP_PAYLOAD: u16 = 1232;

const HEADER_LEN: usize = 12;

/// An encoded DNS query with one question.
pub(super) struct Question {
    pub(super) bytes: Vec<u8>,
    /// The offset at which the question section (name, type and class) ends.
    question_end: usize,
}

impl Question {
    pub(super) fn new(name: &DomainName, kind: RecordType) -> Option<Self> {
        Self::build(name, kind, kind != RecordType::AXFR)
    }

    /// Builds a query that the server must answer from its own data or cache.
    pub(super) fn without_recursion(name: &DomainName, kind: RecordType) -> Option<Self> {
        Self::build(name, kind, false)
    }

    /// Encodes the query (RFC 1035, 4.1, and RFC 6891, 6.1.2). The bytes are written by hand for
    /// speed, because a run sends hundreds of thousands.
    fn build(name: &DomainName, kind: RecordType, recursive: bool) -> Option<Self> {
        let (uses_edns, [high, low]) = (kind != RecordType::AXFR, rand::random());
        let mut bytes = Vec::with_capacity(name.as_str().len() + 32);
        // The header holds a random id, the flags, and the record count of each section.
        bytes.extend([
            high,
            low,
            recursive.into(),
            0,
            0,
            1,
            0,
            0,
            0,
            0,
            0,
            uses_edns.into(),
        ]);
        for label in name.as_str().split('.') {
            bytes.push(label.len().try_into().ok()?);
            bytes.extend(label.as_bytes());
        }
        let ([high, low], [payload_high, payload_low]) =
            (u16::from(kind).to_be_bytes(), UDP_PAYLOAD.to_be_bytes());
        bytes.extend([0, high, low, 0, 1]);
        let question_end = bytes.len();
        if uses_edns {
            // This is the OPT record, which advertises the UDP payload size.
            bytes.extend([0, 0, 41, payload_high, payload_low, 0, 0, 0, 0, 0, 0]);
        }
        Some(Self {
            bytes,
            question_end,
        })
    }

    /// Returns the query with the length prefix that TCP requires.
    pub(super) fn framed(&self) -> Vec<u8> {
        [
            &u16::try_from(self.bytes.len())
                .unwrap_or_default()
                .to_be_bytes()[..],
            &self.bytes,
        ]
        .concat()
    }

    /// Returns whether `response` belongs to this query. An error response may omit the question.
    pub(super) fn is_answered_by(&self, response: &Message) -> bool {
        let same = match &response.queries[..] {
            [] => response.answers.is_empty(),
            [query] => Query::from_bytes(self.question_section()).is_ok_and(|sent| sent == *query),
            _ => false,
        };
        same && self.bytes.starts_with(&response.metadata.id.to_be_bytes())
            && response.metadata.message_type == MessageType::Response
    }

    /// Returns a bare NXDOMAIN message if `datagram` is an NXDOMAIN for this query with no CNAME.
    /// Most guessed names end this way, so it saves parsing the whole response.
    pub(super) fn nxdomain_in(&self, datagram: &[u8]) -> Option<Message> {
        let &[high, low, flags, code, 0, 1, 0, 0, ..] = datagram else {
            return None;
        };
        let is_match = self.bytes.starts_with(&[high, low])
            && datagram.get(HEADER_LEN..self.question_end)? == self.question_section();
        let is_whole_response = flags & 0xfa == 0x80;
        let is_nxdomain = code & 15 == 3;
        if !(is_match && is_whole_response && is_nxdomain) {
            return None;
        }
        Some(Message::error_msg(
            u16::from_be_bytes([high, low]),
            OpCode::Query,
            ResponseCode::NXDomain,
        ))
    }

    fn question_section(&self) -> &[u8] {
        self.bytes
            .get(HEADER_LEN..self.question_end)
            .unwrap_or_default()
    }

    /// Returns whether `datagram` is a truncated response to this query. Only the header is read,
    /// because the rest may be too short to parse.
    pub(super) fn is_truncated_in(&self, datagram: &[u8]) -> bool {
        datagram.get(..2) == self.bytes.get(..2)
            && datagram.get(2).is_some_and(|flags| flags & 0x82 == 0x82)
    }
}

/// Reads one message from a TCP stream.
pub(super) async fn read_framed(
    stream: &mut (impl AsyncRead + Unpin),
) -> Result<Message, NetError> {
    let mut bytes = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Message::from_vec(&bytes).map_err(|_| NetError::Protocol)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_question_reads_back_as_it_was_meant(name in "([a-z0-9_-]{1,63}\\.){1,3}[a-z]{2,9}", kind in 1..260_u16) {
            let question = Question::new(&DomainName::from_ascii(name.clone()).unwrap(), kind.into()).unwrap();
            let read = Message::from_vec(&question.bytes).unwrap();
            let labels: Vec<&[u8]> = read.queries[0].name().iter().collect();
            prop_assert_eq!(labels.join(&b'.'), name.as_bytes());
            prop_assert_eq!(read.queries[0].query_type(), kind.into());
            prop_assert_eq!(read.edns.map(|edns| edns.max_payload()), (kind != 252).then_some(UDP_PAYLOAD));
        }

        #[test]
        fn the_nxdomain_shortcut_agrees_with_the_full_parser(at in 0..40_usize, byte: u8) {
            let question = Question::new(&"www.acme.test".parse().unwrap(), RecordType::A).unwrap();
            let mut datagram = question.bytes.clone();
            (datagram[2], datagram[3]) = (0x81, 0x83);
            prop_assert!(question.nxdomain_in(&datagram).is_some());
            datagram[at] = byte;
            if let (Some(_), Ok(response)) = (question.nxdomain_in(&datagram), Message::from_vec(&datagram)) {
                prop_assert!(question.is_answered_by(&response));
                prop_assert!(response.answers.is_empty() && !response.metadata.truncation);
                prop_assert_eq!(response.metadata.response_code.low(), 3);
            }
        }
    }
}
