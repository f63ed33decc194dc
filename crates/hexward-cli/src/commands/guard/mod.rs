//! `hexward guard`: one [`Guard`](hexward::Guard) for the program that starts it, in lines of JSON.
//! `docs/reference/guard-protocol.md` has the messages.

mod calls;
mod changes;
mod client;
mod decisions;
mod fault;
mod hooks;
mod server;
mod session;
mod shell;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::failure::Failure;

const PROTOCOL: u32 = 1;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward guard --protocol 1

It reads requests from standard input and answers on standard output, until its input or its parent ends.")]
pub struct Args {
    /// The version of the messages that the caller speaks
    #[arg(long, value_name = "VERSION")]
    protocol: u32,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    if args.protocol != PROTOCOL {
        return Err(Failure::new(format!(
            "this hexward speaks version {PROTOCOL} of the guard's protocol, not {}; install the package and the \
             programs in one version",
            args.protocol
        )));
    }
    // The messages move to descriptors that no program inherits. One that did could read or forge them, and would
    // hide this process's end from the client.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    server::serve(input, output)?;
    Ok(ExitCode::SUCCESS)
}

/// What these locks guard is whole after every step.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
