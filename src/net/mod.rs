//! The one gate, and DNS, TCP, TLS and HTTP over it. No other module opens a socket.

pub mod dns;
mod error;
mod gate;
pub mod http;
mod pace;
mod probe;
pub mod proxy;
mod share;
mod stream;
mod syn;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
pub mod tls;
mod vantage;

pub use error::NetError;
pub use gate::{Gate, Policy, Target, socket_budget};
pub use pace::SharedBudget;
pub use probe::{PortState, Prober};
pub use share::Share;
pub use stream::Stream;
