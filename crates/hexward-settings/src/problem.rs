//! What can be wrong with a settings file.

use std::fmt;
use std::path::{Path, PathBuf};

use hexward_core::text::printable;
use serde::Serialize;

/// A settings file cannot be used, so no call is decided. It names the file, the line and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(super) Box<Remark>);

/// Something about a settings file that its owner should know, while the rest of it is in force.
#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub(super) kind: NoticeKind,
    #[serde(flatten)]
    pub(super) remark: Remark,
    /// Tells one occasion from the next, so that each is told once.
    #[serde(skip)]
    pub(super) occasion: String,
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A restriction is not in force, because it cannot be understood. This is told every time.
    NotEnforced,
    /// A key or rule has no effect, or was read in another spelling.
    Odd,
    /// Grants wait for `hexward trust`.
    Untrusted,
    /// A pinned file or hook program has changed or vanished.
    Changed,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Remark {
    pub(super) file: PathBuf,
    pub(super) line: Option<usize>,
    pub(super) message: String,
}

impl SettingsError {
    pub(crate) fn new(file: &Path, line: Option<usize>, message: impl Into<String>) -> Self {
        Self(Box::new(Remark { file: file.to_owned(), line, message: message.into() }))
    }

    /// The file at fault.
    pub fn file(&self) -> &Path {
        &self.0.file
    }

    /// The line at fault, from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }
}

impl Notice {
    pub(super) fn new(
        kind: NoticeKind,
        file: &Path,
        line: Option<usize>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            remark: Remark { file: file.to_owned(), line, message: message.into() },
            occasion: String::new(),
        }
    }

    /// What it is about.
    pub fn kind(&self) -> NoticeKind {
        self.kind
    }

    /// The file that it is about.
    pub fn file(&self) -> &Path {
        &self.remark.file
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remark.fmt(f)
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file.to_string_lossy()))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", printable(&self.message))
    }
}
