//! What `allowWrite` grants where it names more than one thing that exists.

use std::path::{Path, PathBuf};

use super::View;
use crate::facts::Entry;
use crate::glob::{Case, name_matches};
use crate::path::{Access, ResolvedPath};
use crate::sandbox::{Exposure, FsPolicy, Origin};

/// A pattern's search ends after so many folders, since every command pays for it.
const MOST_LISTED: usize = 2000;
/// A folder that takes new names costs a mount for each of its other entries.
const MOST_TAKING_NAMES: usize = 16;

/// Whether a path in settings has wildcards.
pub fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

impl View<'_> {
    /// The folder that must exist for an entry to grant anything, if it is missing and a command could not make it.
    pub fn folder_to_make(&self, policy: &FsPolicy, entry: &ResolvedPath) -> Option<PathBuf> {
        let (start, rest) = split(entry.real());
        let folder =
            self.resolved(if rest.is_empty() && is_file_name(&start) { start.parent()? } else { &start });
        let is_open =
            !self.is_steerable(policy, entry) && policy.barrier(folder.real(), Access::Write).is_none();
        (self.entry(&folder) == Entry::Missing && is_open).then(|| folder.real().into())
    }

    /// Grants what the entries match, and the making of more that does. Returns the places that became writable.
    pub fn add_writable(
        &self,
        policy: &mut FsPolicy,
        entries: &[&ResolvedPath],
        origin: &Origin,
    ) -> Vec<PathBuf> {
        let (mut granted, mut partial) = (Vec::new(), Vec::new());
        for entry in entries {
            let (start, rest) = split(entry.real());
            let whole = self.resolved(split(entry.written()).0);
            // A command must not choose, by a link, where a search begins.
            if !rest.is_empty() && self.is_steerable(policy, &whole) {
                continue;
            }
            let (folders, last) = match rest.split_last() {
                Some((last, way)) => (self.folders_matching(start, way), last.clone()),
                None if self.entry(entry) != Entry::Missing => {
                    self.grant(policy, entry, Exposure::Write, origin.clone());
                    continue;
                }
                None => (
                    Vec::from_iter(start.parent().map(PathBuf::from)),
                    start.file_name().unwrap_or_default().to_string_lossy().into(),
                ),
            };
            if !rest.is_empty() && !folders.is_empty() {
                self.add_link(policy, &whole, origin.clone());
            }
            let are_few = folders.len() <= MOST_TAKING_NAMES;
            partial.extend(folders.into_iter().map(|folder| (folder, last.clone(), are_few)));
        }
        let mut new_names = Vec::new();
        for (folder, last, are_few) in partial {
            let matches = self.entries_matching(&folder, &last);
            // Other entries are hidden one by one, so one that comes meanwhile would show.
            let is_own = self.is_trusted(policy, &ResolvedPath::already_real(&folder))
                && !self.holds_shared_folder(&folder);
            if are_few
                && is_own
                && (is_pattern(&last) || matches.is_empty())
                && self.facts.entry(&folder) == Entry::Folder
            {
                let names = matches.iter().filter_map(|(path, _)| path.file_name());
                // A command may have made it, and must not widen the grant by a name such as `*[!.]csv`.
                let names = names.filter(|name| !is_pattern(&name.to_string_lossy())).map(PathBuf::from);
                new_names.push((folder, Vec::from_iter(names.chain([last.into()]))));
                continue;
            }
            for (path, _) in matches {
                policy.grant(&path, Exposure::Write, origin.clone());
                granted.push(path);
            }
        }
        if !new_names.is_empty() {
            let before = policy.clone();
            for (folder, names) in new_names {
                Self::grant_names(policy, &folder, names, origin.clone());
                granted.push(folder);
            }
            self.hide_unapproved(policy, &before);
        }
        granted
    }

    /// The folders below `start` that match all of `way`. No link is followed: a command may have made it.
    fn folders_matching(&self, start: PathBuf, way: &[String]) -> Vec<PathBuf> {
        let (mut pending, mut found, mut allowance) = (vec![(start, way)], Vec::new(), 0..MOST_LISTED);
        while let Some(((folder, way), _)) = pending.pop().zip(allowance.next()) {
            let Some((next, rest)) = way.split_first() else {
                found.push(folder);
                continue;
            };
            let inner =
                self.entries_matching(&folder, next).into_iter().filter(|(_, entry)| *entry == Entry::Folder);
            pending.extend(inner.map(|(inner, _)| (inner, if next == "**" { way } else { rest })));
            pending.extend((next == "**").then_some((folder, rest)));
        }
        found
    }

    /// The paths that one with wildcards stands for. If its last name has none, they need not exist.
    pub(super) fn paths_matching(&self, pattern: &Path) -> Vec<PathBuf> {
        let (start, rest) = split(pattern);
        let Some((last, way)) = rest.split_last() else { return vec![start] };
        let folders = self.folders_matching(start, way);
        if !is_pattern(last) {
            return folders.iter().map(|folder| folder.join(last)).collect();
        }
        folders.iter().flat_map(|folder| self.entries_matching(folder, last)).map(|(path, _)| path).collect()
    }

    fn entries_matching(&self, folder: &Path, pattern: &str) -> Vec<(PathBuf, Entry)> {
        let entries = self.facts.list(folder).into_iter().filter(|(name, entry)| {
            !matches!(entry, Entry::Link(_)) && name_matches(pattern, &name.to_string_lossy(), Case::Exact)
        });
        entries.map(|(name, entry)| (folder.join(name), entry)).collect()
    }
}

/// The part before the first wildcard, and the names from there on.
fn split(path: &Path) -> (PathBuf, Vec<String>) {
    let start: PathBuf = path.iter().take_while(|name| !is_pattern(&name.to_string_lossy())).collect();
    let rest = path.iter().skip(start.iter().count()).map(|name| name.to_string_lossy().into()).collect();
    (start, rest)
}

/// Whether the name may be a file's, so that no folder must be made in its place.
fn is_file_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.extension().is_some() || name.starts_with('.') && (name.ends_with("rc") || name.ends_with("history"))
}
