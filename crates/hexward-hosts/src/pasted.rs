//! What a session may read of the machine's own `/tmp`, because a person has said yes to it once.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hexward::{Guard, SessionContext, ToolCall};
use hexward_env::files::make_private_folder;

/// Those files and folders, as they are now.
pub(crate) fn shown(guard: &Guard) -> Vec<PathBuf> {
    let links = fs::read_dir(register(guard)).into_iter().flatten().flatten();
    links.filter_map(|link| fs::read_link(link.path()).ok()).filter(|path| is_plain(path)).collect()
}

/// Shows those of the paths that lie there to the session's commands from now on.
pub(crate) fn show<'a>(guard: &Guard, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
    let folders = guard.checker().permissions().folders();
    let is_hosts = |path: &&Path| {
        let holds = |folder: &Path| folder.starts_with(path);
        let is_too_wide =
            [Path::new("/tmp"), guard.places().home(), guard.places().worktree()].into_iter().any(holds);
        folders.in_session_tmp(path).is_some() && !is_too_wide && is_plain(path)
    };
    for path in paths.into_iter().filter(is_hosts) {
        make_private_folder(&register(guard))?;
        match symlink(path, register(guard).join(hexward_env::sha256(path.as_os_str().as_encoded_bytes()))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made?,
        }
    }
    Ok(())
}

/// The model has the content of a file that it has read, so its commands gain nothing by reading it too.
pub(crate) fn note_read(guard: &Guard, call: &ToolCall) -> io::Result<()> {
    let file = call.field("file_path").filter(|_| call.tool_name() == "Read").map(Path::new);
    show(
        guard,
        file.filter(|file| !file.starts_with(clients_folder()) && file.starts_with("/tmp") && file.is_file()),
    )
}

/// Whether the call reads, with a file tool, what the session has been shown.
pub(crate) fn is_read_by(guard: &Guard, call: &ToolCall) -> bool {
    let file = call.field("file_path").filter(|_| call.tool_name() == "Read").map(Path::new);
    file.is_some_and(|file| is_shown(guard, file) && is_plain(file))
}

/// The session's `/tmp` then has only an empty mount point of that name.
pub(crate) fn is_shown(guard: &Guard, path: &Path) -> bool {
    path.starts_with("/tmp") && shown(guard).iter().any(|shown| path.starts_with(shown))
}

/// The context in which a command asks if it names something there that is not `shown`.
pub(crate) fn watched(context: SessionContext, shown: &[PathBuf]) -> SessionContext {
    context.with_tmp_shown([shown, &[clients_folder()]].concat())
}

/// Claude Code's own, of which its prefix shows commands what they need.
fn clients_folder() -> PathBuf {
    format!("/tmp/claude-{}", rustix::process::getuid().as_raw()).into()
}

/// Any user can put a link there, and a socket would be a way out.
fn is_plain(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path) && (path.is_file() || path.is_dir())
}

fn register(guard: &Guard) -> PathBuf {
    guard.places().session_dir(guard.session().id()).join("pasted")
}
