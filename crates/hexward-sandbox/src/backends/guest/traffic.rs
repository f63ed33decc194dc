//! Passes a guest's connections and queries to the proxy, and the proxy's errands back.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use hexward_protocol::guest::wire::{Port, Wire};
use hexward_protocol::guest::{Channel, Door, Order, TERMINAL};
use hexward_protocol::proxy::{Arrival, Errand};
use hexward_protocol::unix::short_path;

use crate::network::GuestDoor;

/// More than an agent opens by itself. It bounds what a guest can make this process hold.
const MOST_CHANNELS: usize = 1100;
const LONGEST_QUERY: usize = 1024;

pub(super) struct Traffic {
    pub door: Arc<GuestDoor>,
    sockets: Vec<PathBuf>,
    /// What the proxy has had no room for yet.
    waiting: VecDeque<(Arrival, Option<OwnedFd>)>,
    last_visit: Channel,
}

impl Traffic {
    pub fn new(door: Arc<GuestDoor>, sockets: Vec<PathBuf>) -> Self {
        Self { door, sockets, waiting: VecDeque::new(), last_visit: TERMINAL }
    }

    pub fn connect(&mut self, channel: Channel, door: Door, wire: &mut Wire) -> io::Result<()> {
        if channel <= TERMINAL || channel % 2 == 1 {
            return Err(io::Error::other("it opened a channel that is not its own"));
        }
        let has_room = wire.open_channels() < MOST_CHANNELS && self.waiting.len() < MOST_CHANNELS;
        match has_room.then(|| self.socket_for(channel, door).and_then(Port::socket)) {
            Some(Ok(port)) => wire.join(channel, port),
            _ => wire.reset(channel),
        }
        Ok(())
    }

    fn socket_for(&mut self, id: Channel, door: Door) -> io::Result<OwnedFd> {
        let to = match door {
            Door::Proxy => None,
            Door::Direct(address) => Some(address),
            Door::Socket(position) => {
                let (_folder, path) = short_path(self.sockets.get(position).ok_or(io::ErrorKind::NotFound)?)?;
                return UnixStream::connect(path).map(OwnedFd::from);
            }
        };
        let (ours, theirs) = UnixStream::pair()?;
        self.waiting.push_back((Arrival::Connection { id, to }, Some(theirs.into())));
        Ok(ours.into())
    }

    pub fn ask(&mut self, from: SocketAddr, packet: Vec<u8>) {
        if packet.len() <= LONGEST_QUERY && self.waiting.len() < MOST_CHANNELS {
            self.waiting.push_back((Arrival::Query(from, packet), None));
        }
    }

    /// Gives the proxy what it takes now, and says whether that was all.
    pub fn hand_over(&mut self) -> bool {
        while let Some((arrival, socket)) = self.waiting.front() {
            match self.door.send(arrival, socket.as_ref().map(AsFd::as_fd)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                _ => drop(self.waiting.pop_front()),
            }
        }
        true
    }

    /// Says whether the proxy's side is still there.
    pub fn run_errands(&mut self, wire: &mut Wire) -> io::Result<bool> {
        let mut has_heard = false;
        while let Some((errand, socket)) = self.door.next_errand() {
            has_heard = true;
            match (errand, socket) {
                (Errand::Listen(address), _) => wire.send(&Order::Listen(address))?,
                (Errand::Answer(to, packet), _) => wire.send(&Order::Answer { to, packet })?,
                (Errand::Reset(channel), _) => wire.reset(channel),
                (Errand::Visit(port), Some(visitor)) if wire.open_channels() < MOST_CHANNELS => {
                    self.last_visit = self.last_visit.checked_add(2).unwrap_or(TERMINAL + 2);
                    wire.join(self.last_visit, Port::socket(visitor)?);
                    wire.send(&Order::Visit { channel: self.last_visit, port })?;
                }
                (Errand::Visit(_), _) => {}
            }
        }
        Ok(has_heard)
    }
}
