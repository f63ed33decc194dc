//! Notices direct connections that found nobody listening, so that they can be explained.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{self, RecvFlags};

const HEADERS: usize = 80;
const LISTENING: &str = "0A";

/// Where the connections that were refused since the last call were going.
pub(super) fn refused(watcher: &OwnedFd) -> Vec<SocketAddr> {
    let next = || {
        let mut packet = [0; HEADERS];
        net::recv(watcher, &mut packet, RecvFlags::empty()).ok().map(|_| packet)
    };
    let sender = |packet: [u8; HEADERS]| {
        let tcp = packet.get(usize::from(packet[0] & 15) * 4..)?;
        let address = Ipv4Addr::new(packet[12], packet[13], packet[14], packet[15]);
        Some((address, u16::from_be_bytes(*tcp.first_chunk()?)).into())
    };
    std::iter::from_fn(next).take(256).filter_map(sender).collect()
}

/// The ports on which the host has a server.
pub(super) fn host_ports() -> Vec<u16> {
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
