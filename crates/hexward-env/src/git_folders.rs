//! Finding a checkout's git folders.

use std::fs;
use std::path::{Path, PathBuf};

use hexward_core::sandbox::git::pointer_text;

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
        let follow = |file: &Path| fs::canonicalize(Self::pointed_at(file)?).ok();
        let own = follow(&dot_git)?;
        Some(Self { common: follow(&own.join("commondir")).unwrap_or_else(|| own.clone()), own })
    }

    /// Where one of git's pointer files leads, with no link resolved.
    pub fn pointed_at(file: &Path) -> Option<PathBuf> {
        let content = files::read_if_present(file).ok()??;
        Some(file.parent()?.join(pointer_text(file, &content)?))
    }
}
