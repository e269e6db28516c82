//! Parses a TCP packet from a sandbox's tunnel, and rewrites it to be sent back in.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

/// An IPv4 or IPv6 packet that holds a complete IP header and a complete TCP header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Packet {
    bytes: Vec<u8>,
    /// The position of the source address and the destination address, which are adjacent.
    addresses: Range<usize>,
    tcp_offset: usize,
}

impl Packet {
    /// Parses a packet. Returns `None` for a protocol other than TCP, a fragment, or IPv6 with
    /// extension headers.
    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let (addresses, tcp_offset) = match bytes {
            [first @ 0x45..=0x4f, _, _, _, _, _, 0 | 0x40, 0, _, TCP, ..] => {
                (12..20, usize::from(first & 0xf) * 4)
            }
            [0x60..=0x6f, _, _, _, _, _, TCP, ..] => (8..40, 40),
            _ => return None,
        };
        (bytes.len() >= tcp_offset + 20).then(|| Self {
            bytes: bytes.to_vec(),
            addresses,
            tcp_offset,
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn destination(&self) -> Option<IpAddr> {
        let octets =
            &self.bytes[self.addresses.start + self.addresses.len() / 2..self.addresses.end];
        let ipv4 = <[u8; 4]>::try_from(octets).map(|octets| Ipv4Addr::from(octets).into());
        ipv4.or_else(|_| <[u8; 16]>::try_from(octets).map(|octets| Ipv6Addr::from(octets).into()))
            .ok()
    }

    /// Returns the source port and the destination port.
    pub(super) fn ports(&self) -> (u16, u16) {
        let port = |at: usize| {
            u16::from_be_bytes([
                self.bytes[self.tcp_offset + at],
                self.bytes[self.tcp_offset + at + 1],
            ])
        };
        (port(0), port(2))
    }

    /// Returns whether this is the SYN that starts a connection.
    pub(super) fn opens_connection(&self) -> bool {
        self.bytes[self.tcp_offset + FLAGS] & (SYN | ACK | RST) == SYN
    }

    /// Swaps the source and destination addresses, and sets the ports to `from` and `to`.
    pub(super) fn reflected(mut self, (from, to): (u16, u16)) -> Self {
        let half = self.addresses.len() / 2;
        // Swapping the addresses does not change the IP header's checksum.
        self.bytes[self.addresses.clone()].rotate_left(half);
        let segment = &mut self.bytes[self.tcp_offset..];
        segment[..4].copy_from_slice(&[from.to_be_bytes(), to.to_be_bytes()].concat());
        segment[CHECKSUM].fill(0);
        let checksum = self.checksum();
        self.bytes[self.tcp_offset..][CHECKSUM].copy_from_slice(&checksum.to_be_bytes());
        self
    }

    /// Returns the RST with which a closed port responds to this SYN.
    pub(super) fn reset(mut self) -> Self {
        let ((from, to), segment) = (self.ports(), &mut self.bytes[self.tcp_offset..]);
        let sequence = u32::from_be_bytes([segment[4], segment[5], segment[6], segment[7]]);
        segment[4..12].copy_from_slice(&[[0; 4], sequence.wrapping_add(1).to_be_bytes()].concat());
        segment[FLAGS] = RST | ACK;
        self.reflected((to, from))
    }

    /// Returns a packet that only wakes a scanner's packet capture. It is an RST from this SYN's
    /// destination with both ports zero, so it matches no probe and gets no response.
    pub(super) fn heartbeat(self) -> Self {
        // `reset` has already swapped the addresses, and each reflection swaps them again, so it
        // takes two to change only the ports.
        let outbound = self.reset().reflected((0, 0));
        outbound.reflected((0, 0))
    }

    /// Computes the TCP checksum, which is 0 if the packet already holds the correct one.
    fn checksum(&self) -> u16 {
        let segment = &self.bytes[self.tcp_offset..];
        let words = |bytes: &[u8]| -> u64 {
            bytes
                .chunks(2)
                .map(|pair| u64::from(pair[0]) << 8 | u64::from(pair.get(1).copied().unwrap_or(0)))
                .sum()
        };
        let mut sum = words(&self.bytes[self.addresses.clone()])
            + u64::from(TCP)
            + segment.len() as u64
            + words(segment);
        while sum > 0xffff {
            sum = (sum >> 16) + (sum & 0xffff);
        }
        !(sum as u16)
    }
}

const TCP: u8 = 6;
const FLAGS: usize = 13;
const CHECKSUM: Range<usize> = 16..18;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_are_refused_or_can_be_sent_back(first in 0x44..0x62u8, mut bytes in vec(any::<u8>(), 10..90)) {
            let protocol = if first < 0x60 { [0, 0, 64, TCP] } else { [TCP, 64, 0, 0] };
            bytes[0] = first;
            bytes[6..10].copy_from_slice(&protocol);
            if let Some(packet) = Packet::read(&bytes) {
                let (reflected, reset) = (packet.clone().reflected((1, 2)), packet.clone().reset());
                prop_assert_eq!((reflected.ports(), reflected.checksum(), reset.checksum()), ((1, 2), 0, 0));
                prop_assert_eq!(reflected.reflected((3, 4)).destination(), packet.destination());
                let heartbeat = packet.clone().heartbeat();
                prop_assert_eq!((heartbeat.ports(), heartbeat.checksum()), ((0, 0), 0));
                prop_assert_eq!(heartbeat.destination(), reset.destination());
                prop_assert!(!reset.opens_connection());
            }
        }
    }
}
