//! DNS messages on the wire.

use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query};
use hickory_proto::rr::{Name, RecordType};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::model::DomainName;
use crate::net::NetError;

/// The most bytes of a reply over UDP: the size that passes without fragments nearly everywhere.
pub(super) const UDP_PAYLOAD: u16 = 1232;

pub(super) struct Question {
    message: Message,
    pub(super) bytes: Vec<u8>,
}

impl Question {
    pub(super) fn new(name: &DomainName, kind: RecordType) -> Option<Self> {
        Self::build(name, kind, kind != RecordType::AXFR)
    }

    /// A question that the server is to answer from what it holds, asking nobody else.
    pub(super) fn without_recursion(name: &DomainName, kind: RecordType) -> Option<Self> {
        Self::build(name, kind, false)
    }

    fn build(name: &DomainName, kind: RecordType, recursive: bool) -> Option<Self> {
        let mut message = Message::new(rand::random(), MessageType::Query, OpCode::Query);
        message.add_query(Query::query(Name::from_labels(name.as_str().split('.').map(str::as_bytes)).ok()?, kind));
        message.metadata.recursion_desired = recursive;
        if kind != RecordType::AXFR {
            let mut edns = Edns::new();
            edns.set_max_payload(UDP_PAYLOAD);
            message.set_edns(edns);
        }
        Some(Self { bytes: message.to_vec().ok()?, message })
    }

    /// As it is sent over TCP.
    pub(super) fn framed(&self) -> Vec<u8> {
        [&u16::try_from(self.bytes.len()).unwrap_or_default().to_be_bytes()[..], &self.bytes].concat()
    }

    /// Whether `reply` is for this question. An error may come without the question repeated.
    pub(super) fn is_answered_by(&self, reply: &Message) -> bool {
        let same = reply.queries == self.message.queries || (reply.queries.is_empty() && reply.answers.is_empty());
        same && reply.metadata.id == self.message.metadata.id && reply.metadata.message_type == MessageType::Response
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
