//! Messages and any number of byte streams on one connection. Both ends use this, and neither trusts the other.
//!
//! A frame is its kind, a channel and a length, then that many bytes. A channel may have `WINDOW` bytes on
//! their way, so a slow reader holds up no other. Every end is a frame, since vsock bridges lose half-closes.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{SendFlags, Shutdown};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Channel;

const WINDOW: usize = 256 * 1024;
const PIECE: usize = 64 * 1024;
/// What a pipe that polls as writable takes without blocking.
const GENTLE_PIECE: usize = 4096;
const HEADER: usize = 9;
/// Arguments and variables can be some megabytes, and each of their bytes is a number in JSON.
const LONGEST_FRAME: usize = 32 << 20;
/// With this much unsent, no source is read.
const BACKLOG: usize = 1 << 20;

const MESSAGE: u8 = b'm';
const DATA: u8 = b'd';
/// The receiver has passed on this many bytes.
const CREDIT: u8 = b'c';
/// The sender's source has ended.
const END: u8 = b'e';
/// The sender's sink is broken.
const SINK_CLOSED: u8 = b'x';
const RESET: u8 = b'r';

/// What a channel is joined to at this end.
pub struct Port {
    source: Option<Arc<OwnedFd>>,
    sink: Option<Arc<OwnedFd>>,
    is_socket: bool,
    may_block: bool,
    is_paused: bool,
    /// Has arrived, and waits for the sink.
    queue: VecDeque<u8>,
    has_ended: bool,
    on_their_way: usize,
    sent: u64,
}

impl Port {
    /// A connected socket, both ways.
    pub fn socket(socket: OwnedFd) -> io::Result<Self> {
        let socket = Arc::new(socket);
        Ok(Self { is_socket: true, ..Self::own(Some(socket.clone()), Some(socket))? })
    }

    /// Descriptors that nobody else uses.
    pub fn own(source: Option<Arc<OwnedFd>>, sink: Option<Arc<OwnedFd>>) -> io::Result<Self> {
        source.iter().chain(&sink).try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        Ok(Self { may_block: false, ..Self::shared(source, sink) })
    }

    /// Descriptors that other processes have too, and that must therefore stay blocking.
    pub fn shared(source: Option<Arc<OwnedFd>>, sink: Option<Arc<OwnedFd>>) -> Self {
        let (queue, has_ended, on_their_way, sent) = Default::default();
        Self {
            source,
            sink,
            is_socket: false,
            may_block: true,
            is_paused: false,
            queue,
            has_ended,
            on_their_way,
            sent,
        }
    }

    /// Writes what the sink takes now, and says how much that was.
    fn deliver(&mut self) -> io::Result<usize> {
        let before = self.queue.len();
        while let (Some(sink), (bytes @ [_, ..], _)) = (&self.sink, self.queue.as_slices()) {
            let written = match (self.may_block, self.is_socket) {
                (true, _) if !is_ready(sink.as_fd(), PollFlags::OUT) => break,
                (true, _) => rustix::io::write(sink, bytes.get(..GENTLE_PIECE).unwrap_or(bytes)),
                (_, true) => rustix::net::send(sink, bytes, SendFlags::NOSIGNAL),
                _ => rustix::io::write(sink, bytes),
            };
            match written {
                Err(Errno::AGAIN | Errno::INTR) => break,
                written => drop(self.queue.drain(..written?)),
            }
        }
        if let Some(sink) = self.sink.take_if(|_| self.has_ended && self.queue.is_empty())
            && self.is_socket
        {
            let _ = rustix::net::shutdown(sink, Shutdown::Write);
        }
        Ok(before - self.queue.len())
    }
}

/// One end of a connection. Its user calls [`wait`](Self::wait), [`transfer`](Self::transfer) and
/// [`take`](Self::take) in turn.
pub struct Multiplexer {
    socket: OwnedFd,
    incoming: Vec<u8>,
    /// How much of `incoming` has been dealt with.
    taken: usize,
    is_closed: bool,
    outgoing: VecDeque<u8>,
    ports: BTreeMap<Channel, Port>,
    readable: Vec<Channel>,
    piece: Vec<u8>,
}

