//! Describes what a sandboxed scanner may reach, and stands in for the sandbox on systems other
//! than Linux.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::Url;

use crate::net::RateShare;

/// The address of the gate's resolver inside a sandbox. Some scanners can query only port 53.
pub(crate) const RESOLVER_INSIDE: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 53, 1)), 53);

/// The routes out of a sandbox.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only Linux has a sandbox")
)]
pub(crate) struct SandboxEgress<'a> {
    /// The gate's proxy, which has the same address inside the sandbox and outside it.
    pub(crate) proxy: SocketAddr,
    /// Whether that address leads to data providers on the internet instead of to the gate's proxy.
    pub(crate) asks_providers: bool,
    /// The gate's DNS relay, at its address outside the sandbox.
    pub(crate) resolver: SocketAddr,
    /// The target, ports and rate for a scanner that sends its own packets.
    pub(crate) share: Option<&'a RateShare<'a>>,
}

/// Returns the proxy through which this machine reaches the internet, if it has one.
pub(crate) fn upstream_proxy() -> Option<Url> {
    ["HTTPS_PROXY", "https_proxy"]
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
}

#[cfg(not(target_os = "linux"))]
pub(super) mod unsupported {
    use std::io;
    use std::sync::Arc;

    use super::SandboxEgress;
    use crate::net::Gate;

    pub(crate) enum Sandbox {}

    impl Sandbox {
        pub(crate) async fn check(_sends_packets: bool) -> Result<(), String> {
            Err("only Linux has one".to_owned())
        }

        pub(crate) async fn attach(
            _: &mut tokio::process::Command,
            _: &Arc<Gate>,
            _: SandboxEgress<'_>,
        ) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) async fn forward_traffic(
            self,
            _: &Arc<Gate>,
            _: SandboxEgress<'_>,
        ) -> io::Error {
            match self {}
        }
    }
}
