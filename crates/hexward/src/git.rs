//! Finding a checkout's git folders, and the one way to run git on the host.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::program::HostProgram;
use crate::{Places, files};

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

/// The user's git in `folder`, set up so that nothing a repository says makes it start a program or fetch.
///
/// That holds for commands that neither refresh the index nor convert content. Use no others.
pub fn git(folder: &Path, places: &Places) -> io::Result<Command> {
    let is_passed =
        |name: &str| ["HOME", "XDG_CONFIG_HOME"].contains(&name) || name.starts_with("GIT_CONFIG_");
    let mut command = HostProgram::find("git", places)?.command();
    command
        .args(["--no-pager", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"])
        .current_dir(folder)
        .envs(places.vars().filter(|(name, _)| name.to_str().is_some_and(is_passed)))
        .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none"), ("GIT_OPTIONAL_LOCKS", "0")])
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    Ok(command)
}
