//! Messages with descriptors, between hexward and its runner.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::MemfdFlags;
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Enough for any call, with its four paths escaped.
const LONGEST: usize = 128 << 10;
/// Stands for a longer message, which is in the last of the descriptors.
const IN_FILE: &[u8] = b"+";
const ROOM: usize = rustix::cmsg_space!(ScmRights(5));

/// One end of a socket that keeps messages apart.
pub struct Channel {
    socket: OwnedFd,
    buffer: Vec<u8>,
}

impl Channel {
    /// `socket` is of the type `SOCK_SEQPACKET`.
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, buffer: Vec::new() }
    }

    /// Never waits: each side has at most a message or two under way, so a full socket means a broken peer.
    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> Result<()> {
        let text = serde_json::to_vec(message).map_err(|_| Errno::INVAL)?;
        let overflow = (text.len() > LONGEST).then(|| file_holding(&text)).transpose()?;
        let text = if overflow.is_some() { IN_FILE } else { &text };
        let descriptors: Vec<_> =
            descriptors.iter().copied().chain(overflow.as_ref().map(AsFd::as_fd)).collect();
        let mut room = [MaybeUninit::uninit(); ROOM];
        let mut control = SendAncillaryBuffer::new(&mut room);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(Errno::TOOBIG);
        }
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        rustix::net::sendmsg(&self.socket, &[IoSlice::new(text)], &mut control, flags).map(drop)
    }

    /// Waits for a message from hexward.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<(T, Vec<OwnedFd>)> {
        let mut room = [MaybeUninit::uninit(); ROOM];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let text = self.take(&mut control, RecvFlags::CMSG_CLOEXEC)?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        if text != IN_FILE {
            return Ok((parse(text)?, descriptors));
        }
        let mut text = Vec::new();
        File::from(descriptors.pop().ok_or(Errno::MFILE)?).read_to_end(&mut text).map_err(|_| Errno::IO)?;
        Ok((parse(&text)?, descriptors))
    }

    /// Takes a message from the runner without waiting, and without any descriptor that it may have sent.
    pub fn receive_untrusted<T: DeserializeOwned>(&mut self) -> Result<T> {
        parse(self.take(&mut RecvAncillaryBuffer::default(), RecvFlags::DONTWAIT)?)
    }

    fn take(&mut self, control: &mut RecvAncillaryBuffer, flags: RecvFlags) -> Result<&[u8]> {
        if self.buffer.is_empty() {
            self.buffer = vec![0; LONGEST];
        }
        let receive =
            || rustix::net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut self.buffer)], control, flags);
        let length = retry_on_intr(receive)?.bytes;
        self.buffer.get(..length).filter(|text| !text.is_empty()).ok_or(Errno::PIPE)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|_| Errno::PROTO)
}

/// A file in memory, to be read from its start.
pub fn file_holding(content: &[u8]) -> Result<File> {
    let mut file =
        File::from(rustix::fs::memfd_create(c"hexward", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all(content).and_then(|()| file.rewind()).map_err(|_| Errno::NOMEM)?;
    Ok(file)
}
