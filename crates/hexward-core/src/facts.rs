//! What a decision may ask about the machine. The core never looks for itself.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::redact::Redactor;

/// What stands at a path. A link there is not followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Nothing, or nothing that can be seen.
    Missing,
    /// A file, device, pipe or socket.
    File,
    /// A folder.
    Folder,
    /// A symbolic link, with its target as stored.
    Link(PathBuf),
}

/// What git holds of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tracking {
    /// The last commit has this very content.
    Committed,
    /// It differs from the last commit.
    Changed,
    /// The last commit does not have it.
    Untracked,
}

/// A way in which git brings a revision's files into the working tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// The tree becomes that of the revision.
    Checkout,
    /// What the revision changed since the common ancestor is added.
    Merge,
    /// What the revision, or a range of them, changed itself is added or undone.
    Pick,
}

/// Where git's configuration has a checkout's hooks and further configuration.
#[derive(Clone, Debug, Default)]
pub struct GitSetup {
    /// The checkout's top, or the bare repository.
    pub top: PathBuf,
    /// Its own git folder.
    pub git_folder: PathBuf,
    /// Each value of `core.hooksPath`.
    pub hooks: Vec<HooksPath>,
    /// The files that are included.
    pub includes: Vec<PathBuf>,
}

/// A value of `core.hooksPath`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HooksPath {
    /// Absolute, or from a checkout's top.
    pub folder: PathBuf,
    /// It also holds for each checkout whose git folder lies in this one. For the user's own value, that is `/`.
    pub inherited_in: PathBuf,
}

/// The machine, as far as decisions depend on it.
///
/// The questions about git are asked only when a call turns on them. Their defaults describe a machine without git.
pub trait Facts {
    /// What stands at an absolute path whose parent holds no links.
    fn entry(&self, path: &Path) -> Entry;

    /// Whether the machine's own `/tmp` has a file or folder at this path, with no link on the way. For a sandboxed
    /// call, every other answer is about the session's.
    fn is_in_hosts_tmp(&self, _path: &Path) -> bool {
        false
    }

    /// The names in a folder, with what each is.
    fn list(&self, folder: &Path) -> Vec<(OsString, Entry)>;

    /// The content of a regular file of modest size.
    fn text(&self, _file: &Path) -> Option<String> {
        None
    }

    /// What takes secrets out of the output that an agent sees here.
    fn redactor(&self) -> Redactor {
        Redactor::new()
    }

    /// Whether git ignores the path, which need not exist, and tracks nothing below it.
    fn is_ignored(&self, _path: &Path) -> bool {
        false
    }

    /// The files and folders below `folder` that git ignores, without what is below those.
    fn ignored_below(&self, _folder: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What git holds of a file that exists.
    fn tracking(&self, _file: &Path) -> Tracking {
        Tracking::Untracked
    }

    /// The setup of each of these folders that is a checkout or a bare repository.
    fn git_setups(&self, _tops: &[PathBuf]) -> Vec<GitSetup> {
        Vec::new()
    }

    /// What `git NAME` stands for in `folder`, if it is an alias.
    fn git_alias(&self, _folder: &Path, _name: &str) -> Option<String> {
        None
    }

    /// The files that git would change in the repository around `folder`. `None` if there is no such revision.
    fn git_changes(&self, _folder: &Path, _revision: &str, _arrival: Arrival) -> Option<Vec<PathBuf>> {
        None
    }
}

/// A machine with no files: paths are judged as they are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoFiles;

impl Facts for NoFiles {
    fn entry(&self, _: &Path) -> Entry {
        Entry::Missing
    }

    fn list(&self, _: &Path) -> Vec<(OsString, Entry)> {
        Vec::new()
    }
}
