//! Makes a command's sockets in its network namespace, and hands them out of it.
//!
//! [`open_listeners`] runs in a clone of a process that may have other threads, so it neither allocates nor locks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use hexward_protocol::proxy::ListenerKind;
use hexward_protocol::unix;
use rustix::fs::{Mode, OFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::guest::{self, GuestGateway};
use super::{netlink, refusals};

/// Above the range from which the kernel picks ports, and used by nothing well known.
pub(super) const PROXY_PORT: u16 = 61080;
/// Listed addresses beyond these are reached through the proxy variables only.
pub(super) const MAX_ADDRESSES: usize = 100;
/// An address as IPv6, and a port.
const ENTRY: usize = 18;
/// The namespaces, the watcher, the proxy and the resolver.
const FIXED: usize = 5;

/// What is to be made.
pub(super) struct ListenerSpec {
    /// Whether the namespace is new.
    pub fresh: bool,
    pub own_address: Ipv4Addr,
    pub addresses: Vec<SocketAddr>,
}

/// What was made.
pub(super) struct Sockets {
    pub reach: Reach,
    /// Sees refused connections, where the kernel offers that.
    pub watcher: Option<OwnedFd>,
    pub listeners: Vec<(ListenerKind, OwnedFd)>,
}

/// How the network that they belong to is reached.
pub(super) enum Reach {
    Namespaces {
        user: OwnedFd,
        net: OwnedFd,
    },
    /// The far ends stay open, so that their closing is not taken for a knock.
    Guest {
        _gateway: Arc<GuestGateway>,
    },
}

impl Sockets {
    /// Where the connections that were refused since the last call were going.
    pub fn refused(&self) -> Vec<SocketAddr> {
        let read = if matches!(self.reach, Reach::Guest { .. }) { guest::refused } else { refusals::refused };
        self.watcher.iter().flat_map(read).collect()
    }
}

impl ListenerSpec {
    /// Our end of the channel, and the launcher's, where the order already waits.
    pub fn order(&self) -> io::Result<(UnixStream, UnixStream)> {
        let mut order = vec![self.fresh.into()];
        order.extend(self.own_address.octets());
        for address in self.addresses.iter().take(MAX_ADDRESSES) {
            order.extend(match address.ip() {
                IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                IpAddr::V6(address) => address.octets(),
            });
            order.extend(address.port().to_be_bytes());
        }
        let channel = UnixStream::pair()?;
        unix::send(channel.0.as_fd(), &order, &[])?;
        Ok(channel)
    }

    pub fn collect(channel: &UnixStream) -> io::Result<Sockets> {
        let (mut has_watcher, mut made) = ([0], Vec::new());
        unix::receive(channel.as_fd(), &mut has_watcher, &mut made)?;
        let mut made = made.into_iter();
        let (user, net) =
            made.next().zip(made.next()).ok_or_else(|| io::Error::other("its launcher ended early"))?;
        let watcher = if has_watcher == [1] { made.next() } else { None };
        let listeners = [ListenerKind::Proxy, ListenerKind::Dns]
            .into_iter()
            .chain(std::iter::repeat(ListenerKind::Direct));
        Ok(Sockets {
            reach: Reach::Namespaces { user, net },
            watcher,
            listeners: listeners.zip(made).collect(),
        })
    }
}

/// Carries out the order on `channel`. The caller is in the namespaces, with its capabilities and a `/proc`.
pub(crate) fn open_listeners(channel: BorrowedFd<'_>) -> io::Result<()> {
    let mut buffer = [0; 5 + MAX_ADDRESSES * ENTRY];
    let length = rustix::io::read(channel, &mut buffer)?;
    let order = buffer.get(..length).and_then(|order| order.split_first_chunk());
    let (&[fresh, own_address @ ..], entries): (&[u8; 5], _) = order.ok_or(rustix::io::Errno::INVAL)?;
    if fresh == 1 {
        netlink::set_up_loopback()?;
    }

    let namespace = |path| rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let (user, network) = (namespace(c"/proc/self/ns/user")?, namespace(c"/proc/self/ns/net")?);
    let watcher = refusals::watcher().ok();
    let proxy = listener((own_address, PROXY_PORT).into(), false)?;
    let resolver = net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    net::bind(&resolver, &SocketAddr::from((own_address, 53)))?;
    let mut direct = [const { None }; MAX_ADDRESSES];
    for (slot, &[address @ .., high, low]) in direct.iter_mut().zip(entries.as_chunks::<ENTRY>().0) {
        // If a server of the session has the port, it keeps it.
        *slot =
            listener((Ipv6Addr::from(address).to_canonical(), u16::from_be_bytes([high, low])).into(), true)
                .ok();
    }

    let made = [&user, &network]
        .into_iter()
        .chain(&watcher)
        .chain([&proxy, &resolver])
        .chain(direct.iter().flatten());
    let mut all = [channel; FIXED + MAX_ADDRESSES];
    let count = all.iter_mut().zip(made).map(|(slot, made)| *slot = made.as_fd()).count();
    unix::send(channel, &[watcher.is_some().into()], all.get(..count).unwrap_or_default())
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
