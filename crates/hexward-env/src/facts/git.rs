//! What decisions ask git. Only plumbing is used that neither refreshes the index nor converts content.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use hexward_core::facts::{Arrival, Tracking};

use crate::Places;
use crate::git::git;
use crate::program::printed_by;

/// Undoing or replaying more commits than this at once is looked at only in part.
const MOST_PICKED: &str = "--max-count=1000";

/// Git, as run in one folder.
pub struct Git<'a> {
    places: &'a Places,
    folder: &'a Path,
    top: &'a Path,
}

impl<'a> Git<'a> {
    /// `None` if no repository is around the path, which need not exist.
    pub fn around(path: &'a Path, places: &'a Places) -> Option<Self> {
        let folder = path.ancestors().find(|folder| folder.is_dir())?;
        let top = folder.ancestors().find(|top| top.join(".git").exists())?;
        Some(Self { places, folder, top })
    }

    /// What git prints, if it succeeds.
    fn ask<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Option<String> {
        printed_by(git(self.folder, self.places).ok()?.args(args))
    }

    pub(super) fn is_ignored(&self, path: &Path) -> bool {
        let Some(text) = path.to_str() else { return false };
        // A pattern that ends in a slash matches a missing name only if that is said to be a folder.
        let as_folder = (!path.exists()).then(|| format!("{text}/"));
        // Tools' caches ignore themselves, with a `.gitignore` of their own that covers all.
        let own_list = path.join(".gitignore");
        let names = as_folder.as_deref().into_iter().chain(own_list.to_str().filter(|_| own_list.is_file()));
        let unignored =
            ["--literal-pathspecs", "ls-files", "--cached", "--others", "--exclude-standard", "--", text];
        self.ask(["check-ignore", "--", text].into_iter().chain(names)).is_some()
            && (!path.is_dir() || self.ask(unignored).is_some_and(|files| files.is_empty()))
    }

    /// Whether the index has the file, in any case of letters. `None` if git does not say.
    pub fn lists(&self, file: &Path) -> Option<bool> {
        let below = file.strip_prefix(self.folder).ok()?.to_str()?;
        self.ask(["ls-files", "--", &format!(":(literal,icase){below}")]).map(|listed| !listed.is_empty())
    }

    pub(super) fn ignored(&self) -> Vec<PathBuf> {
        let listed =
            self.ask(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
        paths(&listed.unwrap_or_default(), self.folder)
    }

    pub(super) fn tracking(&self, name: &OsStr) -> Tracking {
        let name = name.to_string_lossy();
        match self.ask(["rev-parse", "--verify", "--quiet", &format!("HEAD:./{name}")]) {
            None => Tracking::Untracked,
            committed if committed == self.ask(["hash-object", "--no-filters", "--", &name]) => {
                Tracking::Committed
            }
            Some(_) => Tracking::Changed,
        }
    }

    pub(super) fn alias(&self, name: &str) -> Option<String> {
        Some(self.ask(["config", "--get", &format!("alias.{name}")])?.trim_end().to_owned())
    }

    pub(super) fn changes(&self, revision: &str, arrival: Arrival) -> Option<Vec<PathBuf>> {
        if revision.starts_with('-') || self.is_empty() {
            return None;
        }
        let names = |revisions: &[&str]| {
            let flags = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--no-commit-id", "--root"];
            self.ask(flags.iter().chain(revisions).chain(&["--"]))
        };
        let listed = match arrival {
            Arrival::Merge => {
                names(&["--merge-base", "HEAD", revision]).or_else(|| names(&["HEAD", revision]))?
            }
            Arrival::Pick if revision.contains("..") => {
                let commits = self.ask(["rev-list", MOST_PICKED, revision, "--"])?;
                names(&[&format!("{}^", commits.lines().last()?), commits.lines().next()?])?
            }
            Arrival::Pick => names(&["-m", revision])?,
            // A name that only a remote has makes a new branch from there.
            _ => names(&["HEAD", revision]).or_else(|| {
                let remote = self.ask([
                    "for-each-ref",
                    "--format=%(objectname)",
                    &format!("refs/remotes/*/{revision}"),
                ])?;
                names(&["HEAD", remote.lines().next()?])
            })?,
        };
        Some(paths(&listed, self.top))
    }

    /// A repository that has no branch yet has nothing to compare with, which spares starting git.
    fn is_empty(&self) -> bool {
        let git_folder = self.top.join(".git");
        let has_no_branch =
            git_folder.join("refs/heads").read_dir().is_ok_and(|mut names| names.next().is_none());
        has_no_branch && !git_folder.join("packed-refs").exists() && !git_folder.join("refs/remotes").exists()
    }
}

fn paths(listed: &str, base: &Path) -> Vec<PathBuf> {
    listed.split_terminator('\0').map(|name| base.join(name.trim_end_matches('/'))).collect()
}
