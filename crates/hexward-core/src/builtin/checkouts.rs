//! The checkouts that a call's paths lead into. Their git configuration guards places as the worktree's own does.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Protection;
use super::entry_points::GIT_HOOKS;
use super::names::{GUARDED_IN_REPOSITORY, holds_dependencies};
use crate::facts::{Entry, Facts};
use crate::path::{Access, Folders, ResolvedPath};

/// A search for checkouts ends after this many names. It takes the folders near the top first.
const NAMES_TO_SEARCH: usize = 20_000;

/// The built-in denies, with what the checkouts found so far add to them.
#[derive(Clone)]
pub(crate) struct Checkouts<'a> {
    protection: Cow<'a, Protection>,
    facts: &'a dyn Facts,
    /// The folders that have been looked at.
    seen: BTreeSet<PathBuf>,
    has_searched: bool,
}

impl<'a> Checkouts<'a> {
    pub(crate) fn new(protection: &'a Protection, facts: &'a dyn Facts) -> Self {
        Self { protection: Cow::Borrowed(protection), facts, seen: BTreeSet::new(), has_searched: false }
    }

    pub(crate) fn protection(&self) -> &Protection {
        &self.protection
    }

    /// Finds the repositories that a path lies in. True if the configuration of a new one names any place.
    pub(crate) fn look_around(&mut self, path: &ResolvedPath) -> bool {
        let mut tops = Vec::new();
        for spelling in path.spellings() {
            if let Some(folder) = self.git_folder_holding(spelling) {
                self.protection.to_mut().add_stand_in(&ResolvedPath::already_real(folder), ".git");
            }
            for folder in spelling.ancestors().skip(1) {
                if self.protection.is_worktree(folder) || !self.seen.insert(folder.into()) {
                    break;
                } else if self.facts.entry(&folder.join(".git")) != Entry::Missing {
                    tops.push(folder.to_path_buf());
                }
            }
        }
        self.add(&tops)
    }

    /// As [`look_around`](Self::look_around), for one of the many paths in a tree. Most tell nothing new.
    pub(crate) fn look_in_passing(&mut self, path: &ResolvedPath) -> bool {
        (path.real().ends_with(".git") || is_named_for_git(path.real())) && self.look_around(path)
    }

    /// As [`look_around`](Self::look_around), for a path that a call names. A checkout may keep its hooks anywhere, so
    /// the allowed folders are searched if the name is that of a hook or a configuration.
    pub(crate) fn look_for(&mut self, path: &ResolvedPath, folders: &Folders) {
        self.look_around(path);
        let is_open = || self.protection.judge(path.real(), Access::Write).is_none();
        if !self.has_searched && is_named_for_git(path.real()) && is_open() {
            self.has_searched = true;
            self.add(&self.search(folders));
        }
    }

    fn search(&self, folders: &Folders) -> Vec<PathBuf> {
        let allowed = std::iter::once(folders.worktree()).chain(folders.further());
        let mut pending: VecDeque<PathBuf> = allowed.map(|folder| folder.real().into()).collect();
        let (mut tops, mut names_seen) = (Vec::new(), 0);
        while let Some(folder) = pending.pop_front().filter(|_| names_seen < NAMES_TO_SEARCH) {
            for (name, entry) in self.facts.list(&folder) {
                names_seen += 1;
                if name == ".git" || (name == "HEAD" && entry == Entry::File) {
                    tops.push(folder.clone());
                } else if entry == Entry::Folder && !holds_dependencies(&name.to_string_lossy()) {
                    pending.push_back(folder.join(name));
                }
            }
        }
        tops
    }

    /// The git folder not called `.git`, such as a bare repository, of which this is a hook or the configuration.
    fn git_folder_holding<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_guarded = |name: &&Path| GUARDED_IN_REPOSITORY.iter().any(|known| name.ends_with(known));
        path.ancestors().take(2).find(is_guarded)?.parent().filter(|folder| {
            !folder.iter().any(|name| name == ".git")
                && self.facts.entry(&folder.join("HEAD")) == Entry::File
                && self.facts.entry(&folder.join("objects")) == Entry::Folder
        })
    }

    fn add(&mut self, tops: &[PathBuf]) -> bool {
        let mut setups = self.facts.git_setups(tops);
        setups.retain(|setup| !(setup.hooks.is_empty() && setup.includes.is_empty()));
        setups.iter().for_each(|setup| drop(self.protection.to_mut().add_git_setup(setup, self.facts)));
        !setups.is_empty()
    }
}

fn is_named_for_git(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    GIT_HOOKS.contains(&name) || name.contains("gitconfig")
}
