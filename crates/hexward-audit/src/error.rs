//! Why the audit log could not be written or read.

use std::io;
use std::path::{Path, PathBuf};

use hexward_core::text::printable;
use hexward_settings::SettingsError;

/// The audit log could not be written, read or forwarded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// Nothing runs unrecorded, so the call is refused.
    #[error("the audit log cannot be written, and nothing runs unrecorded: {}: {source}; {}", shown(.path), remedy(.source))]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file of the audit trail cannot be read.
    #[error("cannot read {}: {source}", shown(.path))]
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What went wrong.
        source: io::Error,
    },
    /// The service's database failed.
    #[error("the audit log's storage failed, and nothing runs unrecorded: {0}")]
    Storage(#[source] io::Error),
    /// The key's file is missing or holds no key.
    #[error("{} holds no audit key; restore it from a backup, or move its folder and the audit folder aside to start a new trail", shown(.0))]
    Key(PathBuf),
    /// A later release wrote the file.
    #[error("{} was written by a later hexward, in a format that this one does not know; upgrade hexward", shown(.0))]
    LaterFormat(PathBuf),
    /// The key that a shared storage is signed with is not in this key file.
    #[error("the records are signed with another key than those in {}; give every replica a file that holds the secret of {key}, with --audit-key", shown(.path))]
    #[non_exhaustive]
    KeyNotHeld {
        /// The key file.
        path: PathBuf,
        /// The public half of the key that it lacks.
        key: String,
    },
    /// The key was replaced while a bundle was being written.
    #[error("the audit key was rotated meanwhile; try again")]
    Rotated,
    /// The text is not 64 hex digits.
    #[error("that is not a public key; `hexward audit key` prints one, as 64 hex digits")]
    NotAPublicKey,
    /// There is no session of this name.
    #[error("there is no session called {}; `hexward audit list` names those that exist", printable(.0))]
    NoSuchSession(String),
    /// Only a damaged session can be removed before its time.
    #[error("session {} is whole, so it stays until `audit.retentionDays` have passed", printable(.0))]
    NotDamaged(String),
    /// The log is append-only, and this user cannot lift that.
    #[error("{} is append-only; prune as a user who has CAP_LINUX_IMMUTABLE", shown(.0))]
    AppendOnly(PathBuf),
    /// An export or a report could not be written out.
    #[error("cannot write the output: {0}")]
    Output(#[source] io::Error),
    /// A setting under `audit` cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),
}

impl AuditError {
    pub(crate) fn writing<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self + '_ {
        |source| Self::Write { path: path.to_owned(), source: source.into() }
    }

    pub(crate) fn reading<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self + '_ {
        |source| Self::Read { path: path.to_owned(), source: source.into() }
    }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "free some space on that disk (`hexward audit prune` removes expired sessions) and try again"
        }
        _ => "make that path writable for you, or set XDG_STATE_HOME to a folder that is",
    }
}
