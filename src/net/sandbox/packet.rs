//! A TCP packet from a sandbox's tunnel, and the ways in which it is sent back in.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

/// Its bytes hold a whole IP header and a whole TCP header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Packet {
    bytes: Vec<u8>,
    /// Where the source and the destination address lie, one after the other.
    addresses: Range<usize>,
    tcp: usize,
}

impl Packet {
    /// `None` for another protocol, a fragment, or IPv6 with extension headers.
    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let (addresses, tcp) = match bytes {
            [first @ 0x45..=0x4f, _, _, _, _, _, 0 | 0x40, 0, _, TCP, ..] => (12..20, usize::from(first & 0xf) * 4),
            [0x60..=0x6f, _, _, _, _, _, TCP, ..] => (8..40, 40),
            _ => return None,
        };
        (bytes.len() >= tcp + 20).then(|| Self { bytes: bytes.to_vec(), addresses, tcp })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn destination(&self) -> Option<IpAddr> {
        let octets = &self.bytes[self.addresses.start + self.addresses.len() / 2..self.addresses.end];
        let ipv4 = <[u8; 4]>::try_from(octets).map(|octets| Ipv4Addr::from(octets).into());
        ipv4.or_else(|_| <[u8; 16]>::try_from(octets).map(|octets| Ipv6Addr::from(octets).into())).ok()
    }

    /// The source's, and the destination's.
    pub(super) fn ports(&self) -> (u16, u16) {
        let port = |at: usize| u16::from_be_bytes([self.bytes[self.tcp + at], self.bytes[self.tcp + at + 1]]);
        (port(0), port(2))
    }

    pub(super) fn opens_connection(&self) -> bool {
        self.bytes[self.tcp + FLAGS] & (SYN | ACK | RST) == SYN
    }

    /// The same packet as if its destination had sent it to its source, between these ports.
    pub(super) fn turned(mut self, (from, to): (u16, u16)) -> Self {
        let half = self.addresses.len() / 2;
        // The sum of the IP header stays as it is.
        self.bytes[self.addresses.clone()].rotate_left(half);
        let segment = &mut self.bytes[self.tcp..];
        segment[..4].copy_from_slice(&[from.to_be_bytes(), to.to_be_bytes()].concat());
        segment[CHECKSUM].fill(0);
        let checksum = self.checksum();
        self.bytes[self.tcp..][CHECKSUM].copy_from_slice(&checksum.to_be_bytes());
        self
    }

    /// What a closed port answers to this SYN.
    pub(super) fn refusal(mut self) -> Self {
        let ((from, to), segment) = (self.ports(), &mut self.bytes[self.tcp..]);
        let sequence = u32::from_be_bytes([segment[4], segment[5], segment[6], segment[7]]);
        segment[4..12].copy_from_slice(&[[0; 4], sequence.wrapping_add(1).to_be_bytes()].concat());
        segment[FLAGS] = RST | ACK;
        self.turned((to, from))
    }

    /// 0 for a packet whose checksum is right.
    fn checksum(&self) -> u16 {
        let segment = &self.bytes[self.tcp..];
        let words = |bytes: &[u8]| -> u64 {
            bytes.chunks(2).map(|pair| u64::from(pair[0]) << 8 | u64::from(pair.get(1).copied().unwrap_or(0))).sum()
        };
        let mut sum =
            words(&self.bytes[self.addresses.clone()]) + u64::from(TCP) + segment.len() as u64 + words(segment);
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
                let (turned, refusal) = (packet.clone().turned((1, 2)), packet.clone().refusal());
                prop_assert_eq!((turned.ports(), turned.checksum(), refusal.checksum()), ((1, 2), 0, 0));
                prop_assert_eq!(turned.turned((3, 4)).destination(), packet.destination());
                prop_assert!(!refusal.opens_connection());
            }
        }
    }
}
