//! The sandbox's resolver. It never sends a query anywhere.
//!
//! A listed name gets an address of its own inside the sandbox, with a listener on each listed port. So a program
//! that ignores the proxy variables arrives here too, and the real look-up happens only then, in `connect`.

pub(crate) mod message;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hexward_core::net::{Endpoint, HostName};
use hexward_protocol::proxy::{GUEST_NAMES, NetworkOutcome, OWN_ADDRESS, Report, ToGuest};
use message::{Answer, Query};
use tokio::net::UdpSocket;

use crate::call::Call;
use crate::listener;

/// Each name holds a few sockets until its command ends.
const MAX_NAMES: usize = 1024;
/// Where a name waits while it is not known whether a person will allow it.
const PORTS_TO_ASK_ON: [u16; 3] = [22, 80, 443];

pub(crate) async fn serve(call: Arc<Call>, socket: UdpSocket) -> io::Result<()> {
    let mut packet = [0; 1500];
    loop {
        let (length, client) = socket.recv_from(&mut packet).await?;
        if let Some(reply) = reply(&call, packet.get(..length).unwrap_or_default()).await {
            // One client that has gone must not end the service.
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

/// The answer to a packet, if that is a query.
pub(crate) async fn reply(call: &Arc<Call>, packet: &[u8]) -> Option<Vec<u8>> {
    let query = Query::parse(packet)?;
    Some(query.reply(answer(call, &query).await))
}

async fn answer(call: &Arc<Call>, query: &Query<'_>) -> Answer {
    let Some(name) = query.name().filter(|name| name.domain().is_some_and(|name| !name.ends_with(".arpa")))
    else {
        return Answer::NoSuchName;
    };
    // The machine's own name is in the hosts file for IPv4; programs still ask here for its other addresses.
    if name.to_string().as_bytes().eq_ignore_ascii_case(rustix::system::uname().nodename().to_bytes()) {
        return Answer::NoData;
    }
    let outcome = NetworkOutcome::of(call.policy().judge_name(&name), None);
    let may_ask = outcome == NetworkOutcome::Unlisted && call.terms.can_ask;
    if outcome.is_refusal() && !may_ask {
        call.report_network("dns", &name, outcome).await;
        return Answer::NoSuchName;
    }
    if !query.wants_ipv4() {
        return Answer::NoData;
    }
    if !may_ask {
        call.report_network("dns", &name, outcome).await;
    }
    match address_for(call, &name, may_ask).await {
        Ok(address) => Answer::Address(address),
        Err(error) => {
            call.report(Report::Trouble(format!("the sandbox cannot resolve {name}: {error}"))).await;
            Answer::Failure
        }
    }
}

/// A command's queries are answered one after another, so no name gets two.
async fn address_for(call: &Arc<Call>, name: &HostName, may_ask: bool) -> io::Result<Ipv4Addr> {
    if let Some(address) = call.names.address_of(name) {
        return Ok(address);
    }
    if call.names.count() >= MAX_NAMES {
        return Err(io::Error::other(format!("one command may look up {MAX_NAMES} names")));
    }
    let address = call.session.addresses.next(call.guest.get().map_or(OWN_ADDRESS, |_| GUEST_NAMES));
    for port in if may_ask { PORTS_TO_ASK_ON.to_vec() } else { call.policy().ports_of(name) } {
        if let Some(agent) = call.guest.get() {
            agent.send(ToGuest::Listen((address, port).into()), None).await;
            continue;
        }
        match call.namespace.get().ok_or(io::ErrorKind::NotConnected)?.listen((address, port).into()) {
            Ok(socket) => listener::serve(call, socket, Some(Endpoint::new(name.clone(), port))),
            // A server of the session has the port on every address.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(error),
        }
    }
    call.names.insert(name.clone(), address);
    Ok(address)
}

/// Says why nothing listened at one of the resolver's addresses.
pub(crate) async fn explain_refused(call: &Call, address: SocketAddr) {
    let Some(name) = call.names.name_at(&address.ip().into()) else { return };
    let endpoint = Endpoint::new(name, address.port());
    let outcome = NetworkOutcome::of(call.policy().judge(&endpoint), None);
    let outcome = if outcome.is_refusal() { outcome } else { NetworkOutcome::ProxyOnly };
    call.report_network("direct", &endpoint, outcome).await;
}
