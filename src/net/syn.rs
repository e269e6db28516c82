//! SYN (half-open) probes of one address over a raw socket. They need Linux and `CAP_NET_RAW`.
//!
//! The kernel routes each segment. It also responds to a SYN-ACK with an RST, because nothing
//! listens on the source port.

use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Protocol, SockRef, Socket, Type};
use tokio::net::UdpSocket;

use super::PortState;
use super::gate::PROBES_IN_FLIGHT_PER_ADDRESS;

/// A raw socket that is connected, so that it sends to and receives from only one address.
pub(super) struct RawSocket {
    /// The raw socket, wrapped as a `UdpSocket` because the datagram calls are the same for both.
    socket: UdpSocket,
    endpoints: Endpoints,
    /// A bound socket that keeps the kernel from assigning the source port to a connection.
    _reserved: Socket,
}

/// The addresses and the sequence number that all probes from one socket share.
#[derive(Clone, Copy, Debug)]
struct Endpoints {
    local: SocketAddr,
    remote: IpAddr,
    sequence: u32,
}

impl RawSocket {
    /// Opens a socket for probing `remote`. Nothing is sent yet.
    pub(super) fn open(remote: IpAddr) -> io::Result<Self> {
        let to = SocketAddr::new(remote, 0);
        #[expect(clippy::disallowed_methods, reason = "this is the gate")]
        let socket = |kind| Socket::new(Domain::for_address(to), kind, Some(Protocol::TCP));
        let (raw, reserved) = (socket(Type::RAW)?, socket(Type::STREAM)?);
        let local_address = |socket: &Socket| {
            socket
                .local_addr()?
                .as_socket()
                .ok_or(io::Error::from(io::ErrorKind::Other))
        };
        raw.connect(&to.into())?;
        reserved.bind(&SocketAddr::new(local_address(&raw)?.ip(), 0).into())?;
        let endpoints = Endpoints {
            local: local_address(&reserved)?,
            remote,
            sequence: rand::random(),
        };
        filter_by_port(&raw, endpoints.local)?;
        raw.set_nonblocking(true)?;
        raw.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        Ok(Self {
            socket: UdpSocket::from_std(raw.into())?,
            endpoints,
            _reserved: reserved,
        })
    }

    /// Sends a SYN to `port`.
    pub(super) async fn send(&self, port: u16) -> io::Result<()> {
        let segment = self.endpoints.syn(port);
        // A failed send has sent nothing, and may only be reporting the ICMP error of an earlier
        // probe, so it is retried.
        for _ in 0..3 {
            if self.socket.send(&segment).await.is_ok() {
                return Ok(());
            }
        }
        self.socket.send(&segment).await.map(drop)
    }

    /// Yields the responses that have already arrived. A nearby host responds before the runtime
    /// notices that the socket is readable.
    pub(super) fn buffered_responses(&self) -> impl Iterator<Item = (u16, PortState)> {
        let (socket, mut packet) = (SockRef::from(&self.socket), [0; 128]);
        let read = move || {
            (&*socket)
                .read(&mut packet)
                .ok()
                .map(|size| self.endpoints.read(packet.get(..size)?))
        };
        std::iter::from_fn(read)
            .take(PROBES_IN_FLIGHT_PER_ADDRESS)
            .flatten()
    }

    /// Waits for the next port to respond. An error comes from the network, and cannot be
    /// attributed to a port.
    pub(super) async fn next_response(&self) -> io::Result<(u16, PortState)> {
        let mut packet = [0; 128];
        loop {
            let size = self.socket.recv(&mut packet).await?;
            if let Some(response) = packet
                .get(..size)
                .and_then(|packet| self.endpoints.read(packet))
            {
                return Ok(response);
            }
        }
    }
}

impl Endpoints {
    fn syn(self, port: u16) -> [u8; 24] {
        let ([from, to], sequence) = (
            [self.local.port(), port].map(u16::to_be_bytes),
            self.sequence.to_be_bytes(),
        );
        #[rustfmt::skip]
        let mut segment = [
            from[0], from[1], to[0], to[1], sequence[0], sequence[1], sequence[2], sequence[3], 0, 0, 0, 0,
            // The header has six words, a window of 64,240, and a segment size of 1,460.
            0x60, SYN, 0xfa, 0xf0, 0, 0, 0, 0, 2, 4, 0x05, 0xb4,
        ];
        [segment[16], segment[17]] = self.checksum(&segment).to_be_bytes();
        segment
    }