impl Multiplexer {
    /// Takes over a connected socket.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let (incoming, taken, is_closed, outgoing, ports, readable) = Default::default();
        Ok(Self {
            socket,
            incoming,
            taken,
            is_closed,
            outgoing,
            ports,
            readable,
            piece: Vec::with_capacity(PIECE),
        })
    }

    /// Queues a message.
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        push(&mut self.outgoing, MESSAGE, 0, &serde_json::to_vec(message)?);
        Ok(())
    }

    /// Starts to carry a channel.
    pub fn join(&mut self, channel: Channel, port: Port) {
        self.ports.insert(channel, port);
    }

    /// Breaks a channel off, so that the program at the far end sees a reset.
    pub fn reset(&mut self, channel: Channel) {
        self.ports.remove(&channel);
        push(&mut self.outgoing, RESET, channel, &[]);
    }

    /// Stops or resumes reading a channel's source.
    pub fn pause(&mut self, channel: Channel, is_paused: bool) {
        self.ports.entry(channel).and_modify(|port| port.is_paused = is_paused);
        self.readable.retain(|other| *other != channel || !is_paused);
    }

    /// How many channels are open.
    pub fn open_channels(&self) -> usize {
        self.ports.len()
    }

    /// The channels with bytes that their sink has not taken yet.
    pub fn undelivered(&self) -> impl Iterator<Item = Channel> {
        self.ports.iter().filter(|(_, port)| !port.queue.is_empty()).map(|(channel, _)| *channel)
    }

    /// The channels whose source has something to read, each with how much it has sent so far.
    pub fn unread(&self) -> impl Iterator<Item = (Channel, u64)> {
        let has_more =
            |port: &Port| port.source.as_ref().is_some_and(|end| is_ready(end.as_fd(), PollFlags::IN));
        self.ports.iter().filter(move |(_, port)| has_more(port)).map(|(channel, port)| (*channel, port.sent))
    }

    /// Sends what the socket takes now, and says whether that was all.
    pub fn flush(&mut self) -> bool {
        while let (bytes @ [_, ..], _) = self.outgoing.as_slices() {
            match rustix::net::send(&self.socket, bytes, SendFlags::NOSIGNAL) {
                Ok(sent) => drop(self.outgoing.drain(..sent)),
                Err(Errno::AGAIN | Errno::INTR) => return false,
                // What the peer said before it went is still to be read.
                Err(_) => self.outgoing.clear(),
            }
        }
        true
    }

    /// Waits until something can move or one of `others` is readable, and says which of those are.
    pub fn wait(&mut self, others: &[BorrowedFd<'_>], max_wait: Option<Duration>) -> io::Result<Vec<bool>> {
        let sending = if self.flush() { PollFlags::empty() } else { PollFlags::OUT };
        let has_room = self.outgoing.len() < BACKLOG;
        let sources =
            self.ports.iter().filter(|(_, port)| has_room && !port.is_paused && port.on_their_way < WINDOW);
        let (channels, mut polled): (Vec<Channel>, Vec<_>) = sources
            .filter_map(|(channel, port)| Some((*channel, PollFd::new(port.source.as_ref()?, PollFlags::IN))))
            .unzip();
        let sinks = self.ports.values().filter(|port| !port.queue.is_empty()).flat_map(|port| &port.sink);
        polled.extend(sinks.map(|sink| PollFd::new(sink, PollFlags::OUT)));
        polled.extend((!self.is_closed).then(|| PollFd::new(&self.socket, PollFlags::IN | sending)));
        let first_other = polled.len();
        polled.extend(others.iter().map(|other| PollFd::new(other, PollFlags::IN)));
        match poll(&mut polled, max_wait.and_then(|time| Timespec::try_from(time).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready = || polled.iter().map(|polled| !polled.revents().is_empty());
        self.readable =
            channels.into_iter().zip(ready()).filter_map(|(channel, is)| is.then_some(channel)).collect();
        Ok(ready().skip(first_other).collect())
    }

    /// Moves what can move without waiting.
    pub fn transfer(&mut self) -> io::Result<()> {
        for channel in std::mem::take(&mut self.readable) {
            self.read_source(channel);
        }
        for (channel, port) in &mut self.ports {
            deliver(*channel, port, &mut self.outgoing);
        }
        self.ports.retain(|_, port| port.source.is_some() || port.sink.is_some());
        if self.outgoing.len() > 2 * LONGEST_FRAME {
            return Err(broken("it does not read"));
        }
        self.incoming.drain(..std::mem::take(&mut self.taken));
        self.incoming.reserve(WINDOW);
        match rustix::io::read(&self.socket, spare_capacity(&mut self.incoming)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
            _ => self.is_closed = true,
        }
        Ok(())
    }

    /// The next message, after the bytes that came before it have gone to their channels.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        while let Some((kind, channel, body)) = frame(self.incoming.get(self.taken..).unwrap_or_default())? {
            self.taken += HEADER + body.len();
            if kind == MESSAGE {
                return serde_json::from_slice(body)
                    .map(Some)
                    .map_err(|_| broken("a message makes no sense"));
            }
            // Frames cross, so one may be for a channel that has just been closed.
            let Some(port) = self.ports.get_mut(&channel) else { continue };
            match (kind, body) {
                (DATA, _) if port.queue.len() + body.len() > WINDOW => {
                    return Err(broken("it sent too much"));
                }
                (DATA, _) => port.queue.extend(port.sink.as_ref().map_or(&[][..], |_| body)),
                (CREDIT, &[a, b, c, d]) => {
                    port.on_their_way =
                        port.on_their_way.saturating_sub(u32::from_be_bytes([a, b, c, d]) as usize);
                }
                (END, _) => port.has_ended = true,
                (SINK_CLOSED, _) => port.source = None,
                (RESET, _) => {
                    for end in
                        port.source.take().into_iter().chain(port.sink.take()).filter(|_| port.is_socket)
                    {
                        let _ = rustix::net::sockopt::set_socket_linger(end, Some(Duration::ZERO));
                    }
                    port.queue.clear();
                }
                _ => return Err(broken("a frame is of no known kind")),
            }
            deliver(channel, port, &mut self.outgoing);
        }
        Ok(None)
    }

    /// Whether the peer has hung up.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn read_source(&mut self, channel: Channel) {
        let Some(port) = self.ports.get_mut(&channel) else { return };
        let Some(source) = &port.source else { return };
        self.piece.resize(PIECE, 0);
        let room = self.piece.get_mut(..PIECE.min(WINDOW - port.on_their_way)).unwrap_or_default();
        match rustix::io::read(source, &mut *room) {
            Ok(length @ 1..) => {
                push(&mut self.outgoing, DATA, channel, room.get(..length).unwrap_or_default());
                port.on_their_way += length;
                port.sent += length as u64;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            _ => {
                port.source = None;
                push(&mut self.outgoing, END, channel, &[]);
            }
        }
    }
}

