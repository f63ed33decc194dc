//! The one place where a connection to the outside is judged and made.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hexward_core::net::{Endpoint, HostName, NetworkPolicy, Traffic};
use hexward_protocol::proxy::NetworkOutcome;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::call::Caller;
use crate::stream::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an address is tried alone before the next joins in.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

impl Caller {
    /// Connects if the policy allows it, and reports either way.
    pub async fn connect(&self, endpoint: &Endpoint, via: &str) -> Result<Connection, NetworkOutcome> {
        if let Some(stream) = self.own_loopback(endpoint, via).await {
            return Ok(Box::new(stream));
        }
        let connected = self.judge_and_connect(endpoint, traffic_of(endpoint, via)).await;
        let (Ok((_, outcome)) | Err(outcome)) = &connected;
        self.call.report_network(via, endpoint, outcome.clone()).await;
        connected.map(|(stream, _)| stream)
    }

    /// A program that ignores `NO_PROXY` still means the session's own servers by `localhost`.
    async fn own_loopback(&self, endpoint: &Endpoint, via: &str) -> Option<TcpStream> {
        let listed = !NetworkOutcome::of(self.call.policy().judge(endpoint), None).is_refusal();
        if via == "direct" || listed || !endpoint.host().is_loopback() {
            return None;
        }
        self.call.namespace.get()?.connect(endpoint.port()).await.ok()
    }

    pub fn policy(&self) -> Arc<NetworkPolicy> {
        if self.is_owner { self.call.policy() } else { Arc::new(self.call.terms.policy.clone()) }
    }

    async fn judge_and_connect(
        &self,
        endpoint: &Endpoint,
        traffic: Traffic,
    ) -> Result<(Connection, NetworkOutcome), NetworkOutcome> {
        let mut by_name = NetworkOutcome::of(self.policy().judge(endpoint), None);
        if by_name == NetworkOutcome::Unlisted && self.is_owner && self.call.terms.can_ask {
            by_name = self.call.ask(endpoint).await;
        }
        // Before any look-up: the query itself would carry data out.
        if by_name.is_refusal() {
            return Err(by_name);
        }
        let unreachable = |error: io::Error| NetworkOutcome::Unreachable { error: error.to_string() };
        let policy = self.policy();
        let judge = |at: SocketAddr| NetworkOutcome::of(policy.judge_resolved(endpoint, at.ip()), Some(at));
        let parent = self.call.terms.parent.choose(endpoint, traffic);
        let resolved = match self.resolve(endpoint).await {
            // Behind a proxy, a machine often cannot resolve public names at all.
            Err(_) if parent.is_some() => Vec::new(),
            resolved => resolved.map_err(unreachable)?,
        };
        let (refused, checked): (Vec<_>, Vec<_>) =
            resolved.into_iter().partition(|&at| judge(at).is_refusal());
        if let (Some(&address), []) = (refused.first(), checked.as_slice()) {
            return Err(judge(address));
        }
        let is_near = checked.iter().any(|address| HostName::from(address.ip()).is_inward());
        if let Some(proxy) = parent.filter(|_| !is_near) {
            return Ok((
                self.call.client.tunnel_through(proxy, endpoint, traffic).await.map_err(unreachable)?,
                by_name,
            ));
        }
        let (stream, address) = first_to_answer(checked).await.map_err(unreachable)?;
        Ok((Box::new(stream), judge(address)))
    }

    async fn resolve(&self, endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
        let (host, port) = (endpoint.host(), endpoint.port());
        let [ipv4, ipv6]: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let addresses: Vec<IpAddr> = match (self.call.terms.hosts.get(host), host.domain()) {
            // A client tries `localhost`'s other address only if one refuses, and a listener here never does.
            (_, None) if host.address() == Some(ipv4) => vec![ipv4, ipv6],
            (_, None) if host.address() == Some(ipv6) => vec![ipv6, ipv4],
            (_, None) => host.address().into_iter().collect(),
            (Some(addresses), _) => addresses.clone(),
            (None, Some("localhost")) => vec![ipv4, ipv6],
            (None, Some(name)) => tokio::net::lookup_host((name, port)).await?.map(|at| at.ip()).collect(),
        };
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address.to_canonical(), port)).collect())
    }
}

/// Off the web's ports, only a program that follows proxy variables would have used a proxy outside.
fn traffic_of(endpoint: &Endpoint, via: &str) -> Traffic {
    match (endpoint.port(), via) {
        (443, _) => Traffic::Https,
        (80, _) | (_, "http") => Traffic::Http,
        (_, "connect") => Traffic::Https,
        _ => Traffic::Other,
    }
}

/// Tries the addresses in order, without waiting out one that is silent.
async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<(TcpStream, SocketAddr)> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = None;
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(async move { TcpStream::connect(address).await.map(|stream| (stream, address)) });
        }
        let wait = if waiting.len() > 0 { ATTEMPT_DELAY } else { CONNECT_TIMEOUT };
        match timeout(wait, attempts.join_next()).await {
            Ok(Some(attempt)) => match attempt? {
                Ok((stream, address)) => return stream.set_nodelay(true).map(|()| (stream, address)),
                Err(error) => failure = failure.or(Some(error)),
            },
            Ok(None) => return Err(failure.unwrap_or_else(|| io::Error::other("the name has no address"))),
            Err(_) if wait == CONNECT_TIMEOUT => return Err(io::ErrorKind::TimedOut.into()),
            Err(_) => {}
        }
    }
}
