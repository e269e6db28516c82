//! Requests a zone transfer (AXFR) from a name server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use tokio::time::{Instant, timeout_at};

use super::RecordType;
use super::answer::domain;
use super::wire::{Question, read_framed};
use crate::model::DomainName;
use crate::net::{Gate, NetError, Stream, Target};

/// The result of a zone transfer.
#[derive(Debug, Default)]
pub struct Transfer {
    /// The owner names of the records. A wildcard is listed as its parent.
    pub names: BTreeSet<DomainName>,
    pub records: usize,
    /// False if the transfer was interrupted, or exceeded 200,000 records or one minute.
    pub complete: bool,
}

impl Gate {
    /// Requests `zone` from port 53 of `server`. Returns `None` if the server refuses.
    pub async fn transfer(
        self: &Arc<Self>,
        server: &Target,
        zone: &DomainName,
    ) -> Result<Option<Transfer>, NetError> {
        self.connect(server, 53).await?.transfer(zone).await
    }
}

impl Stream {
    /// Requests `zone` over this connection. Returns `None` if the server refuses.
    pub async fn transfer(mut self, zone: &DomainName) -> Result<Option<Transfer>, NetError> {
        let question = Question::new(zone, RecordType::AXFR).ok_or(NetError::Protocol)?;
        self.send(&question.framed()).await?;
        let deadline = Instant::now() + Duration::from_secs(60);
        let mut transfer = Transfer::default();
        while !transfer.complete && transfer.records < MAX_RECORDS {
            let reading = timeout_at(
                deadline.min(Instant::now() + self.gate.connect_timeout()),
                read_framed(&mut self.transport),
            );
            let message = match reading.await.unwrap_or(Err(NetError::Silent)) {
                Ok(message)
                    if message.metadata.response_code == ResponseCode::NoError
                        && !message.answers.is_empty() =>
                {
                    message
                }
                Ok(_) | Err(NetError::Broken) => break,
                Err(_) if transfer.records > 0 => break,
                Err(error) => return Err(error),
            };
            for record in &message.answers {
                // A transfer starts with the zone's SOA record, and ends by repeating it.
                let is_soa = record.record_type() == RecordType::SOA;
                if transfer.records == 0 && !is_soa {
                    return Ok(None);
                }
                transfer.complete |= is_soa && transfer.records > 0;
                transfer.records += 1;
                let owner = if record.name.is_wildcard() {
                    record.name.base_name()
                } else {
                    record.name.clone()
                };
                transfer
                    .names
                    .extend(domain(&owner).filter(|name| name.is_within(zone)));
            }
        }
        Ok((transfer.records > 1).then_some(transfer))
    }
}

const MAX_RECORDS: usize = 200_000;
