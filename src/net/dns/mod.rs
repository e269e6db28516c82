//! DNS over the gate: lookups through the resolvers, and referrals and zone transfers from a target.

mod answer;
mod delegation;
mod relay;
mod resolvers;
mod transfer;
mod wire;

pub use answer::{Answer, Outcome, Record, Resolution};
pub use delegation::Delegation;
pub use hickory_proto::rr::RecordType;
pub use relay::Relay;
pub(super) use resolvers::Resolvers;
pub use transfer::Transfer;
