//! The requests that are under way. A response reaches the client only through its entry here.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::Sender;

use super::call::Permitted;
use super::client::Reply;
use super::wire::{Id, Message};

const MOST_OPEN: usize = 2048;
/// A cancelled request keeps its id taken, so that a late result is not mistaken for another's.
const MOST_CANCELLED: usize = 1024;

/// What the response will be, and so what to do with it.
pub enum Expect {
    Plain,
    /// A subscription, which is answered only when it ends.
    Endless,
    Handshake,
    ToolList {
        stateless: bool,
    },
    ToolResult(Box<Permitted>),
    TaskResult {
        task: String,
    },
    TaskState,
    /// The gateway asked for itself.
    Own(Sender<Message>),
}

pub struct Entry {
    /// `None` once the client has cancelled.
    pub reply: Option<Reply>,
    /// `None` while a call is being judged, and the server has no business answering.
    pub expect: Option<Expect>,
}

#[derive(Default)]
pub struct Pending {
    entries: HashMap<Id, Entry>,
    cancelled: VecDeque<Id>,
    /// Why nothing more will be answered.
    closed: Option<String>,
}

impl Pending {
    /// Why a request with this id cannot be taken on.
    pub fn obstacle(&self, id: &Id) -> Option<String> {
        if self.entries.contains_key(id) {
            Some(format!("The id {id} belongs to another request. Give each request its own."))
        } else if self.entries.len() >= MOST_OPEN + self.cancelled.len() {
            Some(format!("{MOST_OPEN} requests are under way already. Wait for some to end."))
        } else {
            self.closed.clone()
        }
    }

    pub fn open(&mut self, id: Id, entry: Entry) {
        self.entries.insert(id, entry);
    }

    /// Whether the client still waits for this.
    pub fn is_wanted(&self, id: &Id) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.reply.is_some())
    }

    /// Notes that a judged call goes to the server, unless it has been cancelled meanwhile.
    pub fn dispatch(&mut self, id: &Id, expect: Expect) -> bool {
        match self.entries.get_mut(id) {
            Some(entry) if entry.reply.is_some() => entry.expect = Some(expect),
            _ => return self.take(id).is_some(),
        }
        true
    }

    /// Drops the way back. Returns whether the server has the request, if anyone has.
    pub fn cancel(&mut self, id: &Id) -> Option<bool> {
        let entry = self.entries.get_mut(id)?;
        entry.reply.take()?;
        let at_server = entry.expect.is_some();
        if at_server {
            self.cancelled.push_back(id.clone());
        }
        if self.cancelled.len() > MOST_CANCELLED
            && let Some(oldest) = self.cancelled.pop_front()
        {
            self.entries.remove(&oldest);
        }
        Some(at_server)
    }

    /// Ends a request that the gateway answers itself.
    pub fn take(&mut self, id: &Id) -> Option<Reply> {
        self.entries.remove(id)?.reply
    }

    /// Ends a request that the server was sent.
    pub fn take_sent(&mut self, id: &Id) -> Option<Entry> {
        self.entries.get(id)?.expect.as_ref()?;
        self.cancelled.retain(|other| other != id);
        self.entries.remove(id)
    }

    /// Ends them all, and refuses new ones for this reason.
    pub fn close(&mut self, reason: &str) -> Vec<(Id, Entry)> {
        self.closed = Some(reason.to_owned());
        self.entries.drain().collect()
    }

    /// The requests whose response the client expects from the server soon.
    pub fn awaited(&self) -> Vec<Id> {
        let is_awaited =
            |entry: &Entry| entry.reply.is_some() && !matches!(entry.expect, None | Some(Expect::Endless));
        self.entries.iter().filter(|(_, entry)| is_awaited(entry)).map(|(id, _)| id.clone()).collect()
    }
}
