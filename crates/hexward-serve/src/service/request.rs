//! What a handler knows of its request, and how it answers.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, StatusCode};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::idempotency::Idempotency;
use super::quota::Buffered;
use super::{Caller, Service, Slot};
use crate::problem::Problem;

pub(crate) const JSON: &str = "application/json";
pub(crate) const JSON_LINES: &str = "application/x-ndjson";
/// How many pieces of a body may wait for a client that reads slowly.
const PIECES_AHEAD: usize = 16;
/// Up to this size, a file or an answer does not count as buffered.
const SMALL: u64 = 256 << 10;
const POLL: Duration = Duration::from_millis(20);

pub(crate) struct Request {
    pub(crate) service: Arc<Service>,
    pub(crate) caller: Caller,
    /// The `{id}` of its path.
    pub(crate) id: String,
    pub(super) idempotency: RefCell<Idempotency>,
    client: RefCell<Client>,
    concurrency: OnceCell<Slot>,
    file: OnceCell<Slot>,
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: Vec<(HeaderName, String)>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Whole(Bytes),
    /// What the handler is still writing.
    Pieces(mpsc::Receiver<Bytes>),
}

enum Client {
    Waiting(oneshot::Sender<Result<Reply, Problem>>),
    ReadingLines(Stream),
    /// It needs nothing of the handler's result.
    Answered,
}

impl Reply {
    pub(crate) fn whole(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self {
            status,
            headers: vec![(CONTENT_TYPE, content_type.to_owned())],
            content: Content::Whole(body.into()),
        }
    }
}

impl Request {
    pub(crate) fn new(
        service: Arc<Service>,
        caller: Caller,
        id: String,
        respond: oneshot::Sender<Result<Reply, Problem>>,
    ) -> Self {
        let (idempotency, concurrency, file) = Default::default();
        Self { service, caller, id, idempotency, client: Client::Waiting(respond).into(), concurrency, file }
    }

    /// Counts this request against the tenant's `concurrency`, once.
    pub(crate) fn take_concurrency_slot(&self) -> Result<(), Problem> {
        if self.concurrency.get().is_none() {
            let _ = self
                .concurrency
                .set(self.service.quotas.concurrency(&self.caller.tenant, self.caller.token.role)?);
        }
        Ok(())
    }

    /// Room among the tenant's large requests.
    pub(crate) fn take_transfer_slot(&self) -> Result<Slot, Problem> {
        self.service.quotas.upload(&self.caller.tenant, self.caller.token.role)
    }

    /// Waits until a file of this size may be held in memory. A refusal could waste a person's yes.
    pub(crate) fn wait_for_memory(&self, bytes: u64) -> Result<(), Problem> {
        while bytes > SMALL && self.file.get().is_none() {
            match self.buffered().try_add(bytes) {
                Some(slot) => drop(self.file.set(slot)),
                None if self.is_disconnected() => return Err(Problem::conflict("the client hung up")),
                None => thread::sleep(POLL),
            }
        }
        Ok(())
    }

    fn buffered(&self) -> Buffered {
        self.service.quotas.buffered(&self.caller.tenant, self.caller.token.role)
    }

    /// Whether the client has hung up before it had its answer.
    pub(crate) fn is_disconnected(&self) -> bool {
        match &*self.client.borrow() {
            Client::Waiting(respond) => respond.is_closed(),
            Client::ReadingLines(lines) => lines.0.is_closed(),
            Client::Answered => false,
        }
    }

    /// Begins the answer now, as lines of JSON. The handler's result becomes the last of them.
    pub(crate) fn stream(&self) -> Stream {
        let lines = self.begin_reply(StatusCode::OK, vec![(CONTENT_TYPE, JSON_LINES.to_owned())]);
        self.client.replace(Client::ReadingLines(lines.clone()));
        lines
    }

    /// Begins an answer whose whole body the handler writes.
    pub(crate) fn begin_reply(&self, status: StatusCode, headers: Vec<(HeaderName, String)>) -> Stream {
        let (pieces, body) = mpsc::channel(PIECES_AHEAD);
        self.reply(Reply { status, headers, content: Content::Pieces(body) });
        Stream(pieces, self.buffered())
    }

    /// Answers now, while the handler goes on.
    pub(crate) fn answer_early(&self, answer: impl Serialize) -> Result<(), Problem> {
        let json = to_json(answer)?;
        self.keep_answer(StatusCode::OK, JSON, &json);
        self.reply(Reply::whole(StatusCode::OK, JSON, json));
        Ok(())
    }

    /// Answers with this, in place of the handler's result.
    pub(crate) fn reply(&self, reply: Reply) {
        if let Client::Waiting(respond) = self.client.replace(Client::Answered) {
            let _ = respond.send(Ok(reply));
        }
    }

    pub(crate) fn finish(self, outcome: Result<impl Serialize, Problem>) {
        let client = self.client.replace(Client::Answered);
        let is_streamed = matches!(client, Client::ReadingLines(_));
        let body =
            outcome.and_then(|answer| if is_streamed { Ok(line("exit", answer)) } else { to_json(answer) });
        match &body {
            Ok(body) => self.keep_answer(StatusCode::OK, if is_streamed { JSON_LINES } else { JSON }, body),
            Err(problem) => self.settle_key_after(problem),
        }
        let body = body.map(|json| counted(json, || self.buffered()));
        // The tenant's quota is given back first, so that a client's next request never finds it taken.
        drop(self);
        match client {
            Client::Waiting(respond) => {
                drop(respond.send(body.map(|json| Reply::whole(StatusCode::OK, JSON, json))))
            }
            Client::ReadingLines(lines) => {
                drop(lines.0.blocking_send(body.unwrap_or_else(|problem| line("error", problem).into())));
            }
            Client::Answered => {}
        }
    }
}

/// A body that is being written.
#[derive(Clone)]
pub(crate) struct Stream(mpsc::Sender<Bytes>, Buffered);

impl Stream {
    /// Sends a line of JSON. To a client that has gone, nothing more is owed.
    pub(crate) fn send(&self, event: &str, fields: impl Serialize) {
        self.write(line(event, fields));
    }

    /// Waits while the client is behind. False if it has gone.
    pub(crate) fn write(&self, piece: Vec<u8>) -> bool {
        self.0.blocking_send(counted(piece, || self.1.clone())).is_ok()
    }
}

/// A large answer counts against its tenant until it has been sent, however slowly its client reads.
fn counted(answer: Vec<u8>, buffered: impl FnOnce() -> Buffered) -> Bytes {
    struct Counted {
        answer: Vec<u8>,
        _slot: Slot,
    }
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.answer
        }
    }
    match answer.len() as u64 {
        ..=SMALL => answer.into(),
        size => Bytes::from_owner(Counted { answer, _slot: buffered().add(size) }),
    }
}

pub(crate) fn to_json(answer: impl Serialize) -> Result<Vec<u8>, Problem> {
    serde_json::to_vec(&answer).map_err(|_| Problem::fault())
}

/// One line of a streamed answer.
pub(crate) fn line(event: &str, fields: impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Line<'a, T> {
        event: &'a str,
        #[serde(flatten)]
        fields: T,
    }
    let mut line = to_json(Line { event, fields }).unwrap_or_default();
    line.push(b'\n');
    line
}
