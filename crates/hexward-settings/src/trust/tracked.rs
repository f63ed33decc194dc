//! Whether a local settings file is the user's own, or came with the repository.

use std::fs;
use std::path::Path;

use hexward_env::facts::Git;
use hexward_env::{Places, files};

use super::pins::store_of;
use super::programs::stamp;

/// True only if git is known not to track the file. Git is asked again only after its index has changed.
pub(crate) fn is_untracked(file: &Path, places: &Places) -> bool {
    let Some(folder) = file.parent() else { return false };
    // A link or a submodule brings in content under a name that the repository does not track.
    if file.is_symlink() || folder.is_symlink() || folder.join(".git").exists() {
        return false;
    }
    let Some((git_dir, _)) = places.git_dirs() else { return !places.worktree().join(".git").exists() };
    let Ok(index) = fs::metadata(git_dir.join("index")).map(|index| stamp(&index)) else { return true };
    let memo =
        store_of(places).join("untracked").join(hexward_env::sha256(file.as_os_str().as_encoded_bytes()));
    if files::read_text(&memo).is_some_and(|seen| seen == index) {
        return true;
    }
    let untracked = Git::around(places.worktree(), places).and_then(|git| git.lists(file)) == Some(false);
    if untracked {
        // Without the memo, git is only asked again.
        let _ = files::replace(&memo, index.as_bytes());
    }
    untracked
}
