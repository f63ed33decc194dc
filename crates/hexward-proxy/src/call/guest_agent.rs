//! The way to the agent in a container or VM, through the command's supervisor.

use std::os::fd::{AsFd, OwnedFd};

use hexward_protocol::proxy::ToGuest;
use hexward_protocol::unix;
use tokio::io::Interest;
use tokio::net::UnixStream;

pub(crate) struct GuestAgent(pub UnixStream);

impl GuestAgent {
    pub async fn send(&self, request: ToGuest, socket: Option<OwnedFd>) {
        let Ok(packet) = unix::encode(&request) else { return };
        let send = || unix::send(self.0.as_fd(), &packet, socket.as_ref().map(AsFd::as_fd).as_slice());
        // If the supervisor has gone, this command's tasks are about to be ended.
        let _ = self.0.async_io(Interest::WRITABLE, send).await;
    }
}
