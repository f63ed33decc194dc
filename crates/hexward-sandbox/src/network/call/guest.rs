//! The network of a command in a container or VM: two pairs of sockets in place of a namespace's listeners.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use hexward_protocol::init::MAX_DIRECT_LISTENERS;
use hexward_protocol::proxy::{FromGuest, ListenerKind, ToGuest};
use hexward_protocol::unix;
use hexward_protocol::unix::Inbox;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::listeners::{Reach, Sockets};

/// The end at which a guest's traffic is handed to the proxy. Nothing here waits.
pub(crate) struct GuestGateway {
    /// What the proxy variables name.
    pub proxy: SocketAddr,
    /// The listed addresses.
    pub direct: Vec<SocketAddr>,
    /// The command has grants or logins that others of its session lack, so it must have its guest to itself.
    pub is_privileged: bool,
    arrivals: OwnedFd,
    refusals: OwnedFd,
}

impl GuestGateway {
    /// Fails with `WouldBlock` while the proxy is behind.
    pub(crate) fn send(&self, arrival: &FromGuest, socket: Option<BorrowedFd<'_>>) -> io::Result<()> {
        unix::send(self.arrivals.as_fd(), &unix::encode(arrival)?, socket.as_slice())
    }

    pub(crate) fn next_request(&self) -> Option<(ToGuest, Option<OwnedFd>)> {
        let mut inbox = Inbox::default();
        inbox.fill(self.arrivals.as_fd()).ok()?;
        Some((inbox.take().ok()??, inbox.take_descriptors().pop()))
    }

    /// Has a refused connection explained. In a flood, some are not.
    pub(crate) fn note_refused(&self, address: SocketAddr) {
        let _ = rustix::net::send(&self.refusals, address.to_string().as_bytes(), SendFlags::NOSIGNAL);
    }
}

/// Readable when there is an request.
impl AsFd for GuestGateway {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

pub(super) struct GuestSockets {
    pub gateway: Arc<GuestGateway>,
    arrivals: OwnedFd,
    refusals: OwnedFd,
}

impl GuestSockets {
    pub fn new(proxy: SocketAddr, addresses: &[SocketAddr], is_privileged: bool) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let pair = || rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None);
        let (arrivals, refusals) = (pair()?, pair()?);
        let direct = addresses.iter().take(MAX_DIRECT_LISTENERS).copied().collect();
        let gateway =
            GuestGateway { proxy, direct, is_privileged, arrivals: arrivals.0, refusals: refusals.0 };
        Ok(Self { gateway: Arc::new(gateway), arrivals: arrivals.1, refusals: refusals.1 })
    }

    pub fn into_sockets(self) -> Sockets {
        let reach = Reach::Guest { _gateway: self.gateway };
        Sockets { reach, watcher: Some(self.refusals), listeners: vec![(ListenerKind::Guest, self.arrivals)] }
    }
}

/// What [`GuestGateway::note_refused`] has noted since the last call.
pub(super) fn refused(notes: &OwnedFd) -> Vec<SocketAddr> {
    let next = || {
        let mut note = [0; 128];
        let (length, _) = rustix::net::recv(notes, &mut note, RecvFlags::empty()).ok()?;
        str::from_utf8(note.get(..length)?).ok()?.parse().ok()
    };
    std::iter::from_fn(next).collect()
}
