//! The agent that runs hexward's commands inside a container, pod or virtual machine, and its monitor on the host.
//!
//! `hexward_protocol::guest` has what the host and the agent say to each other.
//!
//! This crate serves hexward alone, and promises nothing to others.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]
#![expect(
    clippy::disallowed_methods,
    reason = "it starts commands inside the sandbox, and on the host only an engine that hexward has chosen"
)]

mod agent;
mod files;
mod layers;
mod monitor;
mod pod;
mod vm;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

/// The program `hexward-guest`.
pub fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let (verb, arguments): (_, Vec<OsString>) = (words.next().unwrap_or_default(), words.collect());
    let outcome = match (verb.to_str().unwrap_or_default(), arguments.as_slice()) {
        ("serve", [socket]) => agent::serve_in_container(Path::new(socket)).map(drop),
        ("launch", []) => agent::launch::main(),
        ("route", []) => agent::loopback::take_all_addresses(),
        ("vm", _) => vm::init(),
        ("vm-agent", []) => vm::agent(),
        ("pod-prepare", [home, mounts]) => pod::prepare(Path::new(home), mounts),
        ("pod-agent", [start_timeout]) => pod::agent(start_timeout),
        ("pod-gateway", [start_timeout, keep_warm]) => pod::gateway(start_timeout, keep_warm),
        ("pod-bridge", []) => pod::bridge(),
        ("keep", []) => monitor::main(),
        ("tied", program) => monitor::become_tied(program),
        ("layered", command) => layers::mount_and_become(command),
        ("--version", []) => writeln!(io::stdout(), "hexward-guest {}", env!("CARGO_PKG_VERSION")),
        _ => Err(io::Error::other("hexward starts this program itself; use `hexward run --backend NAME`")),
    };
    outcome.map_or_else(
        |error| {
            let _ = writeln!(io::stderr(), "hexward-guest: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
