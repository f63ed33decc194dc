//! Takes values out of a reply as it streams by.
//!
//! A mask has the length of what it hides, so `Content-Length`, ranges and WebSocket frames stay true.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hexward_core::redact::REDACTED;
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Frame;
use hyper::header::HeaderValue;
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::Body;
use crate::stream::Stream;

/// Masks every known spelling of the values in one reply.
#[derive(Clone)]
pub struct Scrubber {
    spellings: Vec<Vec<u8>>,
    /// The end of the last piece, which may be the start of a value.
    held: Vec<u8>,
}

impl Scrubber {
    pub(super) fn new(mut spellings: Vec<Vec<u8>>) -> Self {
        // So that a value which contains another is masked whole.
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        Self { spellings, held: Vec::new() }
    }

    pub(crate) fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.mask(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(REDACTED));
        }
    }

    pub(crate) fn body(self, body: Body) -> Body {
        Scrubbed { scrubber: self, body: Some(body), trailers: None }.boxed()
    }

    /// Joins two connections, scrubbing what the server says.
    pub(crate) async fn tunnel(mut self, client: impl Stream, server: impl Stream) -> io::Result<()> {
        let (mut from_client, mut to_client) = tokio::io::split(client);
        let (mut from_server, mut to_server) = tokio::io::split(server);
        let up = async {
            tokio::io::copy(&mut from_client, &mut to_server).await?;
            to_server.shutdown().await
        };
        let down = async {
            let mut piece = Vec::with_capacity(16 * 1024);
            while from_server.read_buf(&mut piece).await? > 0 {
                to_client.write_all(&self.push(&piece)).await?;
                to_client.flush().await?;
                piece.clear();
            }
            to_client.write_all(&self.finish()).await?;
            to_client.shutdown().await
        };
        tokio::try_join!(up, down).map(drop)
    }

    /// Takes the next piece, and returns what can be passed on now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(piece);
        self.mask(&mut bytes);
        let begun = self.spellings.iter().filter_map(|spelling| {
            (1..spelling.len())
                .rev()
                .find(|&length| spelling.get(..length).is_some_and(|start| bytes.ends_with(start)))
        });
        self.held = bytes.split_off(bytes.len() - begun.max().unwrap_or(0));
        bytes
    }

    /// Returns what was still held, at the end of the reply.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    fn mask(&self, bytes: &mut [u8]) {
        for spelling in &self.spellings {
            for start in memmem::find_iter(bytes, spelling).collect::<Vec<_>>() {
                let label = if spelling.len() >= REDACTED.len() { REDACTED } else { "" };
                let mask = label.bytes().chain(std::iter::repeat(b'*')).take(spelling.len());
                bytes.iter_mut().skip(start).zip(mask).for_each(|(byte, masked)| *byte = masked);
            }
        }
    }
}

struct Scrubbed {
    scrubber: Scrubber,
    body: Option<Body>,
    trailers: Option<HeaderMap>,
}

impl hyper::body::Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while let Some(body) = &mut this.body {
            let bytes = match ready!(Pin::new(body).poll_frame(context)).transpose()?.map(Frame::into_data) {
                Some(Ok(piece)) => this.scrubber.push(&piece),
                end => {
                    this.body = None;
                    this.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                    this.scrubber.finish()
                }
            };
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
            }
        }
        Poll::Ready(this.trailers.take().map(|mut trailers| {
            this.scrubber.headers(&mut trailers);
            Ok(Frame::trailers(trailers))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_wherever_the_reply_is_cut() {
        for size in 1..30 {
            let mut scrubber = Scrubber::new(vec![b"abab-secret-1".to_vec(), b"short1".to_vec()]);
            let mut out: Vec<u8> =
                b"ababab-secret-1 short1 ab".chunks(size).flat_map(|at| scrubber.push(at)).collect();
            out.extend(scrubber.held);
            assert_eq!(String::from_utf8(out).unwrap(), "ab[REDACTED]*** ****** ab");
        }
    }
}
