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
pub(in crate::network) fn host_ports() -> Vec<u16> {
    listening("self").into_iter().flatten().map(|(port, _)| port).collect()
}

/// The port and inode of each listening socket in the network of a process, named as in `/proc`.
pub(super) fn listening(process: &str) -> std::io::Result<Vec<(u16, u64)>> {
    let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
            u16::from_str_radix(local.rsplit(':').next()?, 16).ok().zip(inode.parse().ok())
        }
        _ => None,
    };
    let table = |name| std::fs::read_to_string(format!("/proc/{process}/net/{name}"));
    Ok([table("tcp")?, table("tcp6").unwrap_or_default()]
        .iter()
        .flat_map(|table| table.lines())
        .filter_map(socket)
        .collect())
}
