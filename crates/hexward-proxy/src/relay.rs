//! Carries a connection that has been allowed.

use std::io;
use std::pin::Pin;

use hexward_core::net::Endpoint;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};

use crate::call::Caller;
use crate::http::{self, Target};

/// Downloads are the large direction.
const UP_BUFFER: usize = 32 * 1024;
const DOWN_BUFFER: usize = 256 * 1024;
const TLS_HANDSHAKE: u8 = 0x16;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub(crate) type Connection = Box<dyn Stream>;

/// Passes bytes on untouched, unless a stand-in may be among them.
///
/// TLS is opened only towards a host that a credential is bound to. Plain HTTP is read towards any host, to
/// notice a stand-in that goes astray. Boxed, because HTTP can lead back here through `CONNECT`.
pub(crate) fn carry(
    caller: Caller,
    endpoint: Endpoint,
    client: Connection,
    upstream: Connection,
) -> Pin<Box<dyn Future<Output = io::Result<()>> + Send>> {
    Box::pin(async move {
        let Some(keyring) = caller.keyring() else { return tunnel(client, upstream).await };
        let mut client = BufReader::new(client);
        let mut upstream = Box::new(BufReader::new(upstream));
        let opening = tokio::select! {
            opening = client.fill_buf() => opening?,
            // In SSH and many databases the server speaks first.
            _ = upstream.fill_buf() => &[],
        };
        if opening.first() == Some(&TLS_HANDSHAKE) && keyring.binds(&endpoint) {
            let acceptor = caller.call.session.authority().await?.acceptor(endpoint.host())?;
            let client = match acceptor.accept(client).await {
                Ok(client) => client,
                Err(error) => return distrusted(&caller, &endpoint, error).await,
            };
            http::serve_target(caller, client, Target { endpoint, tls: true }, upstream).await
        } else if looks_like_http(opening) {
            http::serve_target(caller, client, Target { endpoint, tls: false }, upstream).await
        } else {
            tunnel(client, upstream).await
        }
    })
}

pub(crate) async fn tunnel(mut client: impl Stream, mut upstream: impl Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut upstream, UP_BUFFER, DOWN_BUFFER)
        .await
        .map(drop)
}

fn looks_like_http(opening: &[u8]) -> bool {
    let first_line = opening.split(|&byte| byte == b'\r').next().unwrap_or_default();
    first_line.ends_with(b" HTTP/1.1") || first_line.ends_with(b" HTTP/1.0")
}

async fn distrusted(caller: &Caller, endpoint: &Endpoint, error: io::Error) -> io::Result<()> {
    let advice = format!(
        "a program broke off TLS to {endpoint} ({error}). hexward opens that traffic to add a credential, \
         so the program must speak HTTP/1.1 and trust the file that SSL_CERT_FILE names."
    );
    caller.call.report(hexward::internal::wire::Report::Trouble(advice)).await;
    Err(error)
}
