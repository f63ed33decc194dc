//! Finding a checkout's git folders.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files;

/// Where git keeps a checkout's data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitFolders {
    /// The checkout's own, with its index.
    pub own: PathBuf,
    /// The one that it shares with linked worktrees, with the configuration and the hooks.
    pub common: PathBuf,
}

impl GitFolders {
    /// Of the checkout whose top is `top`.
    pub fn of(top: &Path) -> Option<Self> {
        let dot_git = top.join(".git");
        if fs::metadata(&dot_git).ok()?.is_dir() {
            return Some(Self { own: dot_git.clone(), common: dot_git });
        }
        let pointer = files::read_text(&dot_git)?;
        let own = fs::canonicalize(top.join(pointer.strip_prefix("gitdir:")?.trim())).ok()?;
        let common = files::read_text(&own.join("commondir"))
            .and_then(|path| fs::canonicalize(own.join(path.trim())).ok());
        Some(Self { common: common.unwrap_or_else(|| own.clone()), own })
    }
}
