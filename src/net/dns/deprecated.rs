//! The former names of renamed items, kept so that programs that use them still compile.

use super::{DnsAnswer, DnsOutcome, RecordType};
use crate::model::DomainName;
use crate::net::Gate;

#[deprecated(note = "renamed to `DnsAnswer`")]
pub type Answer = DnsAnswer;

#[deprecated(note = "renamed to `DnsOutcome`")]
pub type Outcome = DnsOutcome;

impl Gate {
    #[deprecated(note = "renamed to `bulk_lookup`")]
    pub async fn guess(&self, name: &DomainName, kind: RecordType) -> DnsAnswer {
        self.bulk_lookup(name, kind).await
    }
}
