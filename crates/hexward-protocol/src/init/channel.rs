//! Messages of any size, with any number of descriptors, over a socket that keeps packets apart.
//!
//! A packet's first byte says whether the message goes on. Orders and reports fit in one packet, so several threads
//! or processes may send those at once.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{AddressFamily, Shutdown, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::unix::{self, MAX_DESCRIPTORS};

const PACKET: usize = 32 << 10;
const LAST: u8 = 0;
const MORE: u8 = 1;

/// One end of the socket.
pub struct Channel(OwnedFd);

impl Channel {
    /// Both ends.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    /// Sends a message whole.
    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let (mut bytes, mut descriptors) = (bytes.chunks(PACKET - 1), descriptors.chunks(MAX_DESCRIPTORS));
        for left in (0..bytes.len().max(descriptors.len())).rev() {
            let packet = [&[if left == 0 { LAST } else { MORE }], bytes.next().unwrap_or_default()].concat();
            unix::send(self.as_fd(), &packet, descriptors.next().unwrap_or_default())?;
        }
        Ok(())
    }

    /// Sends a message that needs no answer. If the other end has gone there is nobody to tell.
    pub fn notify(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) {
        let _ = self.send(message, descriptors);
    }

    /// Waits for the next message. `None` once the other end has gone, or if it makes no sense.
    pub fn receive<T: DeserializeOwned>(&self) -> Option<(T, Vec<OwnedFd>)> {
        let (mut bytes, mut descriptors, mut packet) = (Vec::new(), Vec::new(), [0; PACKET]);
        loop {
            let length = match unix::receive(self.as_fd(), &mut packet, &mut descriptors) {
                // A peer that left messages unread resets the socket once; what it had sent is still there.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => continue,
                received => received.ok()?,
            };
            let (flag, body) = packet.get(..length)?.split_first()?;
            bytes.extend_from_slice(body);
            if *flag == LAST {
                return Some((postcard::from_bytes(&bytes).ok()?, descriptors));
            }
        }
    }

    /// Tells the first process to end everything. Its last reports can still be received.
    pub fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }
}

impl From<OwnedFd> for Channel {
    fn from(end: OwnedFd) -> Self {
        Self(end)
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Stands in a message for one of the descriptors that come with it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Slot(usize);

/// The descriptors that are to go with a message.
#[derive(Default)]
pub struct Outgoing<'a>(Vec<BorrowedFd<'a>>);

impl<'a> Outgoing<'a> {
    /// Adds one, and returns what stands for it.
    pub fn add(&mut self, descriptor: BorrowedFd<'a>) -> Slot {
        self.0.push(descriptor);
        Slot(self.0.len() - 1)
    }

    /// For [`Channel::send`].
    pub fn all(&self) -> &[BorrowedFd<'a>] {
        &self.0
    }
}

/// The descriptors that came with a message.
pub struct Incoming(Vec<Option<OwnedFd>>);

impl Incoming {
    /// Takes one out. The kernel drops those for which the receiver has no room.
    pub fn take(&mut self, slot: Slot) -> Result<OwnedFd, Errno> {
        self.0.get_mut(slot.0).and_then(Option::take).ok_or(Errno::MFILE)
    }
}

impl From<Vec<OwnedFd>> for Incoming {
    fn from(descriptors: Vec<OwnedFd>) -> Self {
        Self(descriptors.into_iter().map(Some).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_may_be_longer_than_a_packet_in_bytes_or_in_descriptors() {
        let (ours, theirs) = Channel::pair().unwrap();
        for (length, count) in [(0, 0), (1 << 20, 1), (1, 2 * MAX_DESCRIPTORS + 1)] {
            let sent: Vec<u8> = (0..length).map(|position: usize| position as u8).collect();
            std::thread::scope(|scope| {
                scope.spawn(|| ours.send(&sent, &vec![ours.as_fd(); count]).unwrap());
                let (received, descriptors) = theirs.receive::<Vec<u8>>().unwrap();
                assert!(received == sent && descriptors.len() == count);
            });
        }
        ours.hang_up();
        assert!(theirs.receive::<Vec<u8>>().is_none());
    }
}
