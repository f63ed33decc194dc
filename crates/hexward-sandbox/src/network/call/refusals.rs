//! Notices direct connections that found nobody listening, so that they can be explained.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use libc::{BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W, sock_filter};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, ipproto};

const RESET_AND_ACK: u32 = 0x14;
const HEADERS: usize = 80;
const LISTENING: &str = "0A";

/// Passes only the reset that answers a connection attempt.
const FILTER: [sock_filter; 7] = [
    step(BPF_LDX | BPF_B | BPF_MSH, 0, 0), // where the TCP header starts
    step(BPF_LD | BPF_B | BPF_IND, 13, 0), // its flags
    step(BPF_JMP | BPF_JEQ | BPF_K, RESET_AND_ACK, 3),
    step(BPF_LD | BPF_W | BPF_IND, 4, 0), // its sequence number, which is zero in no other reset
    step(BPF_JMP | BPF_JEQ | BPF_K, 0, 1),
    step(BPF_RET | BPF_K, HEADERS as u32, 0),
    step(BPF_RET | BPF_K, 0, 0),
];

const fn step(code: u32, k: u32, skip_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k }
}

/// Made inside the namespace. Allocates nothing.
pub(super) fn watcher() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::INET, SocketType::RAW, flags, Some(ipproto::TCP))?;
    hexward_sys::attach_socket_filter(socket.as_fd(), &FILTER)?;
    Ok(socket)
}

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
