//! What a handler knows of its request, and how it answers.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use bytes::Bytes;
use hyper::StatusCode;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use crate::http::{Response, json_response, streamed_response};
use crate::problem::Problem;
use crate::quota::Slot;
use crate::service::{Caller, Service};

/// How many lines may wait for a client that reads slowly.
const LINES_AHEAD: usize = 16;

pub(crate) struct Request {
    pub(crate) service: Arc<Service>,
    pub(crate) caller: Caller,
    /// The `{id}` of its path.
    pub(crate) id: String,
    client: RefCell<Client>,
    lasting: OnceCell<Slot>,
}

enum Client {
    Waiting(oneshot::Sender<Response>),
    Reading(mpsc::Sender<Bytes>),
}

/// One line of a streamed answer.
#[derive(Serialize)]
struct Line<'a, T> {
    event: &'a str,
    #[serde(flatten)]
    fields: T,
}

impl Request {
    pub(crate) fn new(
        service: Arc<Service>,
        caller: Caller,
        id: String,
        respond: oneshot::Sender<Response>,
    ) -> Self {
        Self { service, caller, id, client: Client::Waiting(respond).into(), lasting: OnceCell::new() }
    }

    /// Counts this request against the tenant's `concurrency`, once.
    pub(crate) fn last_a_while(&self) -> Result<(), Problem> {
        if self.lasting.get().is_none() {
            let _ = self.lasting.set(self.service.quotas.lasting(&self.caller.tenant)?);
        }
        Ok(())
    }

    /// Whether the client has hung up.
    pub(crate) fn has_gone(&self) -> bool {
        match &*self.client.borrow() {
            Client::Waiting(respond) => respond.is_closed(),
            Client::Reading(lines) => lines.is_closed(),
        }
    }

    /// Begins the answer now, as lines of JSON. The handler's result becomes the last of them.
    pub(crate) fn stream(&self) -> Stream {
        let (lines, body) = mpsc::channel(LINES_AHEAD);
        if let Client::Waiting(respond) = self.client.replace(Client::Reading(lines.clone())) {
            let _ = respond.send(streamed_response(body));
        }
        Stream(lines)
    }

    /// The tenant's quota is given back first, so that a client's next request never finds it taken.
    pub(super) fn finish(self, outcome: Result<impl Serialize, Problem>) {
        drop((self.caller, self.lasting));
        match (self.client.into_inner(), outcome) {
            (Client::Waiting(respond), outcome) => {
                let json = outcome.and_then(|answer| {
                    // Room for a decision, the commonest answer.
                    let mut json = Vec::with_capacity(2 << 10);
                    serde_json::to_writer(&mut json, &answer).map(|()| json).map_err(|_| Problem::fault())
                });
                let _ = respond
                    .send(json.map_or_else(Response::from, |json| json_response(StatusCode::OK, json)));
            }
            (Client::Reading(lines), Ok(answer)) => Stream(lines).send("exit", answer),
            (Client::Reading(lines), Err(problem)) => Stream(lines).send("error", problem),
        }
    }
}

pub(crate) struct Stream(mpsc::Sender<Bytes>);

impl Stream {
    /// Waits while the client is behind. To one that has gone, nothing more is owed.
    pub(crate) fn send(&self, event: &str, fields: impl Serialize) {
        if let Ok(mut line) = serde_json::to_vec(&Line { event, fields }) {
            line.push(b'\n');
            let _ = self.0.blocking_send(line.into());
        }
    }
}
