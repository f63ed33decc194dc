//! The proxy of a hexward session: its only way onto the network, and the holder of its credentials.
//!
//! A command's supervisor starts this process when the command first needs it, and hands over sockets that
//! lie in the sandbox's network namespace. The process ends when the last such command does.
//!
//! This crate is a part of hexward and promises nothing: any release may change it.
//!
//! `listener` accepts a connection, and `peer` finds the command that made it. `protocols` reads where it should go,
//! `connect` judges and connects that, and `protocols` then carries it: untouched, or as HTTP where requests
//! must be judged or a stand-in may have to be swapped for a value from `credentials`.
//!
//! Beside [`main`], the steps that interpret a sandbox's bytes are public. None needs a socket, and `fuzz/` drives each.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod call;
mod client;
mod connect;
mod control;
mod credentials;
mod dns;
mod expose;
mod guest;
mod listener;
mod namespace;
mod peer;
mod protocols;
mod server;
mod ssh_agent;
mod stream;
mod tasks;
mod tls;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::Target;
pub use credentials::{Keyring, Scrubber, Secret};
pub use dns::message::{Answer, Query};
pub use protocols::http::address_request;
pub use protocols::http::swap::swap_in_head;
pub use protocols::socks::read_request as read_socks_request;
use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};

const FAILED: u8 = 125;

/// The whole of the program `hexward-proxy`. Its standard input is a socket.
pub fn main() -> ExitCode {
    let (words, input): (Vec<OsString>, _) = (std::env::args_os().skip(1).collect(), io::stdin());
    let is_socket = rustix::net::sockopt::socket_type(&input).is_ok();
    let serve_input = |path| serve(input.as_fd().try_clone_to_owned()?, path);
    let outcome = match words.as_slice() {
        [flag] if flag == "--version" => {
            writeln!(io::stdout(), "hexward-proxy {}", env!("CARGO_PKG_VERSION"))
        }
        [flag] if is_socket && flag == namespace::HELPER_FLAG => namespace::make_sockets(input.as_fd()),
        [path] if is_socket => serve_input(Some(Path::new(path))),
        [] if is_socket => serve_input(None),
        _ => Err(io::Error::other("hexward starts this program for you; use `hexward run`")),
    };
    outcome.map_or_else(
        |error| {
            let _ = writeln!(io::stderr(), "hexward-proxy: {error}");
            ExitCode::from(FAILED)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Serves a session until its last command has ended.
///
/// `socket` is one supervisor's connection, or a listener bound to `path`, which is removed at the end.
fn serve(socket: OwnedFd, path: Option<&Path>) -> io::Result<()> {
    // Credentials must reach neither a core file nor a debugger.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    // With the usual limit the process still works, for fewer connections.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(server::serve(socket, path));
    // A look-up that hangs must not keep the process alive.
    runtime.shutdown_background();
    served
}

/// Nothing here is left half-changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
