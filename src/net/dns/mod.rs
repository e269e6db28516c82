//! DNS over the gate: lookups through the resolvers, and referrals and zone transfers from a target.

mod answer;
mod delegation;
mod health;
mod lookup;
mod relay;
mod transfer;
mod wire;

pub use answer::{Answer, Outcome, Record, Resolution};
pub use delegation::Delegation;
pub use health::ReferenceNames;
pub(crate) use health::ResolverFault;
pub use hickory_proto::rr::RecordType;
pub use relay::Relay;
pub use transfer::Transfer;
