//! DNS messages on the wire.

use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::RecordType;
use hickory_proto::serialize::binary::BinDecodable;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::model::DomainName;
use crate::net::NetError;

/// The most bytes of a reply over UDP: the size that passes without fragments nearly everywhere.
pub(super) const UDP_PAYLOAD: u16 = 1232;

const HEADER: usize = 12;

pub(super) struct Question {
    pub(super) bytes: Vec<u8>,
    /// Where the name, the type and the class end.
    end: usize,
}

impl Question {
    pub(super) fn new(name: &DomainName, kind: RecordType) -> Option<Self> {
        Self::build(name, kind, kind != RecordType::AXFR)
    }

    /// A question that the server is to answer from what it holds, asking nobody else.
    pub(super) fn without_recursion(name: &DomainName, kind: RecordType) -> Option<Self> {
        Self::build(name, kind, false)
    }

    /// RFC 1035, 4.1, and RFC 6891, 6.1.2. It is written directly, since a run asks hundreds of thousands.
    fn build(name: &DomainName, kind: RecordType, recursive: bool) -> Option<Self> {
        let (extended, [high, low]) = (kind != RecordType::AXFR, rand::random());
        let mut bytes = Vec::with_capacity(name.as_str().len() + 32);
        bytes.extend([high, low, recursive.into(), 0, 0, 1, 0, 0, 0, 0, 0, extended.into()]);
        for label in name.as_str().split('.') {
            bytes.push(label.len().try_into().ok()?);
            bytes.extend(label.as_bytes());
        }
        let ([high, low], [payload_high, payload_low]) = (u16::from(kind).to_be_bytes(), UDP_PAYLOAD.to_be_bytes());
        bytes.extend([0, high, low, 0, 1]);
        let end = bytes.len();
        if extended {
            bytes.extend([0, 0, 41, payload_high, payload_low, 0, 0, 0, 0, 0, 0]);
        }
        Some(Self { bytes, end })
    }

    /// As it is sent over TCP.
    pub(super) fn framed(&self) -> Vec<u8> {
        [&u16::try_from(self.bytes.len()).unwrap_or_default().to_be_bytes()[..], &self.bytes].concat()
    }

    /// Whether `reply` is for this question. An error may come without the question repeated.
    pub(super) fn is_answered_by(&self, reply: &Message) -> bool {
        let same = match &reply.queries[..] {
            [] => reply.answers.is_empty(),
            [query] => Query::from_bytes(self.asked()).is_ok_and(|asked| asked == *query),
            _ => false,
        };
        same && self.bytes.starts_with(&reply.metadata.id.to_be_bytes())
            && reply.metadata.message_type == MessageType::Response
    }

    /// The bare verdict, if a datagram says that the name does not exist and holds no alias. Most guesses end here.
    pub(super) fn denial_in(&self, datagram: &[u8]) -> Option<Message> {
        let &[high, low, flags, code, 0, 1, 0, 0, ..] = datagram else { return None };
        let is_ours = self.bytes.starts_with(&[high, low]) && datagram.get(HEADER..self.end)? == self.asked();
        (is_ours && flags & 0xfa == 0x80 && code & 15 == 3)
            .then(|| Message::error_msg(u16::from_be_bytes([high, low]), OpCode::Query, ResponseCode::NXDomain))
    }

    fn asked(&self) -> &[u8] {
        self.bytes.get(HEADER..self.end).unwrap_or_default()
    }

    /// Whether a datagram is a truncated reply to this question. It may be cut too short to parse.
    pub(super) fn is_truncated_in(&self, datagram: &[u8]) -> bool {
        datagram.get(..2) == self.bytes.get(..2) && datagram.get(2).is_some_and(|flags| flags & 0x82 == 0x82)
    }
}

/// Reads one message from a TCP stream.
pub(super) async fn read_framed(stream: &mut (impl AsyncRead + Unpin)) -> Result<Message, NetError> {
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
        fn a_quick_denial_is_one_that_the_full_reading_accepts(at in 0..40_usize, byte: u8) {
            let question = Question::new(&"www.acme.test".parse().unwrap(), RecordType::A).unwrap();
            let mut datagram = question.bytes.clone();
            (datagram[2], datagram[3]) = (0x81, 0x83);
            prop_assert!(question.denial_in(&datagram).is_some());
            datagram[at] = byte;
            if let (Some(_), Ok(reply)) = (question.denial_in(&datagram), Message::from_vec(&datagram)) {
                prop_assert!(question.is_answered_by(&reply) && reply.answers.is_empty() && !reply.metadata.truncation);
                prop_assert_eq!(reply.metadata.response_code.low(), 3);
            }
        }
    }
}
