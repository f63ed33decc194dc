//! Makes a command's sockets in its network namespace, and hands them out of it.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use hexward_protocol::address::OWN_ADDRESS;
use hexward_protocol::init::{ListenerSpec, MAX_DIRECT_LISTENERS, PROXY_PORT};
use hexward_protocol::unix;
use hexward_sys::netlink::Loopback;
use libc::{BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W, sock_filter};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, ipproto, sockopt};

use crate::namespaces;

/// Only there so that programs take the sandbox to have IPv6, and try `::1` for `localhost`.
const OWN_IPV6_ADDRESS: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
const RESET_AND_ACK: u32 = 0x14;
/// The longest IP header, and a TCP header without options.
const HEADERS: u32 = 80;

/// Passes only the reset that answers a connection attempt.
const FILTER: [sock_filter; 7] = [
    step(BPF_LDX | BPF_B | BPF_MSH, 0, 0), // where the TCP header starts
    step(BPF_LD | BPF_B | BPF_IND, 13, 0), // its flags
    step(BPF_JMP | BPF_JEQ | BPF_K, RESET_AND_ACK, 3),
    step(BPF_LD | BPF_W | BPF_IND, 4, 0), // its sequence number, which is zero in no other reset
    step(BPF_JMP | BPF_JEQ | BPF_K, 0, 1),
    step(BPF_RET | BPF_K, HEADERS, 0),
    step(BPF_RET | BPF_K, 0, 0),
];

const fn step(code: u32, k: u32, skip_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k }
}

/// The caller is in the namespaces, with its capabilities and a `/proc`.
pub(crate) fn open_listeners(
    spec: &ListenerSpec,
    is_new_namespace: bool,
    supervisor: OwnedFd,
) -> io::Result<()> {
    if is_new_namespace {
        let loopback = Loopback::open()?;
        loopback.set_up()?;
        loopback.add_address(OWN_ADDRESS.into(), 32)?;
        // The kernel may have no IPv6.
        let _ = loopback.add_address(OWN_IPV6_ADDRESS.into(), 128);
        loopback.take_all_addresses()?;
    }
    let mut made = vec![namespaces::own("user")?, namespaces::own("net")?];
    let watcher = refusal_watcher().ok();
    let has_watcher = watcher.is_some();
    made.extend(watcher);
    made.push(listener((spec.own_address, PROXY_PORT).into(), false)?);
    let resolver = net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    net::bind(&resolver, &SocketAddr::from((spec.own_address, 53)))?;
    made.push(resolver);
    made.extend(direct_listeners(spec));
    unix::send(supervisor.as_fd(), &[has_watcher.into()], &made.iter().map(AsFd::as_fd).collect::<Vec<_>>())
}

/// If a server of the session has a port, it keeps it: at both of `localhost`'s addresses, if it has one.
fn direct_listeners(spec: &ListenerSpec) -> impl Iterator<Item = OwnedFd> {
    let addresses =
        spec.direct.iter().take(MAX_DIRECT_LISTENERS).map(|at| (at.ip().to_canonical(), at.port()));
    let tried: Vec<_> =
        addresses.map(SocketAddr::from).map(|address| (address, listener(address, true))).collect();
    let is_taken =
        |made: &io::Result<_>| made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse);
    let taken: Vec<u16> = tried
        .iter()
        .filter(|(at, made)| at.ip().is_loopback() && is_taken(made))
        .map(|(at, _)| at.port())
        .collect();
    let is_free = move |at: &SocketAddr| !(at.ip().is_loopback() && taken.contains(&at.port()));
    tried.into_iter().filter(move |(at, _)| is_free(at)).flat_map(|(_, made)| made)
}

/// Sees the connections that found nobody listening.
fn refusal_watcher() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::INET, SocketType::RAW, flags, Some(ipproto::TCP))?;
    hexward_sys::attach_socket_filter(socket.as_fd(), &FILTER)?;
    Ok(socket)
}

fn listener(address: SocketAddr, shared: bool) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    if shared {
        sockopt::set_socket_reuseaddr(&socket, true)?;
        sockopt::set_socket_reuseport(&socket, true)?;
    }
    net::bind(&socket, &address)?;
    net::listen(&socket, 1024)?;
    Ok(socket)
}
