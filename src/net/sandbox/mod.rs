//! Runs an external scanner in its own network namespace, from which it can reach only what its
//! [`SandboxEgress`] allows.
//!
//! Between fork and exec the child creates the namespace, opens sockets inside it, and sends them
//! to this process (`namespace`). This process (`linux`) then forwards what arrives on them:
//!
//! - to the gate's proxy and resolver (`forward`);
//! - to data providers on the internet (`providers`), through the machine's own proxy if it has one
//!   (`upstream`);
//! - or to the allowed ports of one address (`tunnel` and `packet`).

mod egress;
#[cfg(target_os = "linux")]
mod forward;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod namespace;
#[cfg(target_os = "linux")]
mod packet;
#[cfg(target_os = "linux")]
mod providers;
#[cfg(target_os = "linux")]
mod tunnel;
#[cfg(target_os = "linux")]
mod upstream;

#[cfg(not(target_os = "linux"))]
pub(crate) use egress::unsupported::Sandbox;
pub(crate) use egress::{RESOLVER_INSIDE, SandboxEgress, upstream_proxy};
#[cfg(target_os = "linux")]
pub(crate) use linux::Sandbox;
