//! Accepts TCP connections from a sandbox.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hexward_core::net::Endpoint;
use rustix::net::{SocketFlags, accept_with};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::call::{Call, Caller};
use crate::stream::{Tracked, accept_next};
use crate::{peer, protocols};

/// Serves a listener: as the way to one endpoint, or else as a proxy.
pub(crate) fn serve(call: &Arc<Call>, listener: TcpListener, destination: Option<Endpoint>) {
    let acceptor = Acceptor { call: call.clone(), listener, destination, closing: call.closing.subscribe() };
    call.spawn(async move {
        let mut closing = acceptor.closing.clone();
        loop {
            tokio::select! {
                (client, _) = accept_next(|| acceptor.listener.accept()) => acceptor.admit(client),
                () = async { drop(closing.wait_for(|closing| *closing).await) } => return,
            }
        }
    });
}

struct Acceptor {
    call: Arc<Call>,
    listener: TcpListener,
    destination: Option<Endpoint>,
    closing: watch::Receiver<bool>,
}

impl Acceptor {
    fn admit(&self, client: TcpStream) {
        let (call, destination) = (self.call.clone(), self.destination.clone());
        let unidentified = self.closing.clone();
        tokio::spawn(async move {
            let caller = peer::identify(call, &client).await;
            let unread = destination.is_some().then(|| caller.call.closing.subscribe());
            drop(unidentified);
            caller.call.clone().spawn(async move {
                client.set_nodelay(true)?;
                let slot = caller.call.slots.clone().acquire_owned().await.map_err(io::Error::other)?;
                let client = Tracked { client, _slot: slot, unread };
                match destination {
                    Some(endpoint) => direct(caller, client, endpoint).await,
                    None => protocols::serve_proxy(caller, client).await,
                }
            });
        });
    }
}

/// Commands that list the same address share it, so what still waits here may be another's.
impl Drop for Acceptor {
    fn drop(&mut self) {
        while let Ok(socket) = accept_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            if let Ok(client) = TcpStream::from_std(socket.into()) {
                self.admit(client);
            }
        }
    }
}

async fn direct(caller: Caller, client: Tracked, endpoint: Endpoint) -> io::Result<()> {
    match caller.connect(&endpoint, "direct").await {
        Ok(upstream) => protocols::carry(caller, endpoint, Box::new(client), upstream).await,
        // A reset, so that the client does not take the refusal for an empty answer.
        Err(_) => Ok(rustix::net::sockopt::set_socket_linger(&client.client, Some(Duration::ZERO))?),
    }
}
