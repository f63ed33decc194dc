//! The sockets by which a sandbox comes in.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use hexward::internal::wire::Door;
use hexward_core::net::Endpoint;
use rustix::net::{SocketFlags, accept_with};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;

use crate::call::{Call, Caller};
use crate::inside::Inside;
use crate::relay::{self, Stream};
use crate::tracked::Tracked;
use crate::{dns, guest, http, owner, socks};

/// Out of descriptors, a listener stays readable; without a pause it would spin.
const AFTER_FAILURE: Duration = Duration::from_millis(50);

pub(crate) fn open(call: &Arc<Call>, pid: u32, doors: &[Door], descriptors: Vec<OwnedFd>) -> io::Result<()> {
    let mut descriptors = descriptors.into_iter();
    for (door, socket) in doors.iter().zip(descriptors.by_ref()) {
        rustix::io::ioctl_fionbio(&socket, true)?;
        match door {
            Door::Dns => call.spawn(dns::serve(call.clone(), UdpSocket::from_std(socket.into())?)),
            Door::Proxy => listen(call, TcpListener::from_std(socket.into())?, None),
            Door::Guest => guest::open(call, socket)?,
            Door::Direct => {
                let listener = TcpListener::from_std(socket.into())?;
                let endpoint = listener.local_addr()?.into();
                listen(call, listener, Some(endpoint));
            }
        }
    }
    if let Some((user, net)) = descriptors.next().zip(descriptors.next()) {
        call.inside.get_or_init(|| Inside::new(pid, user, net));
    }
    Ok(())
}

/// Serves a listener: as the way to one endpoint, or else as a proxy.
pub(crate) fn listen(call: &Arc<Call>, listener: TcpListener, leads_to: Option<Endpoint>) {
    let door = TcpDoor { call: call.clone(), listener, leads_to, closing: call.closing.subscribe() };
    call.spawn(async move {
        let mut closing = door.closing.clone();
        loop {
            tokio::select! {
                (client, _) = next(|| door.listener.accept()) => door.admit(client),
                () = async { drop(closing.wait_for(|closing| *closing).await) } => return,
            }
        }
    });
}

/// The next connection, however many attempts fail before it.
pub(crate) async fn next<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        if let Ok(connection) = accept().await {
            return connection;
        }
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}

struct TcpDoor {
    call: Arc<Call>,
    listener: TcpListener,
    leads_to: Option<Endpoint>,
    closing: watch::Receiver<bool>,
}

impl TcpDoor {
    fn admit(&self, client: TcpStream) {
        let (call, leads_to) = (self.call.clone(), self.leads_to.clone());
        let unidentified = self.closing.clone();
        tokio::spawn(async move {
            let caller = owner::identify(call, &client).await;
            let unread = leads_to.is_some().then(|| caller.call.closing.subscribe());
            drop(unidentified);
            caller.call.clone().spawn(async move {
                client.set_nodelay(true)?;
                let slot = caller.call.slots.clone().acquire_owned().await.map_err(io::Error::other)?;
                let client = Tracked { client, _slot: slot, unread };
                match leads_to {
                    Some(endpoint) => direct(caller, client, endpoint).await,
                    None => proxy(caller, client).await,
                }
            });
        });
    }
}

/// Commands that list the same address share it, so what still waits here may be another's.
impl Drop for TcpDoor {
    fn drop(&mut self) {
        while let Ok(socket) = accept_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            if let Ok(client) = TcpStream::from_std(socket.into()) {
                self.admit(client);
            }
        }
    }
}

pub(crate) async fn proxy(caller: Caller, client: impl Stream) -> io::Result<()> {
    let mut client = BufReader::new(client);
    match client.fill_buf().await?.first() {
        Some(&socks::VERSION) => socks::serve(caller, client).await,
        Some(_) => http::serve_proxy(caller, client).await,
        None => Ok(()),
    }
}

async fn direct(caller: Caller, client: Tracked, endpoint: Endpoint) -> io::Result<()> {
    match caller.connect(&endpoint, "direct").await {
        Ok(upstream) => relay::carry(caller, endpoint, Box::new(client), upstream).await,
        // A reset, so that the client does not take the refusal for an empty answer.
        Err(_) => Ok(rustix::net::sockopt::set_socket_linger(&client.client, Some(Duration::ZERO))?),
    }
}
