//! Half-open probes of one address, over a raw socket. They need Linux and `CAP_NET_RAW`.
//!
//! The kernel routes each segment, and resets whatever accepts it, since nothing listens on the source port.

use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Protocol, SockRef, Socket, Type};
use tokio::net::UdpSocket;

use super::PortState;
use super::gate::PROBES_IN_FLIGHT_PER_ADDRESS;

/// A raw socket that is connected, so that it can reach one address and hears no other.
pub(super) struct Line {
    /// Only its datagram calls are used, which are the same for a raw socket.
    socket: UdpSocket,
    ends: Ends,
    /// Keeps the source port from being given to a connection.
    _reserved: Socket,
}

#[derive(Clone, Copy, Debug)]
struct Ends {
    near: SocketAddr,
    far: IpAddr,
    sequence: u32,
}

impl Line {
    /// Sends nothing.
    pub(super) fn open(far: IpAddr) -> io::Result<Self> {
        let to = SocketAddr::new(far, 0);
        #[expect(clippy::disallowed_methods, reason = "this is the gate")]
        let socket = |kind| Socket::new(Domain::for_address(to), kind, Some(Protocol::TCP));
        let (raw, reserved) = (socket(Type::RAW)?, socket(Type::STREAM)?);
        let near = |socket: &Socket| socket.local_addr()?.as_socket().ok_or(io::Error::from(io::ErrorKind::Other));
        raw.connect(&to.into())?;
        reserved.bind(&SocketAddr::new(near(&raw)?.ip(), 0).into())?;
        let ends = Ends { near: near(&reserved)?, far, sequence: rand::random() };
        hear_only(&raw, ends.near)?;
        raw.set_nonblocking(true)?;
        raw.set_recv_buffer_size(ROOM_FOR_ANSWERS)?;
        Ok(Self { socket: UdpSocket::from_std(raw.into())?, ends, _reserved: reserved })
    }

    pub(super) async fn send(&self, port: u16) -> io::Result<()> {
        let segment = self.ends.syn(port);
        // A send that fails has sent nothing. It may only be reporting the ICMP error of an earlier probe.
        for _ in 0..3 {
            if self.socket.send(&segment).await.is_ok() {
                return Ok(());
            }
        }
        self.socket.send(&segment).await.map(drop)
    }

    /// The answers that are there already, as a near machine's are before the runtime has heard of them.
    pub(super) fn answers_so_far(&self) -> impl Iterator<Item = (u16, PortState)> {
        let (socket, mut packet) = (SockRef::from(&self.socket), [0; 128]);
        let read = move || (&*socket).read(&mut packet).ok().map(|size| self.ends.read(packet.get(..size)?));
        std::iter::from_fn(read).take(PROBES_IN_FLIGHT_PER_ADDRESS).flatten()
    }

    /// The next port that answers. An error is one that the network reported, of an unknown port.
    pub(super) async fn answer(&self) -> io::Result<(u16, PortState)> {
        let mut packet = [0; 128];
        loop {
            let size = self.socket.recv(&mut packet).await?;
            if let Some(answer) = packet.get(..size).and_then(|packet| self.ends.read(packet)) {
                return Ok(answer);
            }
        }
    }
}

impl Ends {
    fn syn(self, port: u16) -> [u8; 24] {
        let ([from, to], sequence) = ([self.near.port(), port].map(u16::to_be_bytes), self.sequence.to_be_bytes());
        #[rustfmt::skip]
        let mut segment = [
            from[0], from[1], to[0], to[1], sequence[0], sequence[1], sequence[2], sequence[3], 0, 0, 0, 0,
            // Six words of header, a window of 64,240, and a segment size of 1,460.
            0x60, SYN, 0xfa, 0xf0, 0, 0, 0, 0, 2, 4, 0x05, 0xb4,
        ];
        [segment[16], segment[17]] = self.checksum(&segment).to_be_bytes();
        segment
    }

    /// RFC 9293, 3.1. The pseudo-headers of IPv4 and IPv6 add up alike.
    fn checksum(self, segment: &[u8; 24]) -> u16 {
        let sum =
            |bytes: &[u8]| -> u32 { bytes.as_chunks().0.iter().map(|word| u32::from(u16::from_be_bytes(*word))).sum() };
        let addresses = [self.near.ip(), self.far].map(|address| match address {
            IpAddr::V4(address) => sum(&address.octets()),
            IpAddr::V6(address) => sum(&address.octets()),
        });
        let total = addresses[0] + addresses[1] + 6 + 24 + sum(segment);
        let folded = (total & 0xffff) + (total >> 16);
        !((folded + (folded >> 16)) as u16)
    }

    /// `None` unless the packet acknowledges a probe of this line. Only IPv4 packets come with their own header.
    fn read(self, packet: &[u8]) -> Option<(u16, PortState)> {
        let start = if self.far.is_ipv4() { usize::from(packet.first()? & 15) * 4 } else { 0 };
        let tcp: &[u8; 14] = packet.get(start..)?.first_chunk()?;
        let is_ours = tcp[2..4] == self.near.port().to_be_bytes()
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

/// Has the kernel drop all but the heads of segments for one port, so that other traffic with the address cannot
/// crowd the answers out.
#[cfg(target_os = "linux")]
fn hear_only(raw: &Socket, near: SocketAddr) -> io::Result<()> {
    use socket2::SockFilter;
    raw.attach_filter(&[
        // X is where the TCP header starts, and A its destination port.
        SockFilter::new(if near.is_ipv4() { 0xb1 } else { 0x01 }, 0, 0, 0),
        SockFilter::new(0x48, 0, 0, 2),
        SockFilter::new(0x15, 0, 1, near.port().into()),
        SockFilter::new(0x06, 0, 0, 128),
        SockFilter::new(0x06, 0, 0, 0),
    ])
}

/// Other systems hand no TCP to a raw socket.
#[cfg(not(target_os = "linux"))]
fn hear_only(_: &Socket, _: SocketAddr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

const ROOM_FOR_ANSWERS: usize = 512 * 1024;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ends(near: &str, far: &str) -> Ends {
        Ends { near: near.parse().unwrap(), far: far.parse().unwrap(), sequence: u32::MAX }
    }

    #[test]
    fn only_an_acknowledgement_of_our_probe_is_an_answer() {
        let ends = ends("[2001:db8::1]:40000", "2001:db8::2");
        let reply = |to: u16, acknowledged: u32, flags: u8| {
            let head = [&443_u16.to_be_bytes()[..], &to.to_be_bytes(), &[9; 4], &acknowledged.to_be_bytes()].concat();
            ends.read(&[head, vec![0x50, flags]].concat())
        };
        assert_eq!(reply(40000, 0, SYN | ACK), Some((443, PortState::Open)));
        assert_eq!(reply(40000, 0, RST | ACK), Some((443, PortState::Closed)));
        assert_eq!([reply(40001, 0, SYN | ACK), reply(40000, 1, SYN | ACK), reply(40000, 0, SYN)], [None; 3]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_probe_checks_out_and_noise_is_no_answer(port: u16, noise in prop::collection::vec(any::<u8>(), 0..90)) {
            for ends in [ends("192.0.2.1:40000", "198.51.100.255"), ends("[2001:db8::1]:65535", "2001:db8::ffff")] {
                prop_assert_eq!(ends.checksum(&ends.syn(port)), 0);
                prop_assert_eq!(ends.read(&noise), None);
            }
        }
    }
}
