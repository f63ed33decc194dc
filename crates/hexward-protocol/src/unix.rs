//! Lines of JSON, and descriptors with them, over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most that go with one call of [`send`].
pub const MAX_DESCRIPTORS: usize = 128;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const MAX_MESSAGE: usize = 16 * 1024 * 1024;

/// A message as it travels.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Sends all the bytes, the descriptors with the first of them.
pub fn send(socket: BorrowedFd<'_>, mut bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    while !bytes.is_empty() {
        let sent =
            retry_on_intr(|| sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))?;
        bytes = bytes.get(sent..).unwrap_or_default();
        control.clear();
    }
    Ok(())
}

/// Reads once, adding to `descriptors` those that came along. Zero means that the peer has gone.
pub fn receive(
    socket: BorrowedFd<'_>,
    bytes: &mut [u8],
    descriptors: &mut Vec<OwnedFd>,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let got = retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    Ok(got.bytes)
}

/// What has arrived and has not been taken yet.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Inbox {
    /// Reads once. A peer that has gone is an `UnexpectedEof`.
    pub fn fill(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let mut piece = [0; 8192];
        let count = receive(socket, &mut piece, &mut self.descriptors)?;
        self.bytes.extend(piece.iter().take(count));
        match count {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ if self.bytes.len() > MAX_MESSAGE => Err(io::ErrorKind::InvalidData.into()),
            _ => Ok(()),
        }
    }

    /// The next whole message.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(end) = self.bytes.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
        Ok(Some(serde_json::from_slice(self.bytes.drain(..=end).as_slice())?))
    }

    /// The descriptors that have arrived.
    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.descriptors)
    }
}

/// The path by which a socket can be bound or reached, however long its folder's own path is.
pub fn short_path(socket: &std::path::Path) -> std::io::Result<(std::fs::File, PathBuf)> {
    let (folder, name) = socket.parent().zip(socket.file_name()).ok_or(std::io::ErrorKind::InvalidInput)?;
    let folder = std::fs::File::open(folder)?;
    let path = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
    Ok((folder, path))
}
