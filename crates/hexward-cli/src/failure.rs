//! How a command fails: a message, and a status that a program's own cannot be mistaken for.

use std::io::{self, Write};
use std::panic::{self, UnwindSafe};
use std::process::ExitCode;

/// hexward itself failed.
pub const FAILED: u8 = 125;
/// The policy refused the call.
pub const REFUSED: u8 = 126;

/// Why a command could not do its job.
#[derive(Debug)]
pub struct Failure(Box<dyn std::error::Error>);

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(Box::new(error))
    }
}

impl Failure {
    /// The message says what is wrong and what to do.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into().into())
    }

    /// Runs a command, and reports its failure or panic.
    pub fn status_of(command: impl FnOnce() -> Result<ExitCode, Self> + UnwindSafe) -> ExitCode {
        let bug = |_| {
            Err(Self::new(
                "this is a fault in hexward, and the call was stopped; please report the lines above",
            ))
        };
        match panic::catch_unwind(command).unwrap_or_else(bug) {
            Ok(status) => status,
            // The reader has seen enough, as `head` does.
            Err(failure)
                if failure
                    .0
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
            {
                ExitCode::from(141)
            }
            Err(failure) => {
                tell(&failure);
                ExitCode::from(FAILED)
            }
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// One line on standard error. If that is closed, there is nowhere left to say so.
pub fn tell(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("hexward: {message}\n").as_bytes());
}
