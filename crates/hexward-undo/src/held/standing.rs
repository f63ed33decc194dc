//! How the held changes stand to what the host has now.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use hexward_core::builtin::git_config;

use super::index::Index;
use super::{Doubt, Entry, Held, Version, Waiting, is_in};
use crate::disk;
use crate::state::system_time;

impl Held {
    /// The changes in these folders, sorted by path. Those that have become pointless, anywhere, are dropped.
    pub(super) fn survey(&self, folders: &[&Path]) -> io::Result<Vec<Waiting>> {
        self.with_index(|index| {
            let (placeholders, mut found) = (self.placeholders(), BTreeMap::new());
            // Inner paths first, since a folder can go only with all that is in it.
            for (path, entry) in index.entries.clone().into_iter().rev() {
                let is_old = system_time(entry.time).elapsed().is_ok_and(|age| age > self.config.retention);
                if !is_old && !is_in(&path, folders) {
                    continue;
                }
                let waiting = self.examine(&path, entry, index, &placeholders, &found);
                let waiting = waiting.filter(|waiting| !is_old || !waiting.is_outdated());
                index.set(path.clone(), waiting.as_ref().map(|waiting| waiting.entry.clone()));
                found.extend(waiting.map(|waiting| (path, waiting)));
            }
            Ok(found.into_values().filter(|waiting| is_in(&waiting.path, folders)).collect())
        })
    }

    /// `None` if nothing is left of the change. `inner` has the changes below the path.
    fn examine(
        &self,
        path: &Path,
        mut entry: Entry,
        index: &Index,
        placeholders: &BTreeSet<PathBuf>,
        inner: &BTreeMap<PathBuf, Waiting>,
    ) -> Option<Waiting> {
        let host = on_host(path, placeholders).unwrap_or(Version::Special);
        if entry.is_git_config && host != entry.base {
            entry = self.rebased(path, &entry).unwrap_or(entry);
        }
        let stays_filled = host == Version::Folder && !is_emptied(path, inner);
        let is_of_folder = entry.held == Version::Folder || (entry.base == Version::Folder && stays_filled);
        if host == entry.held || (is_of_folder && entry.held == Version::Absent) {
            return None;
        }
        let doubt = if host != entry.base || stays_filled {
            Some(Doubt::Edited)
        } else if !has_folder_above(path, index) {
            Some(Doubt::FolderGone)
        } else {
            entry.stand_in.as_ref().map(|_| Doubt::Unseen)
        };
        Some(Waiting { path: path.into(), entry, host, doubt })
    }

    /// Whether two entries of a configuration hold the same keys, whatever others have reached the host between them.
    pub fn holds_same_keys(&self, earlier: &Entry, later: &Entry) -> bool {
        let compare = || {
            let [base, held, new_base, new_held] =
                [&earlier.base, &earlier.held, &later.base, &later.held].map(|it| self.content(it).ok());
            Some(git_config::say_the_same(&git_config::carry_over(&base?, &held?, &new_base?)?, &new_held?))
        };
        earlier.is_git_config && later.is_git_config && compare() == Some(true)
    }

    /// The held keys of a configuration, on top of what the host has now.
    fn rebased(&self, path: &Path, entry: &Entry) -> Option<Entry> {
        let mut host = Vec::new();
        disk::read(path).ok()?.take(super::MOST_BYTES).read_to_end(&mut host).ok()?;
        let (base, held) = (self.content(&entry.base).ok()?, self.content(&entry.held).ok()?);
        let held = git_config::carry_over(&base, &held, &host)?;
        let is_executable = Version::on_host(path).ok()?.is_executable();
        let (base, held) = (self.keep(&host, is_executable).ok()?, self.keep(&held, is_executable).ok()?);
        Some(Entry { base, held, ..entry.clone() })
    }
}

pub(crate) fn on_host(path: &Path, placeholders: &BTreeSet<PathBuf>) -> io::Result<Version> {
    let is_placeholder = || {
        let holds_only_such = |inside: Vec<PathBuf>| inside.iter().all(|inner| placeholders.contains(inner));
        placeholders.contains(path) && disk::descendants(path).is_ok_and(holds_only_such)
    };
    Version::on_host(path)
        .map(|found| if found == Version::Folder && is_placeholder() { Version::Absent } else { found })
}

/// Whether all that the host has in a folder is deleted, and nothing is new in it.
fn is_emptied(folder: &Path, changes: &BTreeMap<PathBuf, Waiting>) -> bool {
    let is_deleted = |waiting: &Waiting| waiting.entry.held == Version::Absent && !waiting.is_outdated();
    let after = changes.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
    after.take_while(|(path, _)| path.starts_with(folder)).all(|(_, waiting)| is_deleted(waiting))
        && disk::children(folder)
            .is_ok_and(|inside| inside.iter().all(|child| changes.contains_key(&child.path)))
}

/// Whether the folders on the way are the host's, or held. One such as `.claude` may be missing: it looks empty to
/// the person's git, which clears it away.
fn has_folder_above(path: &Path, index: &Index) -> bool {
    for above in path.ancestors().skip(1) {
        let name = above.file_name().unwrap_or_default().as_encoded_bytes();
        match disk::state(above) {
            _ if above.parent().is_none() => break,
            Ok(found) if found.is_folder() => break,
            _ if index.entries.get(above).is_some_and(|entry| entry.held == Version::Folder) => {}
            Ok(found) if found.is_absent() && name.starts_with(b".") && name != b".git" => {}
            _ => return false,
        }
    }
    true
}
