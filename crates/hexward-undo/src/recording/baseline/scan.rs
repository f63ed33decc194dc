//! Holding a folder against its index. It costs one `stat` for each name.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::index::{Entry, Index};
use crate::disk::{self, content};
use crate::record::Call;
use crate::state::{State, Time, now};
use crate::store::Store;

const SECOND: Time = 1_000_000_000;
/// Of a rebuildable folder's files, only so many are looked at. Its folders show the rest that was made or removed.
const MOST_SAMPLED: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// No call has run since the last scan, so the differences are nobody's business.
    Refresh,
    /// A call has run. A folder that held work is not left out, whatever signs the call has put on it.
    Compare,
}

#[derive(Default)]
pub(super) struct Differences {
    /// The time of the scan before.
    pub(super) since: Time,
    /// Each path as it was then.
    pub(super) changed: Vec<Entry>,
    pub(super) rebuilt: Vec<PathBuf>,
}

impl Index<'_> {
    /// Makes the entries fit what is there now. The files that differ have no copy afterwards.
    pub(super) fn scan(&mut self, store: &Store, mode: Mode) -> io::Result<Differences> {
        let mut differences = Differences { since: self.folder.last_scan(), ..Differences::default() };
        let began = now();
        let mut found = self.walk(store, mode)?;
        let mut old = std::mem::take(&mut self.entries);
        let mut formerly_left_out: Option<&Path> = None;
        for (path, entry) in &mut found {
            entry.is_recent = entry.state.file().is_some() && is_recent(entry.changed, began);
            let Some(known) = old.remove(path) else {
                self.is_changed = true;
                if mode == Mode::Compare && !formerly_left_out.is_some_and(|folder| path.starts_with(folder))
                {
                    differences.add_new(entry)?;
                }
                continue;
            };
            self.is_changed |=
                (known.is_recent, known.is_rebuildable) != (entry.is_recent, entry.is_rebuildable);
            if known.is_rebuildable {
                formerly_left_out = Some(path);
                if mode == Mode::Compare && (!entry.is_rebuildable || is_touched(path, differences.since)) {
                    differences.rebuilt.push(path.clone());
                }
            }
            if self.is_same(&known, entry) {
                entry.copy = known.copy;
                continue;
            }
            self.is_changed = true;
            if entry.is_rebuildable && !known.state.is_folder() {
                differences.add_content(path)?;
            }
            differences.changed.push(known);
        }
        self.is_changed |= !old.is_empty();
        for gone in old.into_values() {
            if gone.is_rebuildable {
                differences.rebuilt.push(gone.path);
            } else {
                differences.changed.push(gone);
            }
        }
        (self.entries, self.scanned) = (found, Some(began));
        Ok(differences)
    }

    fn walk(&self, store: &Store, mode: Mode) -> io::Result<BTreeMap<PathBuf, Entry>> {
        let mut judge = store.record(Call::new("", "", &self.head.top));
        let (mut found, mut pending) = (BTreeMap::new(), vec![self.head.top.clone()]);
        while let Some(path) = pending.pop() {
            let state = match disk::state(&path) {
                Ok(State::Absent) => continue,
                Err(error) if is_out_of_reach(&error) => continue,
                state => state?,
            };
            let mut entry = Entry::new(path, state);
            if entry.state.is_folder() {
                let known = self.entries.get(&entry.path).filter(|_| mode == Mode::Compare);
                let held_work = known.is_some_and(|known| known.state.is_folder() && !known.is_rebuildable);
                entry.is_rebuildable = !held_work && judge.is_rebuildable(&entry.path);
                if !entry.is_rebuildable {
                    let children = children(&entry.path)?.into_iter().map(|child| child.path);
                    pending.extend(children.filter(|child| !self.head.skipped.contains(child)));
                }
            }
            found.insert(entry.path.clone(), entry);
        }
        Ok(found)
    }

    fn is_same(&self, known: &Entry, found: &Entry) -> bool {
        let has_same_content =
            || known.copy.is_none_or(|copy| content::are_equal(&self.copy_file(copy), &found.path));
        known.state.mode() == found.state.mode()
            && known.state.is_like(&found.state, |old, new| {
                old.is_untouched(new)
                    && known.changed == found.changed
                    && (!known.is_recent || has_same_content())
            })
    }
}

impl Differences {
    fn add_new(&mut self, entry: &Entry) -> io::Result<()> {
        self.changed.push(Entry::new(entry.path.clone(), State::Absent));
        if entry.is_rebuildable { self.add_content(&entry.path) } else { Ok(()) }
    }

    /// Of a new rebuildable folder, so that an undo can remove it.
    fn add_content(&mut self, folder: &Path) -> io::Result<()> {
        let mut pending = vec![folder.to_owned()];
        while let Some(folder) = pending.pop() {
            for child in children(&folder)? {
                pending.extend(child.is_folder.then(|| child.path.clone()));
                self.changed.push(Entry::new(child.path, State::Absent));
            }
        }
        Ok(())
    }
}

fn children(folder: &Path) -> io::Result<Vec<disk::Child>> {
    disk::children(folder).or_else(|error| if is_out_of_reach(&error) { Ok(Vec::new()) } else { Err(error) })
}

/// It has just gone, or lies in another user's folder, which no command can enter either.
fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
}

/// Files' times advance in ticks, which on some file systems are two seconds long.
fn is_recent(changed: Time, scanned: Time) -> bool {
    scanned.saturating_sub(changed) < if changed % SECOND == 0 { 2 * SECOND } else { SECOND / 20 }
}

/// When the inode last changed.
pub(super) fn changed_at(path: &Path) -> Option<Time> {
    let found = fs::symlink_metadata(path).ok()?;
    Some(found.ctime().saturating_mul(SECOND).saturating_add(found.ctime_nsec()))
}

fn is_touched(folder: &Path, since: Time) -> bool {
    let (mut pending, mut sampled) = (vec![folder.to_owned()], 0);
    while let Some(folder) = pending.pop() {
        let (folders, files): (Vec<_>, Vec<_>) =
            disk::children(&folder).unwrap_or_default().into_iter().partition(|child| child.is_folder);
        let sample = files.iter().take(MOST_SAMPLED.saturating_sub(sampled)).map(|file| &file.path);
        if sample.chain([&folder]).any(|path| changed_at(path) > Some(since)) {
            return true;
        }
        sampled += files.len();
        pending.extend(folders.into_iter().map(|folder| folder.path));
    }
    false
}
