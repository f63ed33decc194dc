//! Connections from a container or VM: its agent carries connections and queries out, and the supervisor passes them on.
//!
//! The guest says where a connection was going. That is safe, since `connect` judges whatever it says.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use hexward_core::net::Endpoint;
use hexward_protocol::proxy::{FromGuest, ToGuest};
use hexward_protocol::unix::Inbox;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::watch;

use crate::call::{Call, Caller, GuestAgent};
use crate::stream::Tracked;
use crate::{dns, protocols};

pub(crate) fn open(call: &Arc<Call>, socket: OwnedFd) -> io::Result<()> {
    let agent = GuestAgent(UnixStream::from_std(socket.into())?);
    call.guest.get_or_init(|| agent);
    call.spawn(serve(call.clone(), call.closing.subscribe()));
    Ok(())
}

async fn serve(call: Arc<Call>, mut closing: watch::Receiver<bool>) -> io::Result<()> {
    let Some(agent) = call.guest.get() else { return Ok(()) };
    let mut inbox = Inbox::default();
    loop {
        if *closing.borrow() {
            // What still waits is taken in; the first read that finds nothing ends this.
            inbox.fill(agent.0.as_fd())?;
        } else {
            tokio::select! {
                filled = agent.0.async_io(Interest::READABLE, || inbox.fill(agent.0.as_fd())) => filled?,
                _ = closing.changed() => continue,
            }
        }
        match (inbox.take()?, inbox.take_descriptors().pop()) {
            (Some(FromGuest::Connection { id, to }), Some(socket)) => {
                let unread = to.map(|_| closing.clone());
                call.spawn(admit(call.clone(), socket, id, to, unread));
            }
            (Some(FromGuest::Query(from, packet)), _) if !*closing.borrow() => {
                if let Some(reply) = dns::reply(&call, &packet).await {
                    agent.send(ToGuest::Answer(from, reply), None).await;
                }
            }
            _ => {}
        }
    }
}

/// Commands share a guest only while none has more rights than another, so nobody asks whose this is.
async fn admit(
    call: Arc<Call>,
    socket: OwnedFd,
    id: u32,
    to: Option<SocketAddr>,
    unread: Option<watch::Receiver<bool>>,
) -> io::Result<()> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    let slot = call.slots.clone().acquire_owned().await.map_err(io::Error::other)?;
    let client = Tracked { client: UnixStream::from_std(socket.into())?, _slot: slot, unread };
    let caller = Caller { call: call.clone(), is_owner: true };
    let Some(address) = to else { return protocols::serve_proxy(caller, client).await };
    let name = call.names.name_at(&address.ip().into());
    let endpoint = name.map_or_else(|| address.into(), |name| Endpoint::new(name, address.port()));
    if let Ok(upstream) = caller.connect(&endpoint, "direct").await {
        return protocols::carry(caller, endpoint, Box::new(client), upstream).await;
    }
    if let Some(agent) = call.guest.get() {
        agent.send(ToGuest::Reset(id), None).await;
    }
    Ok(())
}
