//! Connections, whatever they carry.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};

/// Downloads are the large direction.
const UP_BUFFER: usize = 32 * 1024;
const DOWN_BUFFER: usize = 256 * 1024;
/// Out of descriptors, a listener stays readable; without a pause it would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub(crate) type Connection = Box<dyn Stream>;

pub(crate) async fn tunnel(mut client: impl Stream, mut upstream: impl Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut upstream, UP_BUFFER, DOWN_BUFFER)
        .await
        .map(drop)
}

/// The next connection, however many attempts fail before it.
pub(crate) async fn accept_next<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        if let Ok(connection) = accept().await {
            return connection;
        }
        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
    }
}

/// A connection from the sandbox, with what it holds of its command.
pub(crate) struct Tracked<S = TcpStream> {
    pub client: S,
    pub _slot: OwnedSemaphorePermit,
    /// A command can write to a direct connection and leave without an answer. Its end waits for this,
    /// which is held until the client has been read to its end.
    pub unread: Option<watch::Receiver<bool>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Tracked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = ready!(Pin::new(&mut self.client).poll_read(context, buffer));
        if buffer.filled().len() == before {
            self.unread = None;
        }
        Poll::Ready(read)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Tracked<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.client).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_shutdown(context)
    }
}
