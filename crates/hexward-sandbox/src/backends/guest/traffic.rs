//! Passes a guest's connections and queries to the proxy, and the proxy's requests back.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::guest::{Channel, ListenerKind, Order, TERMINAL};
use hexward_protocol::proxy::{FromGuest, ToGuest};
use hexward_protocol::unix::short_path;

use crate::network::GuestGateway;

/// More than an agent opens by itself. It bounds what a guest can make this process hold.
const MOST_CHANNELS: usize = 1100;
const LONGEST_QUERY: usize = 1024;

pub(super) struct Traffic {
    pub gateway: Arc<GuestGateway>,
    sockets: Vec<PathBuf>,
    /// What the proxy has had no room for yet.
    waiting: VecDeque<(FromGuest, Option<OwnedFd>)>,
    last_inbound: Channel,
}

impl Traffic {
    pub fn new(gateway: Arc<GuestGateway>, sockets: Vec<PathBuf>) -> Self {
        Self { gateway, sockets, waiting: VecDeque::new(), last_inbound: TERMINAL }
    }

    pub fn connect(&mut self, channel: Channel, kind: ListenerKind, mux: &mut Multiplexer) -> io::Result<()> {
        if channel <= TERMINAL || channel % 2 == 1 {
            return Err(io::Error::other("it opened a channel that is not its own"));
        }
        let has_room = mux.open_channels() < MOST_CHANNELS && self.waiting.len() < MOST_CHANNELS;
        match has_room.then(|| self.socket_for(channel, kind).and_then(Port::socket)) {
            Some(Ok(port)) => mux.join(channel, port),
            _ => mux.reset(channel),
        }
        Ok(())
    }

    fn socket_for(&mut self, id: Channel, kind: ListenerKind) -> io::Result<OwnedFd> {
        let to = match kind {
            ListenerKind::Proxy => None,
            ListenerKind::Direct(address) => Some(address),
            ListenerKind::Socket(position) => {
                let (_folder, path) = short_path(self.sockets.get(position).ok_or(io::ErrorKind::NotFound)?)?;
                return UnixStream::connect(path).map(OwnedFd::from);
            }
        };
        let (ours, theirs) = UnixStream::pair()?;
        self.waiting.push_back((FromGuest::Connection { id, to }, Some(theirs.into())));
        Ok(ours.into())
    }

    pub fn ask(&mut self, from: SocketAddr, packet: Vec<u8>) {
        if packet.len() <= LONGEST_QUERY && self.waiting.len() < MOST_CHANNELS {
            self.waiting.push_back((FromGuest::Query(from, packet), None));
        }
    }

    /// Gives the proxy what it takes now, and says whether that was all.
    pub fn hand_over(&mut self) -> bool {
        while let Some((arrival, socket)) = self.waiting.front() {
            match self.gateway.send(arrival, socket.as_ref().map(AsFd::as_fd)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                _ => drop(self.waiting.pop_front()),
            }
        }
        true
    }

    /// Says whether the proxy's side is still there.
    pub fn serve_requests(&mut self, mux: &mut Multiplexer) -> io::Result<bool> {
        let mut has_heard = false;
        while let Some((request, socket)) = self.gateway.next_request() {
            has_heard = true;
            match (request, socket) {
                (ToGuest::Listen(address), _) => mux.send(&Order::Listen(address))?,
                (ToGuest::Answer(to, packet), _) => mux.send(&Order::Answer { to, packet })?,
                (ToGuest::Reset(channel), _) => mux.reset(channel),
                (ToGuest::Visit(port), Some(visitor)) if mux.open_channels() < MOST_CHANNELS => {
                    self.last_inbound = self.last_inbound.checked_add(2).unwrap_or(TERMINAL + 2);
                    mux.join(self.last_inbound, Port::socket(visitor)?);
                    mux.send(&Order::Visit { channel: self.last_inbound, port })?;
                }
                (ToGuest::Visit(_), _) => {}
            }
        }
        Ok(has_heard)
    }
}
