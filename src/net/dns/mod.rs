//! DNS through the gate.
//!
//! `lookup` queries the resolvers, and `health` drops those that cannot be trusted. `delegation`
//! and `transfer` also query a target's own name servers. All of them encode queries with `wire`
//! and return the types in `answer`. `relay` offers the same resolvers to an external scanner.

mod answer;
mod delegation;
mod deprecated;
mod health;
mod lookup;
mod relay;
mod transfer;
mod wire;

pub use answer::{DnsAnswer, DnsOutcome, Record, Resolution};
pub use delegation::Delegation;
pub use deprecated::*;
pub use health::ReferenceNames;
pub(crate) use health::ResolverProblem;
pub use hickory_proto::rr::RecordType;
pub use relay::Relay;
pub use transfer::Transfer;
