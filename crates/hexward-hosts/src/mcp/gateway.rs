//! What the gateway's threads share.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use hexward::Guard;
use hexward::audit::{Event, Layer};
use hexward::hooks::Notes;
use hexward_core::text::printable;
use serde_json::json;

use super::aliases::Aliases;
use super::catalog::Catalog;
use super::follow_up::FollowUps;
use super::lock;
use super::name::ServerName;
use super::pending::Pending;
use super::server::Server;
use super::wire::{Id, Message};
use crate::error::tell;

/// No lock is taken while another is held, except under `dispatching`, and `catalog` under the guard's.
pub struct Gateway {
    pub name: ServerName,
    pub server: Box<dyn Server>,
    pub pending: Mutex<Pending>,
    pub catalog: Mutex<Catalog>,
    pub aliases: Mutex<Aliases>,
    pub follow_ups: Mutex<FollowUps>,
    /// Held while a call is sent, so that its cancellation cannot overtake it.
    pub dispatching: Mutex<()>,
    /// Whether the client's handshake said that it shows forms.
    pub client_shows_forms: AtomicBool,
    /// Whether the server's handshake said that its tools may change.
    pub tools_may_change: AtomicBool,
    guard: RwLock<Guard>,
    /// Starts the name of every question. The server never sees it.
    question_prefix: String,
}

impl Gateway {
    pub fn new(name: ServerName, guard: Guard, server: Box<dyn Server>) -> io::Result<Self> {
        Ok(Self {
            name,
            server,
            pending: Mutex::default(),
            catalog: Mutex::default(),
            aliases: Mutex::default(),
            follow_ups: Mutex::default(),
            dispatching: Mutex::default(),
            client_shows_forms: AtomicBool::new(false),
            tools_may_change: AtomicBool::new(false),
            guard: RwLock::new(guard),
            question_prefix: unguessable("hexward")?,
        })
    }

    pub fn guard(&self) -> RwLockReadGuard<'_, Guard> {
        self.guard.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the settings again, as every call of `hexward hook` does.
    pub fn reload(&self) -> Result<(), hexward::Error> {
        let mut guard = self.guard.write().unwrap_or_else(PoisonError::into_inner);
        guard.reload()?;
        guard.news().iter().for_each(tell);
        Ok(())
    }

    /// Serves as the id of a form's request, or as its `requestState`.
    pub fn new_question_name(&self) -> io::Result<String> {
        unguessable(&self.question_prefix)
    }

    pub fn is_question_name(&self, name: &str) -> bool {
        name.starts_with(&self.question_prefix)
    }

    /// Answers a request in the server's place, if the client still wants an answer.
    pub fn respond(&self, id: &Id, response: &Message) {
        let reply = lock(&self.pending).take(id);
        if let Some(reply) = reply {
            reply.send(response);
        }
    }

    /// Records something that was stopped before it could be judged.
    pub fn record_unjudged(&self, reason: &str) {
        let context = json!({ "kind": "decision", "tool": self.name.rule(), "reason": reason });
        if let Err(error) = self.guard().audit().append(Event::new(Layer::Permission, "deny", context)) {
            tell(error);
        }
    }
}

pub fn unguessable(prefix: &str) -> io::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    Ok(format!("{prefix}-{}", hex::encode(random)))
}

/// Standard error is a gateway's only way to the user.
pub fn pass_on_messages(notes: &Notes) {
    notes.unreported().for_each(|message| tell(printable(message)));
}
