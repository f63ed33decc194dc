//! Why a command did not start.

use std::fmt;

use hexward_audit::AuditError;

pub(crate) const FAILED: u8 = 125;
pub(crate) const REFUSED: u8 = 126;
pub(crate) const NOT_FOUND: u8 = 127;

/// The command did not start. The message says why, and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SandboxError {
    pub(crate) status: u8,
    pub(crate) message: String,
}

impl SandboxError {
    /// The status for a command line: 125 if hexward failed, 126 if it refused, 127 if the program is missing.
    pub fn exit_code(&self) -> u8 {
        self.status
    }

    pub(crate) fn new(status: u8, message: impl fmt::Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// hexward could not build the sandbox. The message says what to do.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(FAILED, message)
    }

    /// For `map_err`; `step` follows "cannot".
    pub(crate) fn at<E: Into<std::io::Error>>(step: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::failed(format_args!("cannot {step}: {}", cause.into()))
    }
}

impl From<AuditError> for SandboxError {
    fn from(error: AuditError) -> Self {
        Self::failed(error)
    }
}
