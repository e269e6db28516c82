//! The one gate, and DNS, TCP, TLS and HTTP over it. No other module opens a socket.

mod certificate;
mod chains;
pub mod dns;
mod error;
mod gate;
pub mod http;
mod pace;
mod probe;
mod proof;
pub mod proxy;
mod resolvers;
pub(crate) mod sandbox;
mod session;
mod share;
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

pub use error::NetError;
pub use gate::{Gate, Policy};
pub use pace::SharedBudget;
pub use probe::Prober;
pub use session::{Session, SessionError};
pub use share::Share;
pub use socket::{PortState, socket_budget};
pub use stream::Stream;
pub use target::Target;
