//! Small real servers on 127.0.0.1, for the demo and for tests. Each takes a port from the system, and ends when dropped.

mod certificate;
mod dns;
mod tcp;
mod web;

pub use certificate::CertificateSpec;
pub use dns::DnsServer;
pub use tcp::TcpServer;
pub use web::{Asked, Reply, WebServer};

/// Exclusions for every port but these, so that a scan of loopback touches no other program.
pub fn fence(open: &[u16]) -> Vec<String> {
    let mut edges: Vec<u32> = open.iter().map(|port| u32::from(*port)).chain([0, 65_536]).collect();
    edges.sort_unstable();
    let between = edges.array_windows().filter(|[below, above]| below + 1 < *above);
    between.map(|[below, above]| format!("port:{}-{}", below + 1, above - 1)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fence_leaves_only_the_open_ports() {
        assert_eq!(super::fence(&[9000, 1, 9001]), ["port:2-8999", "port:9002-65535"]);
    }
}
