//! Why a call did not run.

use std::io;
use std::path::PathBuf;

use hexward_audit::AuditError;
use hexward_core::permission::Decision;
use hexward_core::text::printable;
use hexward_env::PlacesError;
use hexward_sandbox::SandboxError;
use hexward_settings::SettingsError;
use hexward_undo::UndoError;

/// A call was refused, or hexward could not guard it. Either way the message says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy denied the call, or it asked and nobody said yes.
    #[error("{0}")]
    Refused(Box<Decision>),
    /// The folders cannot be found.
    #[error(transparent)]
    Places(#[from] PlacesError),
    /// A settings file cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The audit log cannot be written.
    #[error(transparent)]
    Audit(#[from] AuditError),
    /// The sandbox cannot be built.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// Calls cannot be listed or taken back.
    #[error(transparent)]
    Undo(#[from] UndoError),
    /// A file cannot be read or written.
    #[error("{}: {source}", printable(&.path.to_string_lossy()))]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { path: path.into(), source }
    }
}
