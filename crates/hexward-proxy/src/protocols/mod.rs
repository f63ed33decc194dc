//! What a sandbox speaks: HTTP or SOCKS to say where a connection should go, and anything once it is allowed.

pub(crate) mod http;
pub(crate) mod socks;

use std::io;
use std::pin::Pin;

use hexward_core::net::{Endpoint, NetworkVerdict};
use hexward_protocol::proxy::NetworkOutcome;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::call::Caller;
use crate::client::Target;
use crate::stream::{Connection, Stream, tunnel};

const TLS_HANDSHAKE: u8 = 0x16;

/// Serves a client that knows it is talking to a proxy.
pub(crate) async fn serve_proxy(caller: Caller, client: impl Stream) -> io::Result<()> {
    let mut client = BufReader::new(client);
    match client.fill_buf().await?.first() {
        Some(&socks::VERSION) => socks::serve(caller, client).await,
        Some(_) => http::serve_proxy(caller, client).await,
        None => Ok(()),
    }
}

/// Passes bytes on untouched, unless their requests must be judged or a stand-in may be among them.
///
/// TLS is opened only towards a host that is listed for certain requests, or that a credential is bound to. Plain HTTP
/// is read towards any host, to notice a stand-in that goes astray. Boxed, because HTTP can lead back here through `CONNECT`.
pub(crate) fn carry(
    caller: Caller,
    endpoint: Endpoint,
    client: Connection,
    upstream: Connection,
) -> Pin<Box<dyn Future<Output = io::Result<()>> + Send>> {
    Box::pin(async move {
        let limit = match caller.policy().judge(&endpoint) {
            NetworkVerdict::Limited(rule) => Some(rule.to_string()),
            _ if caller.keyring().is_none() => return tunnel(client, upstream).await,
            _ => None,
        };
        let is_opened = limit.is_some() || caller.keyring().is_some_and(|keyring| keyring.binds(&endpoint));
        let mut client = BufReader::new(client);
        let mut upstream = Box::new(BufReader::new(upstream));
        let opening = tokio::select! {
            opening = client.fill_buf() => opening?,
            // In SSH and many databases the server speaks first.
            _ = upstream.fill_buf() => &[],
        };
        if opening.first() == Some(&TLS_HANDSHAKE) && is_opened {
            let acceptor = caller.call.authority().await?.acceptor(endpoint.host())?;
            let client = match acceptor.accept(client).await {
                Ok(client) => client,
                Err(error) => return report_failed_handshake(&caller, &endpoint, error).await,
            };
            http::serve_target(caller, client, Target { endpoint, tls: true }, upstream).await
        } else if looks_like_http(opening) {
            http::serve_target(caller, client, Target { endpoint, tls: false }, upstream).await
        } else if let Some(matched_rule) = limit {
            // A client that only tried the port has sent nothing that could be refused.
            if !opening.is_empty() || !upstream.buffer().is_empty() {
                caller
                    .call
                    .report_network("request", &endpoint, NetworkOutcome::Opaque { matched_rule })
                    .await;
            }
            Ok(())
        } else {
            tunnel(client, upstream).await
        }
    })
}

fn looks_like_http(opening: &[u8]) -> bool {
    let first_line = opening.split(|&byte| byte == b'\r').next().unwrap_or_default();
    first_line.ends_with(b" HTTP/1.1") || first_line.ends_with(b" HTTP/1.0")
}

async fn report_failed_handshake(caller: &Caller, endpoint: &Endpoint, error: io::Error) -> io::Result<()> {
    let advice = format!(
        "a program broke off TLS to {endpoint} ({error}). hexward opens that traffic to check its requests or add a credential, \
         so the program must speak HTTP/1.1 and trust the file that SSL_CERT_FILE names."
    );
    caller.call.report(hexward_protocol::proxy::Report::Trouble(advice)).await;
    Err(error)
}
