//! Ports of the session's loopback, opened on the host's.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use hexward_protocol::proxy::{NetworkOutcome, Report, ToGuest};
use tokio::net::{TcpListener, TcpStream};

use crate::call::{Call, Exposure, Session};
use crate::{lock, stream};

pub(crate) async fn open_configured(call: &Call) {
    for &port in &call.terms.expose {
        if let Err(error) = open(call, port, Exposure { port, rule: "sandbox.network.exposePorts" }).await {
            let message =
                format!("port {port} of sandbox.network.exposePorts is not open on the host: {error}");
            call.report(Report::Trouble(message)).await;
        }
    }
}

/// Opens `port` as the host's port `outer` and no other, or with `None` closes it.
pub(crate) async fn change(call: &Call, port: u16, outer: Option<u16>) -> io::Result<()> {
    if let Some(outer) = outer {
        open(call, outer, Exposure { port, rule: "hexward expose" }).await?;
    }
    for other in call.session.calls() {
        let stays = |at: u16| Some(at) == outer || other.terms.expose.contains(&at);
        lock(&other.exposed).retain(|at, exposure| exposure.port != port || stays(*at));
    }
    close_unused(&call.session).await;
    Ok(())
}

async fn open(call: &Call, outer: u16, exposure: Exposure) -> io::Result<()> {
    let session = &call.session;
    if exposing(session, outer).is_some_and(|(_, other)| other.port != exposure.port) {
        return Err(io::ErrorKind::AddrInUse.into());
    }
    if !lock(&session.exposed).contains_key(&outer) {
        let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, outer)).await?;
        // A browser may take `localhost` for either, and must not find somebody else's server at one.
        let ipv6 = match TcpListener::bind((Ipv6Addr::LOCALHOST, outer)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            bound => bound.ok(),
        };
        let both = [Some(ipv4), ipv6].map(|listener| serve(session.clone(), listener, outer));
        let [ipv4, ipv6] = both;
        lock(&session.exposed).insert(outer, tokio::spawn(async move { _ = tokio::join!(ipv4, ipv6) }));
    }
    lock(&call.exposed).insert(outer, exposure);
    Ok(())
}

pub(crate) async fn close_unused(session: &Session) {
    let unused: Vec<_> =
        lock(&session.exposed).extract_if(|&outer, _| exposing(session, outer).is_none()).collect();
    for (_, task) in unused {
        task.abort();
        let _ = task.await;
    }
}

/// The oldest command that has the host's port open: a server tends to outlive the commands after it.
fn exposing(session: &Session, outer: u16) -> Option<(Arc<Call>, Exposure)> {
    session.calls().into_iter().find_map(|call| {
        let exposure = lock(&call.exposed).get(&outer).copied()?;
        Some((call, exposure))
    })
}

async fn serve(session: Arc<Session>, listener: Option<TcpListener>, outer: u16) {
    let Some(listener) = listener else { return };
    loop {
        let (client, _) = stream::accept_next(|| listener.accept()).await;
        if let Some((call, exposure)) = exposing(&session, outer) {
            call.spawn(carry_in(call.clone(), client, exposure));
        }
    }
}

async fn carry_in(call: Arc<Call>, client: TcpStream, Exposure { port, rule }: Exposure) -> io::Result<()> {
    let server = match call.guest.get() {
        Some(_) => None,
        None => Some(call.namespace.get().ok_or(io::ErrorKind::NotConnected)?.connect(port).await?),
    };
    let outcome = NetworkOutcome::Allowed { matched_rule: rule.into(), address: None };
    call.report_network("exposed", &format!("localhost:{port}"), outcome).await;
    client.set_nodelay(true)?;
    if let Some(agent) = call.guest.get() {
        agent.send(ToGuest::Visit(port), Some(client.into_std()?.into())).await;
    } else if let Some(server) = server {
        stream::tunnel(server, client).await?;
    }
    Ok(())
}
