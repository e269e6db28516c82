//! Where a run looks from.

use super::Gate;
use crate::model::sha256;

impl Gate {
    /// A digest of the resolvers and of the tunnels that are up. What vanishes when it changes is not gone.
    pub fn vantage(&self) -> String {
        let is_tunnel = |name: &str| {
            ["tun", "tap", "wg", "utun", "ppp", "ipsec", "tailscale", "zt"].iter().any(|kind| name.starts_with(kind))
        };
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        let tunnels = interfaces
            .filter(|interface| !interface.is_link_local() && (interface.is_p2p() || is_tunnel(&interface.name)));
        let mut parts: Vec<String> = tunnels.map(|interface| interface.name).collect();
        parts.extend(self.resolvers.configured().map(|resolver| resolver.to_string()));
        parts.sort();
        parts.dedup();
        sha256(parts.join(" ").as_bytes()).chars().take(12).collect()
    }
}
