//! Held changes: what commands have done to protected files, kept until a person applies or discards it.
//!
//! ```text
//! undo/held/index          a heading, and then a line for each path
//! undo/held/content/HASH   the files
//! undo/held/running/NAME/  what one command has of them while it runs
//! undo/held/lock           held while any of those changes
//! ```
//!
//! Paths are the host's, so a command sees the same whether it starts in a project or in a checkout inside that.

mod content;
mod entry;
mod implied;
mod index;
mod lease;
mod standing;
mod waiting;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use hexward_env::files::make_private_folder;

pub use self::content::MOST_BYTES;
pub(crate) use self::entry::merge;
pub use self::entry::{Change, Entry, Version};
pub use self::implied::{with_implied, without_implied};
use self::index::Index;
pub use self::lease::{Lease, PLACEHOLDER};
pub(crate) use self::standing::on_host;
pub use self::waiting::{Doubt, Waiting};
use crate::config::Config;

/// One user's held changes, of all projects. Making this value touches no file.
#[derive(Clone, Debug)]
pub struct Held {
    folder: PathBuf,
    config: Config,
}

impl Held {
    pub(crate) fn at(folder: PathBuf, config: Config) -> Self {
        Self { folder, config }
    }

    /// The changes in these folders, sorted by path.
    pub fn waiting(&self, folders: &[&Path]) -> io::Result<Vec<Waiting>> {
        let has_any = self.clear_abandoned()? && Index::may_have_any_in(self, folders)?;
        if has_any { self.survey(folders) } else { Ok(Vec::new()) }
    }

    /// What a command that can write in these folders is to see in place of the host's files.
    pub fn shown_in(&self, folders: &[&Path]) -> io::Result<BTreeMap<PathBuf, Entry>> {
        let current = self.waiting(folders)?.into_iter().filter(|waiting| !waiting.is_outdated());
        Ok(current.map(|waiting| (waiting.path, waiting.entry)).collect())
    }

    /// Sets the entries of these paths, or with `None` drops them. It fails if the store would grow too large.
    pub fn update(
        &self,
        entries: impl IntoIterator<Item = (PathBuf, Option<Entry>)>,
    ) -> io::Result<Vec<Change>> {
        self.with_index(|index| {
            let changes: Vec<Change> =
                entries.into_iter().filter_map(|(path, entry)| index.set(path, entry)).collect();
            let grows = changes.iter().any(|change| change.after.is_some());
            if grows { index.require_room() } else { Ok(()) }.map(|()| changes)
        })
    }

    /// The changes that lead back from these, and the paths at which something else is held by now.
    pub(crate) fn reversal(&self, changes: Vec<Change>) -> io::Result<(Vec<Change>, Vec<PathBuf>)> {
        let (mut back, mut conflicts) = (Vec::new(), Vec::new());
        let index = if changes.is_empty() { Index::default() } else { Index::read(self)? };
        for Change { path, before, after } in changes {
            let now = index.entries.get(&path);
            let is_now =
                |entry: &Option<Entry>| now.map(Entry::identity) == entry.as_ref().map(Entry::identity);
            if is_now(&before) {
                continue;
            } else if is_now(&after) && before.as_ref().is_none_or(|entry| self.has(&entry.held)) {
                back.push(Change { before: now.cloned(), after: before, path });
            } else {
                conflicts.push(path);
            }
        }
        Ok((back, conflicts))
    }

    /// Lets `edit` change the index, with every other writer locked out. After an error nothing is written.
    pub(crate) fn with_index<T>(&self, edit: impl FnOnce(&mut Index) -> io::Result<T>) -> io::Result<T> {
        let _lock = self.lock()?;
        let mut index = Index::read(self)?;
        let edited = edit(&mut index)?;
        index.write(self).map(|()| edited)
    }

    fn lock(&self) -> io::Result<File> {
        make_private_folder(&self.running())?;
        let lock = File::options().create(true).append(true).open(self.folder.join("lock"))?;
        lock.lock().map(|()| lock)
    }

    fn running(&self) -> PathBuf {
        self.folder.join("running")
    }
}

fn is_in(path: &Path, folders: &[&Path]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
