//! The MCP gateway: a server to the client on the standard streams, and a client to the real server.

mod aliases;
mod approvals;
mod call;
mod catalog;
mod client;
mod follow_up;
mod gateway;
mod inbound;
mod judge;
mod name;
mod outbound;
mod pending;
mod question;
mod redaction;
mod refused;
mod relay;
mod results;
mod server;
mod start;
mod tool_list;
pub mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use name::ServerName;
pub use refused::RefusedDefinition;
pub use start::{Upstream, serve};

/// A panic ends the gateway, which must still be able to say so.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
