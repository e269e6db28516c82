//! All network access to targets. No other module opens a socket to one, which `clippy.toml`
//! enforces.
//!
//! The [`Gate`] checks every connection, request and lookup against the scope and the rate limits
//! (`pace`). Resolving a name through it gives a [`Target`], which the other parts take:
//!
//! - [`dns`] looks names up through the `resolvers`.
//! - [`Prober`] scans ports, with full connections (`socket`) or SYN probes (`syn`).
//! - [`Stream`] is an open connection. [`tls`] and [`http`] are built on it, and a [`Session`]
//!   authenticates HTTP requests.
//! - [`proxy`], `dns::Relay`, [`RateShare`] and `sandbox` hold external scanners to the same rules.
//! - `proof` turns responses into the evidence that is needed to say that something is gone, and
//!   `vantage` identifies the network that they were seen from.

mod certificate;
mod chains;
mod deprecated;
pub mod dns;
mod error;
mod gate;
pub(crate) mod generated_certificate;
pub mod http;
pub(crate) mod listener;
mod pace;
mod probe;
mod proof;
pub mod proxy;
mod rate_share;
mod resolvers;
pub(crate) mod sandbox;
mod session;
mod socket;
mod stream;
mod syn;
mod target;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
pub mod tls;
mod vantage;

pub use deprecated::*;
pub use error::NetError;
pub use gate::{Gate, Policy};
pub use pace::SharedBudget;
pub use probe::Prober;
pub use rate_share::RateShare;
pub use session::{Session, SessionError};
pub use socket::{PortState, socket_budget};
pub use stream::Stream;
pub use target::Target;
