//! The one way to run git on the host.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::Places;
use crate::program::HostProgram;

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
