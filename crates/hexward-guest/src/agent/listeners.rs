//! The sockets at which a command reaches the host's proxy and resolver.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use hexward_protocol::guest as protocol;
use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::guest::{Channel, ListenerKind, Report, TERMINAL};
use rustix::net::SocketFlags;
use socket2::{Domain, Socket, Type};

use super::processes::{Event, Family};
use super::resolver::{self, Resolver};

/// With this many channels, further connections wait. The host carries a few more.
const MOST_CHANNELS: usize = 1024;
/// A server with a full queue must not hold up the command's streams for long.
const INBOUND_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Listeners {
    resolver: Resolver,
    listeners: Vec<(ListenerKind, OwnedFd)>,
    socket_files: Vec<PathBuf>,
    last_channel: Channel,
}

impl Listeners {
    pub fn open(wanted: &protocol::Listeners) -> io::Result<Self> {
        let resolver = Resolver::new(shared_socket(resolver::ADDRESS, Type::DGRAM))?;
        let socket_files = wanted.sockets.clone();
        let mut listeners =
            Self { resolver, listeners: Vec::new(), socket_files, last_channel: TERMINAL - 1 };
        if let Some(address) = wanted.proxy {
            listeners.listeners.push((ListenerKind::Proxy, listener(address)?));
        }
        wanted.direct.iter().chain([&resolver::ADDRESS]).for_each(|address| listeners.listen(*address));
        for (position, path) in wanted.sockets.iter().enumerate() {
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            listener.set_nonblocking(true)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
            listeners.listeners.push((ListenerKind::Socket(position), listener.into()));
        }
        Ok(listeners)
    }

    /// If a server of the session has the port, it keeps it.
    pub fn listen(&mut self, address: SocketAddr) {
        self.listeners.extend(listener(address).map(|listener| (ListenerKind::Direct(address), listener)));
    }

    pub fn answer(&self, to: SocketAddr, packet: &[u8]) {
        self.resolver.answer(to, packet);
    }

    /// The resolver, and then the listeners if there is room for a connection.
    pub fn awaited(&self, mux: &Multiplexer) -> impl Iterator<Item = BorrowedFd<'_>> + use<'_> {
        let has_room = mux.open_channels() < MOST_CHANNELS;
        let listeners = self.listeners.iter().filter(move |_| has_room);
        self.resolver.awaited().chain(listeners.map(|(_, listener)| listener.as_fd()))
    }

    /// Takes in what waits at the listeners that are `ready`, in the order of [`Self::awaited`].
    pub fn admit(
        &mut self,
        mut ready: impl Iterator<Item = bool>,
        family: &Family,
        mux: &mut Multiplexer,
    ) -> io::Result<()> {
        let (mut events, mut own) = (Vec::new(), Vec::new());
        if ready.by_ref().take(self.resolver.awaited().count()).filter(|is_ready| *is_ready).count() > 0 {
            events.extend(self.resolver.datagrams().map(|(from, packet)| Event::Query(from, packet)));
            for (from, packet) in self.resolver.streamed() {
                mux.send(&Report::Query { from, packet })?;
            }
        }
        for ((kind, listener), _) in self.listeners.iter().zip(ready).filter(|(_, is_ready)| *is_ready) {
            let room = MOST_CHANNELS.saturating_sub(mux.open_channels() + events.len() + own.len());
            let next = || rustix::net::accept_with(listener, SocketFlags::CLOEXEC).ok();
            for client in std::iter::from_fn(next).take(room) {
                match kind {
                    ListenerKind::Direct(_) => events.push(Event::Connection(client.into())),
                    _ => own.push((*kind, client)),
                }
            }
        }
        own.into_iter().try_for_each(|(kind, client)| self.carry(kind, client, mux))?;
        events
            .into_iter()
            .filter_map(|event| family.pass_to_sender(event))
            .try_for_each(|event| self.take(event, mux))
    }

    /// Sends a query or a direct connection of this command's to the host.
    pub fn take(&mut self, event: Event, mux: &mut Multiplexer) -> io::Result<()> {
        match event {
            Event::Query(from, packet) => mux.send(&Report::Query { from, packet }),
            Event::Connection(client) => match client.local_addr() {
                Ok(resolver::ADDRESS) => {
                    self.resolver.admit(client);
                    Ok(())
                }
                Ok(address) => self.carry(ListenerKind::Direct(address), client.into(), mux),
                Err(_) => Ok(()),
            },
            Event::Exited(_) | Event::Reaped => Ok(()),
        }
    }

    fn carry(&mut self, kind: ListenerKind, client: OwnedFd, mux: &mut Multiplexer) -> io::Result<()> {
        let _ = rustix::net::sockopt::set_tcp_nodelay(&client, true);
        self.last_channel = self.last_channel.checked_add(2).unwrap_or(TERMINAL + 1);
        mux.join(self.last_channel, Port::socket(client)?);
        mux.send(&Report::Connection { channel: self.last_channel, kind })
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        self.socket_files.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

/// Connects somebody on the host to a server on the guest's loopback.
pub(super) fn visit(channel: Channel, port: u16, mux: &mut Multiplexer) {
    let addresses: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let server =
        addresses.iter().find_map(|address| TcpStream::connect_timeout(address, INBOUND_TIMEOUT).ok());
    match server.and_then(|server| server.set_nodelay(true).and_then(|()| Port::socket(server.into())).ok()) {
        Some(port) => mux.join(channel, port),
        None => mux.reset(channel),
    }
}

fn listener(address: SocketAddr) -> io::Result<OwnedFd> {
    let socket = shared_socket(address, Type::STREAM)?;
    socket.listen(1024).map(|()| socket.into())
}

/// Each running command has its own socket at the same address.
fn shared_socket(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), None)?;
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into()).map(|()| socket)
}
