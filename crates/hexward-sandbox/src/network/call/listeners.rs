//! A command's sockets, which `hexward-init` has made in its network namespace and handed out of it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use hexward_protocol::proxy::ListenerKind;
use hexward_protocol::unix;

use super::guest::{self, GuestGateway};
use super::refusals;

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
    /// The far ends stay open, so that their closing is not taken for a connection.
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

    pub fn receive(channel: &UnixStream) -> io::Result<Self> {
        let (mut has_watcher, mut made) = ([0], Vec::new());
        unix::receive(channel.as_fd(), &mut has_watcher, &mut made)?;
        let mut made = made.into_iter();
        let (user, net) =
            made.next().zip(made.next()).ok_or_else(|| io::Error::other("hexward-init ended early"))?;
        let watcher = if has_watcher == [1] { made.next() } else { None };
        let listeners = [ListenerKind::Proxy, ListenerKind::Dns]
            .into_iter()
            .chain(std::iter::repeat(ListenerKind::Direct));
        Ok(Self { reach: Reach::Namespaces { user, net }, watcher, listeners: listeners.zip(made).collect() })
    }
}
