//! Reads and rewrites the TCP ports of an IPv4 packet.

use std::ops::Range;

/// The number of TCP in an IP header.
const TCP: u8 = 6;
const PROTOCOL: usize = 9;
/// These are the positions of the two ports and of the checksum within a TCP header.
pub(super) const SOURCE: usize = 0;
pub(super) const DESTINATION: usize = 2;
const CHECKSUM: usize = 16;

/// Where the packet has its TCP header, up to the checksum. Returns `None` for any other protocol.
fn tcp_header(packet: &[u8]) -> Option<Range<usize>> {
    let start = usize::from(packet.first()? & 0xf) * 4;
    let end = start + CHECKSUM + 2;
    (packet.get(PROTOCOL) == Some(&TCP) && end <= packet.len()).then_some(start..end)
}

fn word(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([header[at], header[at + 1]])
}

/// The [`SOURCE`] or the [`DESTINATION`] port of a TCP packet.
pub(super) fn port(packet: &[u8], which: usize) -> Option<u16> {
    Some(word(&packet[tcp_header(packet)?], which))
}

/// Replaces one port of a TCP packet, and updates its checksum as RFC 1624 says.
pub(super) fn set_port(packet: &mut [u8], which: usize, new: u16) {
    let Some(header) = tcp_header(packet).map(|range| &mut packet[range]) else { return };
    let add = |a: u16, b: u16| {
        let (sum, carry) = a.overflowing_add(b);
        sum + u16::from(carry)
    };
    let checksum = !add(add(!word(header, CHECKSUM), !word(header, which)), new);
    header[CHECKSUM..CHECKSUM + 2].copy_from_slice(&checksum.to_be_bytes());
    header[which..which + 2].copy_from_slice(&new.to_be_bytes());
}
