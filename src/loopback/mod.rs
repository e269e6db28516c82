//! Small real servers on 127.0.0.1, for the demo and for tests.
//!
//! Each server listens on a port that the system chooses, and stops when it is dropped.
//! [`DnsServer`] and [`WebServer`] are built on [`TcpServer`], and [`CertificateSpec`] gives them
//! TLS. Those two are defined in `net`, because the scanner proxy needs them as well.

mod deprecated;
mod dns;
mod web;

pub use deprecated::*;
pub use dns::DnsServer;
pub use web::{RecordedRequest, StubResponse, WebServer};

pub use crate::net::generated_certificate::CertificateSpec;
pub use crate::net::listener::TcpServer;

/// Returns scope exclusions for every port except those in `open`, so that a scan of loopback
/// touches no other program.
pub fn exclude_other_ports(open: &[u16]) -> Vec<String> {
    let mut edges: Vec<u32> = open
        .iter()
        .map(|port| u32::from(*port))
        .chain([0, 65_536])
        .collect();
    edges.sort_unstable();
    let between = edges
        .array_windows()
        .filter(|[below, above]| below + 1 < *above);
    between
        .map(|[below, above]| format!("port:{}-{}", below + 1, above - 1))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_port_but_the_open_ones_is_excluded() {
        assert_eq!(
            super::exclude_other_ports(&[9000, 1, 9001]),
            ["port:2-8999", "port:9002-65535"]
        );
    }
}
