//! Runs an external program in a network namespace of its own, whose only ways out are those that the gate lends it.
//!
//! Between fork and exec the child makes the namespace, opens the sockets that lie inside it, and sends them here
//! (`namespace`). This process then carries what arrives on them: to the gate's proxy and resolver (`forward`), to
//! providers on the internet (`providers`), or to the checked ports of one address (`tunnel`).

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
mod ways;

#[cfg(target_os = "linux")]
pub(crate) use linux::Sandbox;
#[cfg(not(target_os = "linux"))]
pub(crate) use ways::unsupported::Sandbox;
pub(crate) use ways::{RESOLVER_INSIDE, Ways, upstream_proxy};
