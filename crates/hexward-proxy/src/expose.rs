//! Ports of the session's loopback, opened on the host's.

use std::net::Ipv4Addr;
use std::sync::Arc;

use hexward_protocol::proxy::{NetworkOutcome, Report, ToGuest};
use tokio::net::{TcpListener, TcpStream};

use crate::call::{Call, Session};
use crate::{lock, stream};

pub(crate) async fn open(call: &Call) {
    let session = &call.session;
    for &port in &call.terms.expose {
        if lock(&session.exposed).contains_key(&port) {
            continue;
        }
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => {
                lock(&session.exposed).insert(port, tokio::spawn(serve(session.clone(), listener, port)));
            }
            Err(error) => {
                let message =
                    format!("port {port} of sandbox.network.exposePorts is not open on the host: {error}");
                call.report(Report::Trouble(message)).await;
            }
        }
    }
}

pub(crate) async fn close_unused(session: &Session) {
    let unused: Vec<_> =
        lock(&session.exposed).extract_if(|&port, _| exposing(session, port).is_none()).collect();
    for (_, task) in unused {
        task.abort();
        let _ = task.await;
    }
}

/// The oldest command that exposes the port: a server tends to outlive the commands after it.
fn exposing(session: &Session, port: u16) -> Option<Arc<Call>> {
    session.calls().into_iter().find(|call| call.terms.expose.contains(&port))
}

async fn serve(session: Arc<Session>, listener: TcpListener, port: u16) {
    loop {
        let (client, _) = stream::accept_next(|| listener.accept()).await;
        if let Some(call) = exposing(&session, port) {
            call.spawn(carry_in(call.clone(), client, port));
        }
    }
}

async fn carry_in(call: Arc<Call>, client: TcpStream, port: u16) -> std::io::Result<()> {
    let server = match call.guest.get() {
        Some(_) => None,
        None => Some(call.namespace.get().ok_or(std::io::ErrorKind::NotConnected)?.connect(port).await?),
    };
    let outcome =
        NetworkOutcome::Allowed { matched_rule: "sandbox.network.exposePorts".into(), address: None };
    call.report_network("exposed", &format!("localhost:{port}"), outcome).await;
    client.set_nodelay(true)?;
    if let Some(agent) = call.guest.get() {
        agent.send(ToGuest::Visit(port), Some(client.into_std()?.into())).await;
    } else if let Some(server) = server {
        stream::tunnel(server, client).await?;
    }
    Ok(())
}
