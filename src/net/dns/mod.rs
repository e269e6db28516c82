//! DNS over the gate: lookups through the resolvers, and zone transfers from a target.

mod answer;
mod resolvers;
mod transfer;
mod wire;

pub use answer::{Answer, Outcome, Record, Resolution};
pub use hickory_proto::rr::RecordType;
pub(super) use resolvers::Resolvers;
pub use transfer::Transfer;
