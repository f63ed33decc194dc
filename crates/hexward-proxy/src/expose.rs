//! Ports of the session's loopback, opened on the host's.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use hexward::internal::wire::{Errand, NetworkOutcome, Report};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::call::Call;
use crate::session::Session;
use crate::{door, lock, relay};

#[derive(Default)]
pub(crate) struct Ports(Mutex<HashMap<u16, JoinHandle<()>>>);

pub(crate) async fn open(call: &Call) {
    let session = &call.session;
    for &port in &call.terms.expose {
        if lock(&session.exposed.0).contains_key(&port) {
            continue;
        }
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => {
                lock(&session.exposed.0).insert(port, tokio::spawn(serve(session.clone(), listener, port)));
            }
            Err(error) => {
                let trouble =
                    format!("port {port} of sandbox.network.exposePorts is not open on the host: {error}");
                call.report(Report::Trouble(trouble)).await;
            }
        }
    }
}

pub(crate) async fn close_unused(session: &Session) {
    let unused: Vec<_> =
        lock(&session.exposed.0).extract_if(|&port, _| exposing(session, port).is_none()).collect();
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
        let (visitor, _) = door::next(|| listener.accept()).await;
        if let Some(call) = exposing(&session, port) {
            call.spawn(carry_in(call.clone(), visitor, port));
        }
    }
}

async fn carry_in(call: Arc<Call>, visitor: TcpStream, port: u16) -> std::io::Result<()> {
    let server = match call.guest.get() {
        Some(_) => None,
        None => Some(call.inside.get().ok_or(std::io::ErrorKind::NotConnected)?.connect(port).await?),
    };
    let outcome =
        NetworkOutcome::Allowed { matched_rule: "sandbox.network.exposePorts".into(), address: None };
    call.report_network("exposed", &format!("localhost:{port}"), outcome).await;
    visitor.set_nodelay(true)?;
    if let Some(agent) = call.guest.get() {
        agent.send(Errand::Visit(port), Some(visitor.into_std()?.into())).await;
    } else if let Some(server) = server {
        relay::tunnel(server, visitor).await?;
    }
    Ok(())
}
