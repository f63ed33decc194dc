//! One supervisor's connection. When it closes, for whatever reason, that command's access ends.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use hexward_protocol::proxy::{ListenerKind, Order, Report};
use hexward_protocol::unix;
use hexward_protocol::unix::Inbox;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, UdpSocket, UnixStream};
use tokio::sync::mpsc;

use crate::call::{Call, Session};
use crate::namespace::Namespace;
use crate::{dns, expose, guest, listener, ssh_agent};

/// Reports that may wait for the supervisor. Beyond that, connections wait, so none goes unrecorded.
const BACKLOG: usize = 256;

pub(crate) async fn serve(session: Arc<Session>, stream: UnixStream) {
    let (reader, writer) = stream.into_split();
    let (reports, queue) = mpsc::channel(BACKLOG);
    let writing = tokio::spawn(write_reports(writer, queue));
    let mut orders = Orders { reader, inbox: Inbox::default() };

    let served = match orders.next().await {
        Ok(Order::Open(terms)) if terms.version == hexward_protocol::proxy::VERSION => {
            let call = Call::new(session.clone(), *terms, reports.clone());
            session.add(call.clone());
            let served = handle_orders(&call, &mut orders).await;
            session.remove(&call);
            call.end().await;
            expose::close_unused(&session).await;
            served
        }
        _ => Err(io::Error::other("another version of hexward is still running a command of this session")),
    };
    if let Err(error) = served {
        let _ = reports.send(Report::Trouble(format!("the sandbox's proxy gave up: {error}"))).await;
    }
    let _ = reports.send(Report::Finished { last: session.leave() }).await;
    let _ = writing.await;
}

async fn handle_orders(call: &Arc<Call>, orders: &mut Orders) -> io::Result<()> {
    expose::open_configured(call).await;
    if let Some(relay) = &call.terms.ssh_agent {
        ssh_agent::offer(call, relay)?;
    }
    let authority = match call.terms.credentials.is_empty() && call.terms.authority.is_none() {
        true => None,
        false => Some(call.authority().await?.certificate().to_owned()),
    };
    call.report(Report::Ready { authority }).await;
    loop {
        match orders.next().await? {
            Order::Listeners { pid, listeners } => {
                open_sockets(call, pid, &listeners, orders.inbox.take_descriptors())?
            }
            Order::Refused(address) => dns::explain_refused(call, address).await,
            Order::Answer { endpoint, allowed } => call.answered(endpoint, allowed),
            Order::Expose(port, outer) => {
                let fault = expose::change(call, port, outer).await.err();
                call.report(Report::Exposed(fault.map(|fault| fault.to_string()))).await;
            }
            Order::Finish => {
                call.drain().await;
                return Ok(());
            }
            Order::Open(_) => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// Serves the sockets by which a sandbox comes in. After them come its namespaces, if it has any.
fn open_sockets(
    call: &Arc<Call>,
    pid: u32,
    kinds: &[ListenerKind],
    descriptors: Vec<OwnedFd>,
) -> io::Result<()> {
    let mut descriptors = descriptors.into_iter();
    for (kind, socket) in kinds.iter().zip(descriptors.by_ref()) {
        rustix::io::ioctl_fionbio(&socket, true)?;
        match kind {
            ListenerKind::Dns => call.spawn(dns::serve(call.clone(), UdpSocket::from_std(socket.into())?)),
            ListenerKind::Proxy => listener::serve(call, TcpListener::from_std(socket.into())?, None),
            ListenerKind::Guest => guest::open(call, socket)?,
            ListenerKind::Direct => {
                let socket = TcpListener::from_std(socket.into())?;
                let endpoint = socket.local_addr()?.into();
                listener::serve(call, socket, Some(endpoint));
            }
        }
    }
    if let Some((user, net)) = descriptors.next().zip(descriptors.next()) {
        call.namespace.get_or_init(|| Namespace::new(pid, user, net));
    }
    Ok(())
}

struct Orders {
    reader: OwnedReadHalf,
    inbox: Inbox,
}

impl Orders {
    async fn next(&mut self) -> io::Result<Order> {
        loop {
            if let Some(order) = self.inbox.take()? {
                return Ok(order);
            }
            let socket: &UnixStream = self.reader.as_ref();
            socket.async_io(Interest::READABLE, || self.inbox.fill(socket.as_fd())).await?;
        }
    }
}

async fn write_reports(mut writer: OwnedWriteHalf, mut queue: mpsc::Receiver<Report>) -> io::Result<()> {
    while let Some(report) = queue.recv().await {
        writer.write_all(&unix::encode(&report)?).await?;
        if matches!(report, Report::Finished { .. }) {
            break;
        }
    }
    Ok(())
}
