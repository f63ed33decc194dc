//! The guest's only network interface. The layouts are those of rtnetlink(7).

use std::io;
use std::net::Ipv4Addr;

use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
const OWN_ADDRESS: [u8; 4] = [198, 18, 0, 1];
/// The length of a netlink message's.
pub(super) const HEADER: usize = 16;

/// Brings the loopback up and makes every address local, as far as the agent's capabilities go.
pub(super) fn set_up() {
    let up = libc::IFF_UP.to_ne_bytes();
    let _ = request(libc::RTM_SETLINK, &[&[0; 4], &LOOPBACK, &up, &up]);
    let _ = take_all_addresses();
}

/// Lets a listener stand at any listed address. No packet has anywhere else to go.
pub(crate) fn take_all_addresses() -> io::Result<()> {
    let attribute =
        |kind: u16, value: [u8; 4]| [&8_u16.to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat();
    let (inet, own) = (libc::AF_INET as u8, attribute(libc::IFA_LOCAL, OWN_ADDRESS));
    let (table, scope) = (libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST);
    let route = [inet, 0, 0, 0, table, libc::RTPROT_STATIC, scope, libc::RTN_LOCAL, 0, 0, 0, 0];
    let source = attribute(libc::RTA_PREFSRC, Ipv4Addr::LOCALHOST.octets());
    let routed = request(libc::RTM_NEWROUTE, &[&route, &attribute(libc::RTA_OIF, LOOPBACK), &source]);
    // gVisor takes no routes, but holds all of a loopback's subnet to be local.
    request(libc::RTM_NEWADDR, &[&[inet, if routed.is_ok() { 32 } else { 0 }, 0, 0], &LOOPBACK, &own])
}

fn request(kind: u16, parts: &[&[u8]]) -> io::Result<()> {
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let (body, flags) = (parts.concat(), (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16);
    let length = (HEADER + body.len()) as u32;
    let header = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
    rustix::io::write(&socket, &[header, body].concat())?;
    let mut answer = [0; HEADER + 4];
    net::recv(&socket, &mut answer, RecvFlags::empty())?;
    match answer.last_chunk().map(|code| i32::from_ne_bytes(*code)) {
        Some(code @ ..0) => Err(io::Error::from_raw_os_error(-code)),
        _ => Ok(()),
    }
}
