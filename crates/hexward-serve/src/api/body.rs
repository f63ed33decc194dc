//! Reading a request's body within bounds, and writing a response's.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Frame;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::problem::Problem;
pub(super) use crate::service::JSON;
use crate::service::{Content, Reply};

pub(super) const BYTES: &str = "application/octet-stream";
const MAX_SIZE: usize = 16 << 20;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn read(body: &mut Body) -> Result<Bytes, Problem> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too_large",
            "the body is above 16 MB; send less at a time",
        )
    };
    if body.size_hint().lower() > MAX_SIZE as u64 {
        return Err(too_large());
    }
    match timeout(UPLOAD_TIMEOUT, Limited::new(body, MAX_SIZE).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(unreadable(error)),
        Err(_) => Err(too_slow("took over")),
    }
}

/// Many clients send their whole body before they read, and would see a broken pipe in place of the refusal.
pub(super) fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// A request's head, and what of its body has not been read.
pub(super) struct Transfer {
    pub(super) head: Parts,
    pub(super) unread: Body,
}

impl Transfer {
    /// 0 if the client has not said.
    pub(super) fn promised_size(&self) -> u64 {
        self.unread.size_hint().lower()
    }

    /// Blocks until more of the body has come. `None` at its end.
    pub(super) fn next_piece(&mut self) -> Result<Option<Bytes>, Problem> {
        match Handle::current().block_on(async { timeout(UPLOAD_TIMEOUT, self.unread.frame()).await }) {
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(None) => Ok(None),
            Ok(Some(Err(error))) => Err(unreadable(error)),
            Err(_) => Err(too_slow("stood still for")),
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        discard(std::mem::take(&mut self.unread));
    }
}

fn unreadable(error: impl std::fmt::Display) -> Problem {
    Problem::bad_request(format!("the body cannot be read: {error}"))
}

fn too_slow(how: &str) -> Problem {
    Problem::new(StatusCode::REQUEST_TIMEOUT, "too_slow", format!("the body {how} a minute; send it again"))
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let body = match self.content {
            Content::Whole(bytes) => Body::from(bytes),
            Content::Pieces(pieces) => Body::new(Pieces(pieces)),
        };
        (self.status, AppendHeaders(self.headers), body).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            _ if self.is_passing() => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, header, Json(self)).into_response()
    }
}

/// A body that a handler is still writing.
struct Pieces(mpsc::Receiver<Bytes>);

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|piece| piece.map(|piece| Ok(Frame::data(piece))))
    }
}
