//! What the client sends: calls go to the judge, and the rest straight on.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;

use serde_json::Value;

use super::client::Reply;
use super::gateway::Gateway;
use super::judge::Job;
use super::pending::{Entry, Expect};
use super::wire::{
    CALL, CANCELLED, INTERNAL_ERROR, INVALID_REQUEST, Id, Malformed, Message, Packet, Peer, read_line,
};
use super::{lock, question};
use crate::error::tell;

pub struct Inbound<'a> {
    pub gateway: &'a Gateway,
    pub judge: Sender<Job>,
}

impl Inbound<'_> {
    /// Returns when the client has closed its end.
    pub fn run(self) {
        let mut input = io::stdin().lock();
        while let Some(frame) = read_line(&mut input).inspect_err(|error| tell(error)).ok().flatten() {
            let packet = Packet::read(frame, Peer::Client);
            let reply = if matches!(packet, Packet::Batch(_)) { Reply::batch() } else { Reply::alone() };
            for part in packet.into_parts() {
                match part {
                    Ok(message) => self.route(message, reply.clone()),
                    Err(malformed) => self.reject(&malformed, reply.clone()),
                }
            }
        }
    }

    fn route(&self, message: Message, reply: Reply) {
        match (message.method(), message.id()) {
            (Some(_), Some(id)) => self.request(id, message, reply),
            (Some(CALL), None) => self.hand_over(Job::Call(message)),
            (Some(CANCELLED), None) => self.cancel(&message),
            (None, Some(id)) if id.as_str().is_some_and(|id| self.gateway.is_question_name(id)) => {
                self.hand_over(Job::Answer(message));
            }
            _ => self.gateway.server.send(&message, None),
        }
    }

    fn request(&self, id: Id, message: Message, reply: Reply) {
        let is_call = message.method() == Some(CALL);
        let mut pending = lock(&self.gateway.pending);
        if let Some(obstacle) = pending.obstacle(&id) {
            drop(pending);
            if is_call {
                self.gateway.record_unjudged(&obstacle);
            }
            return reply.send(&Message::error(Some(&id), INVALID_REQUEST, obstacle));
        }
        pending.open(id, Entry { reply: Some(reply), expect: (!is_call).then(|| expected(&message)) });
        drop(pending);
        if message.method() == Some("initialize") {
            let shows_forms = question::can_be_asked(message.param("capabilities"));
            self.gateway.client_shows_forms.store(shows_forms, Ordering::Relaxed);
        }
        if is_call {
            return self.hand_over(Job::Call(message));
        }
        let message = lock(&self.gateway.aliases).resolved(message);
        self.gateway.server.send(&message, None);
    }

    fn cancel(&self, notice: &Message) {
        let _dispatching = lock(&self.gateway.dispatching);
        let id = notice.param("requestId").and_then(Id::of);
        let at_server = id.as_ref().and_then(|id| lock(&self.gateway.pending).cancel(id));
        match (id, at_server) {
            (Some(id), Some(false)) => self.hand_over(Job::Withdraw(id)),
            _ => self.gateway.server.send(notice, None),
        }
    }

    fn reject(&self, malformed: &Malformed, reply: Reply) {
        let Malformed { code, problem, outline } = malformed;
        let reason =
            format!("The client's message {problem}, so it was not passed on. Mend it and send it again.");
        self.gateway.record_unjudged(&reason);
        let is_response = outline.method.is_none() && outline.answers;
        // The id of a response is not the client's own, and someone else waits on it.
        if let Some(id) = outline.id.as_ref().filter(|_| is_response) {
            self.route(Message::error(Some(id), INTERNAL_ERROR, &reason), Reply::alone());
        }
        reply.send(&Message::error(outline.id.as_ref().filter(|_| !is_response), *code, reason));
    }

    /// The judge ends before this thread only if the gateway is ending, which answers every request.
    fn hand_over(&self, job: Job) {
        let _ = self.judge.send(job);
    }
}

fn expected(request: &Message) -> Expect {
    match request.method().unwrap_or_default() {
        "initialize" => Expect::Handshake,
        "subscriptions/listen" => Expect::Endless,
        "tools/list" => Expect::ToolList { stateless: request.stateless_revision().is_some() },
        "tasks/result" => Expect::TaskResult {
            task: request.param("taskId").and_then(Value::as_str).unwrap_or_default().to_owned(),
        },
        method if method.starts_with("tasks/") => Expect::TaskState,
        _ => Expect::Plain,
    }
}
