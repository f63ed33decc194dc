//! How an adapter or the gateway fails, and how it tells a person.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

/// The exit status when hexward itself failed.
pub(crate) const FAILED: u8 = 125;
/// The exit status when the policy refused the call.
pub(crate) const REFUSED: u8 = 126;
/// The exit status when the program to start does not exist.
pub(crate) const NOT_FOUND: u8 = 127;

/// Why a host's call or settings could not be handled. The message says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy, the audit log or the sandbox cannot be used.
    #[error(transparent)]
    Guard(#[from] hexward::Error),
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// What a host, a server or a person gave cannot be used.
    #[error("{0}")]
    Input(String),
    /// A host's settings file cannot be read or edited.
    #[error("cannot use {}: {problem}\nNothing was changed. Mend the file and try again.", file.display())]
    Unusable {
        /// The file.
        file: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A host's settings file cannot be written.
    #[error("cannot write {}: {error}", file.display())]
    Unwritable {
        /// The file.
        file: PathBuf,
        /// What the system said.
        error: io::Error,
    },
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    pub(crate) fn unusable(file: impl Into<PathBuf>, problem: impl Display) -> Self {
        Self::Unusable { file: file.into(), problem: problem.to_string() }
    }

    pub(crate) fn unwritable(file: impl Into<PathBuf>, error: io::Error) -> Self {
        Self::Unwritable { file: file.into(), error }
    }
}

impl From<hexward::PlacesError> for Error {
    fn from(error: hexward::PlacesError) -> Self {
        Self::Guard(error.into())
    }
}

impl From<hexward::audit::AuditError> for Error {
    fn from(error: hexward::audit::AuditError) -> Self {
        Self::Guard(error.into())
    }
}

/// One line on standard error. If that is closed, there is nowhere left to say so.
pub(crate) fn tell(message: impl Display) {
    let _ = io::stderr().write_all(format!("hexward: {message}\n").as_bytes());
}
