//! Identifies the vantage: the network position from which a run sees its targets.

use super::Gate;
use crate::model::sha256;

impl Gate {
    /// Returns a digest of the resolvers and of the VPN interfaces that are up. An asset that
    /// disappears when this changes may only be out of sight, so it is not treated as gone.
    pub fn vantage(&self) -> String {
        let is_tunnel = |name: &str| {
            [
                "tun",
                "tap",
                "wg",
                "utun",
                "ppp",
                "ipsec",
                "tailscale",
                "zt",
            ]
            .iter()
            .any(|kind| name.starts_with(kind))
        };
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        let tunnels = interfaces.filter(|interface| {
            !interface.is_link_local() && (interface.is_p2p() || is_tunnel(&interface.name))
        });
        let mut parts: Vec<String> = tunnels.map(|interface| interface.name).collect();
        parts.extend(
            self.resolvers
                .configured()
                .map(|resolver| resolver.to_string()),
        );
        parts.sort();
        parts.dedup();
        sha256(parts.join(" ").as_bytes())
            .chars()
            .take(12)
            .collect()
    }
}
