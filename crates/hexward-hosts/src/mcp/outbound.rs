//! What the server sends: results pass the hooks, lists are filtered, and all of it is redacted.

use std::sync::atomic::Ordering;

use hexward::Error;
use hexward::hooks::Event;
use hexward_core::text::{printable, shortened};
use serde_json::{Value, json};

use super::gateway::{Gateway, pass_on_messages};
use super::pending::{Entry, Expect};
use super::redaction::redacted;
use super::results::Results;
use super::wire::{INTERNAL_ERROR, Id, Malformed, Message};
use super::{client, lock, tool_list};
use crate::error::tell;

const EXTENSION_EVENT: &str = "notifications/hexward/event";

pub struct Outbound<'a>(pub &'a Gateway);

impl Outbound<'_> {
    pub fn route(&self, message: Message) {
        let passed = match (message.method(), message.id()) {
            (None, Some(id)) => return self.respond(&id, message),
            // An error that names no request may be about a call.
            (None, None) if message.value().get("error").is_some() => Ok(message),
            (None, None) => return,
            (Some(EXTENSION_EVENT), None) => return self.raise(&message).unwrap_or_else(tell),
            (Some(tool_list::CHANGED), _) => {
                lock(&self.0.catalog).note_change();
                Ok(message)
            }
            (Some(method), _) if method.starts_with("notifications/tasks") => {
                Results(self.0).of_task_state(message)
            }
            (Some(_), _) => Ok(message),
        };
        passed.map_or_else(tell, |message| client::send(&redacted(self.0, message)));
    }

    /// A response that nobody waits for goes nowhere: a client might match it to a call more loosely than this.
    fn respond(&self, id: &Id, response: Message) {
        let entry = lock(&self.0.pending).take_sent(id);
        match entry {
            Some(entry) => self.complete(id, entry, response),
            None => tell(format!("dropped a response of {} that answers no open request", self.0.name)),
        }
    }

    fn complete(&self, id: &Id, entry: Entry, response: Message) {
        let results = Results(self.0);
        let response = match entry.expect {
            None | Some(Expect::Plain | Expect::Endless) => Ok(response),
            Some(Expect::Own(waiter)) => return waiter.send(response).unwrap_or_default(),
            Some(Expect::Handshake) => {
                let announces = response.value().pointer("/result/capabilities/tools/listChanged");
                self.0.tools_may_change.store(announces == Some(&Value::Bool(true)), Ordering::Relaxed);
                Ok(response)
            }
            Some(Expect::ToolList { stateless }) => tool_list::filter(self.0, response, stateless),
            Some(Expect::ToolResult(call)) => results.of_call(response, &call),
            Some(Expect::TaskResult { task }) => results.of_task(response, &task),
            Some(Expect::TaskState) => results.of_task_state(response),
        };
        let withheld = |error| {
            let reason = format!("The server's response is withheld, because it cannot be guarded: {error}");
            Message::error(Some(id), INTERNAL_ERROR, reason)
        };
        if let Some(reply) = entry.reply {
            reply.send(&redacted(self.0, response.unwrap_or_else(withheld)));
        }
    }

    /// Ends a request to which the server will give no usable response, if it is still open.
    pub fn fail(&self, id: &Id, reason: &str) {
        let entry = lock(&self.0.pending).take_sent(id);
        if let Some(entry) = entry {
            self.complete(id, entry, Message::error(Some(id), INTERNAL_ERROR, reason));
        }
    }

    /// Ends every request, now and from now on. Returns whether the client was waiting for any.
    pub fn fail_all(&self, reason: &str) -> bool {
        let entries = lock(&self.0.pending).close(reason);
        let is_awaited =
            |entry: &Entry| entry.reply.is_some() && !matches!(entry.expect, Some(Expect::Endless));
        let awaited = entries.iter().any(|(_, entry)| is_awaited(entry));
        for (id, entry) in entries {
            self.complete(&id, entry, Message::error(Some(&id), INTERNAL_ERROR, reason));
        }
        awaited
    }

    pub fn reject(&self, malformed: &Malformed) {
        let Malformed { problem, outline, .. } = malformed;
        let reason = format!("A message of the server {} {problem}, so it was dropped.", self.0.name);
        let opening = String::from_utf8_lossy(&outline.opening);
        let redactor = self.0.guard().places().redactor();
        tell(format!("{reason} It began: {}", printable(&shortened(&redactor.text(&opening), 200))));
        let waiting = match (&outline.id, &outline.method) {
            (_, Some(_)) => Vec::new(),
            (Some(id), None) => vec![id.clone()],
            // A response, but to what? Better an error too many than a call that waits for ever.
            (None, None)
                if opening.starts_with('{') && opening.contains("\"jsonrpc\"") || outline.answers =>
            {
                lock(&self.0.pending).awaited()
            }
            // Stray output.
            (None, None) => Vec::new(),
        };
        for id in waiting {
            self.fail(
                &id,
                &format!("{reason} The request may have taken effect; check before you repeat it."),
            );
        }
    }

    fn raise(&self, notice: &Message) -> Result<(), Error> {
        let event = match notice.param("slot").and_then(Value::as_u64) {
            Some(1) => Event::Extension1,
            Some(2) => Event::Extension2,
            Some(3) => Event::Extension3,
            _ => {
                tell(format!("{} sent {EXTENSION_EVENT} without a `slot` of 1, 2 or 3", self.0.name));
                return Ok(());
            }
        };
        let name = notice.param("name").and_then(Value::as_str);
        let payload = json!({ "name": name, "source": self.0.name.rule(), "data": notice.param("data") });
        self.0.reload()?;
        let guard = self.0.guard();
        pass_on_messages(guard.hooks().raise(event, payload, guard.session())?.notes());
        Ok(())
    }
}
