//! Sets up a new network namespace, without allocating. The layouts are those of rtnetlink(7).

use std::io::{self, IoSlice};
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use hexward_protocol::proxy::OWN_ADDRESS;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
const HEADER: usize = 16;
const INET: u8 = libc::AF_INET as u8;

/// A second call changes nothing.
pub(crate) fn set_up_loopback() -> io::Result<()> {
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let up = libc::IFF_UP.to_ne_bytes();
    request(&socket, libc::RTM_SETLINK, [&[0; 4], &LOOPBACK, &up, &up])?;

    // With only 127.0.0.1, the C library takes the machine to have no IPv4 and fails some look-ups.
    let address = attribute(libc::IFA_LOCAL, OWN_ADDRESS.octets());
    request(&socket, libc::RTM_NEWADDR, [&[INET, 32, 0, libc::RT_SCOPE_UNIVERSE], &LOOPBACK, &address, &[]])?;

    // Every address is local. So a listener can stand at any listed one, and a connection to any other is
    // refused with a reset, which can be seen and explained. No packet has anywhere else to go.
    let (table, scope) = (libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST);
    let route = [INET, 0, 0, 0, table, libc::RTPROT_STATIC, scope, libc::RTN_LOCAL, 0, 0, 0, 0];
    let source = attribute(libc::RTA_PREFSRC, Ipv4Addr::LOCALHOST.octets());
    request(&socket, libc::RTM_NEWROUTE, [&route, &attribute(libc::RTA_OIF, LOOPBACK), &source, &[]])
}

fn attribute(kind: u16, [a, b, c, d]: [u8; 4]) -> [u8; 8] {
    let ([length_0, length_1], [kind_0, kind_1]) = (8_u16.to_ne_bytes(), kind.to_ne_bytes());
    [length_0, length_1, kind_0, kind_1, a, b, c, d]
}

fn request(socket: &OwnedFd, kind: u16, parts: [&[u8]; 4]) -> io::Result<()> {
    let length = (HEADER + parts.iter().map(|part| part.len()).sum::<usize>()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let [a, b, c, d] = parts;
    let (length, kind, flags) = (length.to_ne_bytes(), kind.to_ne_bytes(), flags.to_ne_bytes());
    rustix::io::writev(socket, &[&length[..], &kind, &flags, &[0; 8], a, b, c, d].map(IoSlice::new))?;

    let mut answer = [0; HEADER + 4];
    net::recv(socket, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        status if status == 0 || status == -libc::EEXIST => Ok(()),
        negative => Err(io::Error::from_raw_os_error(-negative)),
    }
}
