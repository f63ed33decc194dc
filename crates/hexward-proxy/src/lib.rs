//! The host process of a hexward session: its only way onto the network, and the holder of its credentials.
//!
//! A command's supervisor starts this process when the command first needs it, and hands over sockets that
//! lie in the sandbox's network namespace. The process ends when the last such command does.
//!
//! This crate is a part of hexward and promises nothing: any release may change it.
//!
//! A connection comes in by a `door`, is put down to a command by `owner`, is judged and connected by `gate`,
//! and is then carried by `relay`: untouched, or through `http` where a stand-in may have to be swapped.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod call;
mod control;
mod credentials;
mod dns;
mod door;
mod expose;
mod gate;
mod guest;
mod http;
mod inside;
mod owner;
mod relay;
mod session;
mod socks;
mod ssh_agent;
mod tls;
mod tracked;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};

pub use inside::make_sockets;

/// Serves a session until its last command has ended.
///
/// `socket` is one supervisor's connection, or a listener bound to `path`, which is removed at the end.
pub fn serve(socket: OwnedFd, path: Option<&std::path::Path>) -> io::Result<()> {
    // Credentials must reach neither a core file nor a debugger.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    // With the usual limit the process still works, for fewer connections.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(session::serve(socket, path));
    // A look-up that hangs must not keep the process alive.
    runtime.shutdown_background();
    served
}

/// Nothing here is left half-changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
