//! What a program in a sandbox may reach.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::Url;

use crate::net::Share;

/// Where a program in a sandbox finds the gate's resolver. Some programs can ask no other port than 53.
pub(crate) const RESOLVER_INSIDE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 53, 1)), 53);

/// The proxy has the same address inside the sandbox and outside it.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub(crate) struct Ways<'a> {
    pub(crate) proxy: SocketAddr,
    /// Whether the proxy's address leads to providers on the internet, in place of the gate's proxy.
    pub(crate) asks_providers: bool,
    pub(crate) resolver: SocketAddr,
    /// For a program that sends its own packets.
    pub(crate) share: Option<&'a Share<'a>>,
}

/// The proxy through which this machine reaches the internet, if it has one.
pub(crate) fn upstream_proxy() -> Option<Url> {
    ["HTTPS_PROXY", "https_proxy"].iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

#[cfg(not(target_os = "linux"))]
pub(super) mod unsupported {
    use std::io;
    use std::sync::Arc;

    use super::Ways;
    use crate::net::Gate;

    pub(crate) enum Sandbox {}

    impl Sandbox {
        pub(crate) async fn check(_sends_packets: bool) -> Result<(), String> {
            Err("only Linux has one".to_owned())
        }

        pub(crate) async fn enclose(_: &mut tokio::process::Command, _: &Arc<Gate>, _: Ways<'_>) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) async fn carry(self, _: &Arc<Gate>, _: Ways<'_>) -> io::Error {
            match self {}
        }
    }
}