fn deliver(channel: Channel, port: &mut Port, outgoing: &mut VecDeque<u8>) {
    match port.deliver() {
        Ok(0) => {}
        Ok(count) => push(outgoing, CREDIT, channel, &(count as u32).to_be_bytes()),
        Err(_) => {
            (port.sink, port.queue) = Default::default();
            push(outgoing, SINK_CLOSED, channel, &[]);
        }
    }
}

fn push(outgoing: &mut VecDeque<u8>, kind: u8, channel: Channel, body: &[u8]) {
    for part in [&[kind][..], &channel.to_be_bytes(), &(body.len() as u32).to_be_bytes(), body] {
        outgoing.extend(part);
    }
}

/// The first frame, if it is whole.
fn frame(bytes: &[u8]) -> io::Result<Option<(u8, Channel, &[u8])>> {
    let Some((&[kind, a, b, c, d, length @ ..], rest)) = bytes.split_first_chunk::<HEADER>() else {
        return Ok(None);
    };
    match u32::from_be_bytes(length) as usize {
        length if length > LONGEST_FRAME => Err(broken("a frame is too long")),
        length => Ok(rest.get(..length).map(|body| (kind, u32::from_be_bytes([a, b, c, d]), body))),
    }
}

fn is_ready(descriptor: BorrowedFd<'_>, wanted: PollFlags) -> bool {
    poll(&mut [PollFd::new(&descriptor, wanted)], Some(&Timespec::default())) == Ok(1)
}

fn broken(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the other end broke the protocol: {how}"))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    fn turn(mux: &mut Multiplexer) -> io::Result<Option<String>> {
        mux.wait(&[], Some(Duration::ZERO))?;
        mux.transfer()?;
        mux.take()
    }

    fn joined(mux: &mut Multiplexer, channel: Channel) -> UnixStream {
        let (ours, theirs) = UnixStream::pair().unwrap();
        mux.join(channel, Port::socket(theirs.into()).unwrap());
        ours
    }

    #[test]
    fn a_stalled_channel_holds_up_no_other_and_an_end_goes_one_way() {
        let (one, other) = UnixStream::pair().unwrap();
        let mut wires = [one, other].map(|end| Multiplexer::new(end.into()).unwrap());
        let [mut flood, _unread] = wires.each_mut().map(|mux| joined(mux, 4));
        let [mut asker, mut answerer] = wires.each_mut().map(|mux| joined(mux, 6));
        let mut settle = || (0..8).for_each(|_| wires.iter_mut().for_each(|mux| drop(turn(mux).unwrap())));
        flood.set_nonblocking(true).unwrap();
        let mut flooded = 0;
        while let Ok(length) = flood.write(&[0; PIECE]) {
            flooded += length;
            assert!(flooded < 64 * WINDOW, "nothing holds the writer back");
            settle();
        }

        let mut heard = String::new();
        asker.write_all(b"ping").and_then(|()| asker.shutdown(std::net::Shutdown::Write)).unwrap();
        settle();
        answerer.read_to_string(&mut heard).and_then(|_| answerer.write_all(b"pong")).unwrap();
        drop(answerer);
        settle();
        asker.read_to_string(&mut heard).unwrap();
        assert_eq!(heard, "pingpong");
    }

    #[test]
    fn a_peer_that_breaks_the_rules_is_an_error() {
        let framed = |kind, body: &[u8]| {
            let mut bytes = VecDeque::new();
            push(&mut bytes, kind, 4, body);
            Vec::from(bytes)
        };
        for (bytes, fault) in [
            (framed(DATA, &[0; WINDOW + 1]), "too much"),
            (framed(b'?', b""), "no known kind"),
            (framed(MESSAGE, b"{"), "no sense"),
            (vec![0xff; HEADER], "too long"),
        ] {
            let (mut peer, ours) = UnixStream::pair().unwrap();
            let mut mux = Multiplexer::new(ours.into()).unwrap();
            let _port = joined(&mut mux, 4);
            let writer = std::thread::spawn(move || peer.write_all(&bytes));
            let error = std::iter::repeat_with(|| turn(&mut mux)).find_map(Result::err).unwrap();
            assert!(error.to_string().contains(fault), "{error}");
            writer.join().unwrap().unwrap();
        }
    }
}
