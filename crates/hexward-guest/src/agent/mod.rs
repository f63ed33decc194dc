//! The agent: runs a command for each connection from the host.
//!
//! A command has one thread, so that a full process limit stops nothing that is under way.

mod command;
mod group;
pub(crate) mod launch;
mod listeners;
pub(crate) mod loopback;
mod processes;
mod refusals;
mod resolver;
mod streams;

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use rustix::process::{DumpableBehavior, Resource, Rlimit};

use self::processes::Commands;

/// Serves the connections that `accept` gives, for ever. It reaps every child of this process.
pub(crate) fn serve(mut accept: impl FnMut() -> io::Result<OwnedFd>) -> io::Result<Infallible> {
    // Commands may have the agent's user, and must not reach its memory or its connections.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    if !rustix::process::getpid().is_init() {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    }
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    loopback::set_up();
    let commands = Arc::new(Commands::default());
    let reaper = commands.clone();
    thread::Builder::new().spawn(move || reaper.reap())?;
    loop {
        let commands = commands.clone();
        let started = accept().and_then(|connection| {
            thread::Builder::new().spawn(move || command::attend(connection, &commands))
        });
        if started.is_err() {
            // Out of descriptors or threads. The host sees its connection close.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// The first process of a container. It ends, and the container with it, when its standard input does.
pub(crate) fn serve_in_container(socket: &Path) -> io::Result<Infallible> {
    if !rustix::process::getpid().is_init() {
        return Err(io::Error::other("the agent runs only as the first process of a container"));
    }
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0)
    })?;
    let listener = UnixListener::bind(socket)?;
    serve(|| Ok(listener.accept()?.0.into()))
}

/// For `map_err`; `step` follows "cannot".
fn at<E: Into<io::Error>>(
    step: impl std::fmt::Display,
) -> impl FnOnce(E) -> hexward_protocol::guest::Failure {
    move |cause| hexward_protocol::guest::Failure::Preparation(format!("{step}: {}", cause.into()))
}
