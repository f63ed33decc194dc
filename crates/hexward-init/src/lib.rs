//! The program `hexward-init`: a sandbox's first process, and every other process that enters its namespaces.
//!
//! It starts with no variables and knows only what its supervisor sends, so nothing of the host's environment or of
//! an embedding program's memory is ever in a sandbox. It has one thread, which joining a user namespace requires.
//! It decides nothing: `hexward_protocol::init` has what it is told.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod bubblewrap;
mod command;
mod cover;
mod first_process;
mod held;
mod keeper;
mod mounts;
mod namespaces;
mod native;
mod network;
mod setup;
mod shim;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use hexward_protocol::init::{Channel, Report, Request, VERSION};
use hexward_sys::signal::{self, Signals};

const FAILED: u8 = 125;

/// The whole of the program. Its standard input is the channel to its supervisor.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = match words.as_slice() {
        [] => start().and_then(|supervisor| serve(&supervisor)),
        [flag] if flag == bubblewrap::INSIDE_FLAG => {
            start().and_then(|supervisor| bubblewrap::inside(&supervisor))
        }
        [flag, program, arguments @ ..] if flag == hexward_protocol::shim::FLAG => {
            match shim::run(program, arguments) {
                Ok(status) => return status,
                Err(error) => Err(io::Error::other(format!("{}: {error}", program.display()))),
            }
        }
        [flag] if flag == "--version" => writeln!(io::stdout(), "hexward-init {}", env!("CARGO_PKG_VERSION")),
        _ => Err(not_for_people()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "hexward-init: {error}");
            ExitCode::from(FAILED)
        }
    }
}

/// Sheds what an `execve` keeps of the program that started this one.
fn start() -> io::Result<Channel> {
    hexward_sys::process::close_inherited()?;
    // A Ctrl-C is meant for the command.
    Signals::ALL.become_mask();
    signal::reset_dispositions();
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn serve(supervisor: &Channel) -> io::Result<()> {
    let ((VERSION, request), descriptors) = supervisor.receive().ok_or_else(not_for_people)? else {
        return Err(io::Error::other("hexward is of another version; install the two together"));
    };
    let outcome = match request {
        Request::Native(setup) => native::launch(supervisor, setup, descriptors.into()),
        Request::Bubblewrap(setup, bwrap) => {
            bubblewrap::launch(supervisor, setup, &bwrap, descriptors.into())
        }
        Request::Cover { namespace, root, mounts, held } => {
            cover::add(namespace, root, &mounts, &held, descriptors.into()).map(|overlays| {
                supervisor.notify(&Report::Covered, &Vec::from_iter(overlays.iter().map(AsFd::as_fd)))
            })
        }
    };
    outcome.or_else(|fault| supervisor.send(&Report::Failed(fault), &[]))
}

fn not_for_people() -> io::Error {
    io::Error::other("hexward starts this program for you; use `hexward run`")
}
