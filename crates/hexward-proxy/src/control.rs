//! One supervisor's connection. When it closes, for whatever reason, that command's access ends.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use hexward::internal::wire::{self, Inbox, Order, Report};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use crate::call::Call;
use crate::session::Session;
use crate::{dns, door, expose, ssh_agent};

/// Reports that may wait for the supervisor. Beyond that, connections wait, so none goes unrecorded.
const BACKLOG: usize = 256;

pub(crate) async fn serve(session: Arc<Session>, stream: UnixStream) {
    let (reader, writer) = stream.into_split();
    let (reports, queue) = mpsc::channel(BACKLOG);
    let writing = tokio::spawn(write_reports(writer, queue));
    let mut orders = Orders { reader, inbox: Inbox::default() };

    let served = match orders.next().await {
        Ok(Order::Open(terms)) if terms.version == wire::VERSION => {
            let call = Call::new(session.clone(), *terms, reports.clone());
            session.add(call.clone());
            let served = obey(&call, &mut orders).await;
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

async fn obey(call: &Arc<Call>, orders: &mut Orders) -> io::Result<()> {
    expose::open(call).await;
    if let Some(relay) = &call.terms.ssh_agent {
        ssh_agent::offer(call, relay)?;
    }
    let authority = match call.terms.credentials.is_empty() {
        true => None,
        false => Some(call.session.authority().await?.certificate().to_owned()),
    };
    call.report(Report::Ready { authority }).await;
    loop {
        match orders.next().await? {
            Order::Doors { pid, doors } => door::open(call, pid, &doors, orders.inbox.take_descriptors())?,
            Order::Refused(address) => dns::explain_refused(call, address).await,
            Order::Answer { endpoint, allowed } => call.answered(endpoint, allowed),
            Order::Finish => {
                call.drain().await;
                return Ok(());
            }
            Order::Open(_) => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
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
        writer.write_all(&wire::encode(&report)?).await?;
        if matches!(report, Report::Finished { .. }) {
            break;
        }
    }
    Ok(())
}
