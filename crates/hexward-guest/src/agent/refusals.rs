//! Notices the connections that the guest's network refuses.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fs, io};

use hexward_sys::netlink::refused_destination;
use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, ipproto};

const RESET_AND_ACK: u8 = 0x14;
/// The group in which Linux announces each IPv4 TCP socket that is destroyed.
const DESTROYED_TCP: u32 = 1;
/// A raw socket gets a copy of every packet. Left alone for this long, it drops most of a download.
const REST: Duration = Duration::from_millis(20);

/// Sees connections that found nobody listening.
pub(super) struct Watcher {
    socket: OwnedFd,
    /// Without the capability for a raw socket, it reads the notices of destroyed sockets. Those lack the port
    /// after a blocking `connect`.
    is_raw: bool,
    resting_until: Instant,
    unroutable_at_start: Option<u64>,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let raw = net::socket_with(AddressFamily::INET, SocketType::RAW, flags, Some(ipproto::TCP));
        let is_raw = raw.is_ok();
        let socket = raw.or_else(|_| {
            let socket =
                net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, Some(netlink::SOCK_DIAG))?;
            net::bind(&socket, &SocketAddrNetlink::new(0, DESTROYED_TCP)).map(|()| socket)
        })?;
        let unroutable_at_start = (!is_raw).then(unroutable).flatten();
        Ok(Self { socket, is_raw, resting_until: Instant::now(), unroutable_at_start })
    }

    /// What to wait on, or else for how long.
    pub fn awaited(&self) -> Result<BorrowedFd<'_>, Duration> {
        self.resting_until.checked_duration_since(Instant::now()).map_or(Ok(self.socket.as_fd()), Err)
    }

    /// Where the connections that were refused since the last call were going.
    pub fn refused(&mut self) -> Vec<SocketAddr> {
        let mut message = [0; 1024];
        let next = || {
            let (length, _) = net::recv(&self.socket, &mut message, RecvFlags::empty()).ok()?;
            let read = if self.is_raw { refusing_sender } else { refused_destination };
            Some(message.get(..length).and_then(read))
        };
        let refused = std::iter::from_fn(next).take(1024).flatten().collect();
        self.resting_until = Instant::now() + REST;
        refused
    }

    /// Whether a connection has had no route, where not every address is local.
    pub fn has_seen_unroutable(&self) -> bool {
        self.unroutable_at_start.is_some_and(|before| unroutable().is_some_and(|now| now > before))
    }
}

/// The sender of a reset that answers a connection attempt. No other reset has the sequence number zero.
fn refusing_sender(packet: &[u8]) -> Option<SocketAddr> {
    let tcp = packet.get(usize::from(packet.first()? & 15) * 4..)?;
    let address: [u8; 4] = *packet.get(12..)?.first_chunk()?;
    (*tcp.get(13)? == RESET_AND_ACK && tcp.get(4..8)? == [0; 4])
        .then_some((address, u16::from_be_bytes(*tcp.first_chunk()?)).into())
}

fn unroutable() -> Option<u64> {
    let table = fs::read_to_string("/proc/net/snmp").ok()?;
    let mut rows = table.lines().map(str::split_whitespace);
    rows.next()?.zip(rows.next()?).find(|(name, _)| *name == "OutNoRoutes")?.1.parse().ok()
}
