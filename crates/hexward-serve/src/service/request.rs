//! What a handler knows of its request, and how it answers.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::{Caller, Service, Slot};
use crate::problem::Problem;

/// How many lines may wait for a client that reads slowly.
const LINES_AHEAD: usize = 16;

pub(crate) struct Request {
    pub(crate) service: Arc<Service>,
    pub(crate) caller: Caller,
    /// The `{id}` of its path.
    pub(crate) id: String,
    client: RefCell<Client>,
    concurrency: OnceCell<Slot>,
}

/// The body of a response with status 200.
pub(crate) enum Reply {
    Json(Vec<u8>),
    /// Lines of JSON, which the handler is still writing.
    Lines(mpsc::Receiver<Vec<u8>>),
}

enum Client {
    Waiting(oneshot::Sender<Result<Reply, Problem>>),
    Reading(mpsc::Sender<Vec<u8>>),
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
        respond: oneshot::Sender<Result<Reply, Problem>>,
    ) -> Self {
        Self { service, caller, id, client: Client::Waiting(respond).into(), concurrency: OnceCell::new() }
    }

    /// Counts this request against the tenant's `concurrency`, once.
    pub(crate) fn take_concurrency_slot(&self) -> Result<(), Problem> {
        if self.concurrency.get().is_none() {
            let _ = self.concurrency.set(self.service.quotas.concurrency(&self.caller.tenant)?);
        }
        Ok(())
    }

    /// Whether the client has hung up.
    pub(crate) fn is_disconnected(&self) -> bool {
        match &*self.client.borrow() {
            Client::Waiting(respond) => respond.is_closed(),
            Client::Reading(lines) => lines.is_closed(),
        }
    }

    /// Begins the answer now, as lines of JSON. The handler's result becomes the last of them.
    pub(crate) fn stream(&self) -> Stream {
        let (lines, body) = mpsc::channel(LINES_AHEAD);
        if let Client::Waiting(respond) = self.client.replace(Client::Reading(lines.clone())) {
            let _ = respond.send(Ok(Reply::Lines(body)));
        }
        Stream(lines)
    }

    /// The tenant's quota is given back first, so that a client's next request never finds it taken.
    pub(crate) fn finish(self, outcome: Result<impl Serialize, Problem>) {
        drop((self.caller, self.concurrency));
        match (self.client.into_inner(), outcome) {
            (Client::Waiting(respond), outcome) => {
                let json =
                    outcome.and_then(|answer| serde_json::to_vec(&answer).map_err(|_| Problem::fault()));
                let _ = respond.send(json.map(Reply::Json));
            }
            (Client::Reading(lines), Ok(answer)) => Stream(lines).send("exit", answer),
            (Client::Reading(lines), Err(problem)) => Stream(lines).send("error", problem),
        }
    }
}

pub(crate) struct Stream(mpsc::Sender<Vec<u8>>);

impl Stream {
    /// Waits while the client is behind. To one that has gone, nothing more is owed.
    pub(crate) fn send(&self, event: &str, fields: impl Serialize) {
        if let Ok(mut line) = serde_json::to_vec(&Line { event, fields }) {
            line.push(b'\n');
            let _ = self.0.blocking_send(line);
        }
    }
}