    /// Computes the TCP checksum (RFC 9293, 3.1). The IPv4 and IPv6 pseudo-headers sum the same
    /// way.
    fn checksum(self, segment: &[u8; 24]) -> u16 {
        let sum = |bytes: &[u8]| -> u32 {
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|word| u32::from(u16::from_be_bytes(*word)))
                .sum()
        };
        let addresses = [self.local.ip(), self.remote].map(|address| match address {
            IpAddr::V4(address) => sum(&address.octets()),
            IpAddr::V6(address) => sum(&address.octets()),
        });
        let total = addresses[0] + addresses[1] + 6 + 24 + sum(segment);
        let folded = (total & 0xffff) + (total >> 16);
        !((folded + (folded >> 16)) as u16)
    }

    /// Parses a response. Returns `None` unless the packet acknowledges a probe from this socket. A
    /// raw socket delivers the IP header only for IPv4.
    fn read(self, packet: &[u8]) -> Option<(u16, PortState)> {
        let start = if self.remote.is_ipv4() {
            usize::from(packet.first()? & 15) * 4
        } else {
            0
        };
        let tcp: &[u8; 14] = packet.get(start..)?.first_chunk()?;
        let is_ours = tcp[2..4] == self.local.port().to_be_bytes()
            && tcp[8..12] == self.sequence.wrapping_add(1).to_be_bytes()
            && tcp[13] & ACK != 0;
        let state = match tcp[13] & (SYN | RST) {
            SYN => PortState::Open,
            RST => PortState::Closed,
            _ => return None,
        };
        is_ours.then_some((u16::from_be_bytes([tcp[0], tcp[1]]), state))
    }
}

/// Attaches a BPF filter that keeps only the first bytes of segments for the local port, so that
/// other traffic with the address cannot crowd out the responses.
#[cfg(target_os = "linux")]
fn filter_by_port(raw: &Socket, local: SocketAddr) -> io::Result<()> {
    use socket2::SockFilter;
    raw.attach_filter(&[
        // Register X gets the offset of the TCP header, and A gets the destination port.
        SockFilter::new(if local.is_ipv4() { 0xb1 } else { 0x01 }, 0, 0, 0),
        SockFilter::new(0x48, 0, 0, 2),
        SockFilter::new(0x15, 0, 1, local.port().into()),
        SockFilter::new(0x06, 0, 0, 128),
        SockFilter::new(0x06, 0, 0, 0),
    ])
}

/// Always fails, because other systems do not deliver TCP to a raw socket.
#[cfg(not(target_os = "linux"))]
fn filter_by_port(_: &Socket, _: SocketAddr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

const RECEIVE_BUFFER_BYTES: usize = 512 * 1024;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn endpoints(local: &str, remote: &str) -> Endpoints {
        Endpoints {
            local: local.parse().unwrap(),
            remote: remote.parse().unwrap(),
            sequence: u32::MAX,
        }
    }

    #[test]
    fn only_an_acknowledgement_of_our_probe_is_a_response() {
        let endpoints = endpoints("[2001:db8::1]:40000", "2001:db8::2");
        let response = |to: u16, acknowledged: u32, flags: u8| {
            let head = [
                &443_u16.to_be_bytes()[..],
                &to.to_be_bytes(),
                &[9; 4],
                &acknowledged.to_be_bytes(),
            ]
            .concat();
            endpoints.read(&[head, vec![0x50, flags]].concat())
        };
        assert_eq!(response(40000, 0, SYN | ACK), Some((443, PortState::Open)));
        assert_eq!(
            response(40000, 0, RST | ACK),
            Some((443, PortState::Closed))
        );
        assert_eq!(
            [
                response(40001, 0, SYN | ACK),
                response(40000, 1, SYN | ACK),
                response(40000, 0, SYN)
            ],
            [None; 3]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_probe_has_a_valid_checksum_and_noise_is_ignored(
            port: u16,
            noise in prop::collection::vec(any::<u8>(), 0..90),
        ) {
            let ipv4 = endpoints("192.0.2.1:40000", "198.51.100.255");
            let ipv6 = endpoints("[2001:db8::1]:65535", "2001:db8::ffff");
            for endpoints in [ipv4, ipv6] {
                prop_assert_eq!(endpoints.checksum(&endpoints.syn(port)), 0);
                prop_assert_eq!(endpoints.read(&noise), None);
            }
        }
    }
}
