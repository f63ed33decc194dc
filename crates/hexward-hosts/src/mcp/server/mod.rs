//! The ways to reach a server.

pub mod http;
pub mod stdio;

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use serde_json::Value;

use super::wire::{Id, Malformed, Message};

/// What a transport reports, in the order in which it happened.
pub enum ServerEvent {
    Message(Result<Message, Malformed>),
    /// This request will get no response, for this reason.
    Lost(Id, String),
    /// The server has ended, with this status.
    Gone(u8),
}

/// Bounded, so that a server which outruns the client is made to wait.
pub type Inbox = SyncSender<ServerEvent>;

pub trait Server: Send + Sync {
    /// A failure comes back through the inbox. `definition` is that of the tool which a call names.
    fn send(&self, message: &Message, definition: Option<&Value>);

    /// Why this transport cannot carry a stateless call of a tool so defined.
    fn cannot_call(&self, _definition: &Value) -> Option<String> {
        None
    }

    /// Nothing more will be sent.
    fn close_input(&self) {}

    /// Ends the server or the session, after it has had `grace` to end by itself.
    fn stop(&self, grace: Duration);
}
