//! What can go wrong, with what to do about it.

use std::io;
use std::path::{Path, PathBuf};

/// A file cannot be saved, or a call cannot be listed or taken back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    /// With this file the call would save more than the store may hold. The change must not be made.
    #[error("{} cannot be saved for undo: {}. {}", .path.display(), self.grounds_and_remedy().0, self.grounds_and_remedy().1)]
    #[non_exhaustive]
    TooLarge {
        /// The file.
        path: PathBuf,
        /// The store's size.
        limit_mb: u64,
    },
    /// The old state cannot be read or stored. The change must not be made.
    #[error("{} cannot be saved for undo: {source}. {}", .path.display(), remedy(.source, .store))]
    #[non_exhaustive]
    NotSaved {
        /// The file.
        path: PathBuf,
        /// The store's folder.
        store: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The store cannot be read or written.
    #[error("cannot use undo's store at {}: {source}", .path.display())]
    #[non_exhaustive]
    Store {
        /// The place in the store.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// No recorded call fits. The text says what was looked for.
    #[error("{0}; `hexward changes` lists the calls that can be taken back")]
    NotFound(String),
}

impl UndoError {
    /// Why a file cannot be saved, and a sentence on what to do.
    pub fn grounds_and_remedy(&self) -> (String, String) {
        match self {
            Self::TooLarge { limit_mb, .. } => (
                format!("the call would save more than undo.maxSizeMB ({limit_mb} MB)"),
                "Ask a person to raise that, or to make the change.".into(),
            ),
            Self::NotSaved { store, source, .. } | Self::Store { path: store, source } => {
                (source.to_string(), remedy(source, store))
            }
            Self::NotFound(what) => (what.clone(), String::new()),
        }
    }

    /// For `map_err`: the store has failed at this place.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Store { path: path.into(), source }
    }
}

fn remedy(cause: &io::Error, store: &Path) -> String {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            format!("Ask a person to make room on the disk that holds {}.", store.display())
        }
        _ => format!("Ask a person to make the change, or to check {}.", store.display()),
    }
}
