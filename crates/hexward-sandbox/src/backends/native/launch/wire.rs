//! What the supervisor and the sandbox's first process tell each other. Nothing here allocates.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};
use rustix::process::{Pid, Signal};

/// A step of the launch that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Namespaces,
    Identity,
    Network,
    Root,
    /// One entry of the mount list, named by [`Fault::entry`].
    Mount,
    Streams,
    Folder,
    Limits,
    Privileges,
    Landlock,
    Filter,
    Listener,
    Program,
}

const STEPS: [Step; 13] = {
    use Step::*;
    [
        Namespaces, Identity, Network, Root, Mount, Streams, Folder, Limits, Privileges, Landlock, Filter,
        Listener, Program,
    ]
};

/// Why a launch failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) step: Step,
    pub(crate) entry: usize,
    pub(crate) cause: Errno,
}

impl Step {
    pub(crate) fn failed(self) -> impl Fn(Errno) -> Fault {
        move |cause| Fault { step: self, entry: 0, cause }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Message {
    /// From the process that joined the session's namespaces: the id of the first process.
    Born(Pid),
    /// From a first process that was started ahead: it waits for the rest. To it: the command may start.
    Ready,
    Failed(Fault),
    /// The walls stand. Comes with the sandbox's root folder and, under a broker, the filter's listener.
    Confined,
    /// The command has ended, with a status or, if negative, by a signal.
    Ended(i32),
    /// No process is left but the first.
    Empty,
    /// To the first process: send the mount namespace. From it: here it is.
    Mounts,
    /// To the first process: signal the command.
    Signal(Signal),
    /// To the first process: signal everything in the sandbox.
    SignalAll(Signal),
}

impl Message {
    fn encode(self) -> [i32; 4] {
        match self {
            Self::Born(pid) => [0, pid.as_raw_pid(), 0, 0],
            Self::Failed(fault) => [1, fault.step as i32, fault.entry as i32, fault.cause.raw_os_error()],
            Self::Confined => [2, 0, 0, 0],
            Self::Ended(status) => [3, status, 0, 0],
            Self::Empty => [6, 0, 0, 0],
            Self::Ready => [7, 0, 0, 0],
            Self::Mounts => [8, 0, 0, 0],
            Self::Signal(signal) => [4, signal.as_raw(), 0, 0],
            Self::SignalAll(signal) => [5, signal.as_raw(), 0, 0],
        }
    }

    fn decode(words: [i32; 4]) -> Option<Self> {
        Some(match words {
            [0, pid @ 1..=i32::MAX, ..] => Self::Born(Pid::from_raw(pid)?),
            [1, step, entry, cause @ 1..4096] => Self::Failed(Fault {
                step: *STEPS.get(step as usize)?,
                entry: entry as usize,
                cause: Errno::from_raw_os_error(cause),
            }),
            [2, ..] => Self::Confined,
            [3, status, ..] => Self::Ended(status),
            [4, signal, ..] => Self::Signal(Signal::from_named_raw(signal)?),
            [5, signal, ..] => Self::SignalAll(Signal::from_named_raw(signal)?),
            [6, ..] => Self::Empty,
            [7, ..] => Self::Ready,
            [8, ..] => Self::Mounts,
            _ => return None,
        })
    }
}

/// One end of the line. When the supervisor's end closes, for whatever reason, the sandbox ends.
pub(crate) struct Line(OwnedFd);

impl Line {
    pub(crate) fn pair() -> Result<(Self, Self)> {
        let (one, other) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    /// Sends `message`. If the other end has gone there is nobody to tell, and it is dropped.
    pub(crate) fn send(&self, message: Message, descriptors: &[BorrowedFd]) {
        let bytes = message.encode().map(i32::to_ne_bytes);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            rights.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let data = [IoSlice::new(bytes.as_flattened())];
        let _ = retry_on_intr(|| rustix::net::sendmsg(&self.0, &data, &mut rights, SendFlags::NOSIGNAL));
    }

    /// Waits for the next message; `None` once the other end has gone.
    pub(crate) fn receive(&self) -> Option<(Message, [Option<OwnedFd>; 2])> {
        let mut bytes = [[0u8; 4]; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let mut data = [IoSliceMut::new(bytes.as_flattened_mut())];
        let received = loop {
            match rustix::net::recvmsg(&self.0, &mut data, &mut rights, RecvFlags::CMSG_CLOEXEC) {
                // A peer that left messages unread resets the line once; what it had sent is still there.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                other => break other.ok()?,
            }
        };
        let descriptors = match rights.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut sent)) => [sent.next(), sent.next()],
            _ => [None, None],
        };
        let message = Message::decode(bytes.map(i32::from_ne_bytes)).filter(|_| received.bytes > 0)?;
        Some((message, descriptors))
    }

    /// Tells the first process to end everything. Its last messages can still be received.
    pub(crate) fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }
}

impl From<OwnedFd> for Line {
    fn from(end: OwnedFd) -> Self {
        Self(end)
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
