//! Putting a file's content into the store.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{Intent, Recording};
use crate::disk::{self, content};
use crate::error::UndoError;
use crate::record::saved_file;
use crate::state::{FileState, State};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// The store takes the inode itself, if nothing can change that any more.
    Link,
    Copy,
}

/// A file that was there before the call.
pub(super) struct Original {
    pub(super) state: FileState,
    pub(super) number: u32,
    pub(super) saved: Option<Way>,
    /// How many of its names the call has not touched. With none left, its inode may come to be another file's.
    unseen_names: u64,
}

impl Recording {
    /// The last change that was announced has not been made.
    pub fn cancel(&mut self) {
        let linked = self.part.just_linked.take().and_then(|identity| self.part.originals.get_mut(&identity));
        if let (Some(original), Some(journal)) = (linked, &self.part.journal)
            && fs::remove_file(saved_file(&journal.folder, original.number)).is_ok()
        {
            original.saved = None;
            self.part.saved_bytes = self.part.saved_bytes.saturating_sub(original.state.occupied);
        }
    }

    /// A file is about to be written through a descriptor, and has lost the name by which it was opened.
    /// If the store has its inode, the store takes a copy instead. Otherwise it is saved under its other names.
    pub fn before_unnamed(&mut self, device: u64, inode: u64) -> Result<(), UndoError> {
        let original = self.part.originals.get_mut(&(device, inode));
        if let (Some(original), Some(journal)) = (original, &self.part.journal)
            && original.saved == Some(Way::Link)
        {
            let saved = saved_file(&journal.folder, original.number);
            disk::read(&saved).and_then(|file| copy_to(&file, &saved)).map_err(self.store.fault())?;
            original.saved = Some(Way::Copy);
            return Ok(());
        }
        let names: Vec<_> = disk::search(&self.call.folders, &self.store.folder)
            .filter(|child| child.inode == inode)
            .collect();
        names.iter().try_for_each(|name| self.before(Intent::Write(&name.path)))
    }

    /// Whether changes at the path need not be saved. Ask before the call runs.
    pub fn is_rebuildable(&mut self, path: &Path) -> bool {
        self.rebuildable_around(path).is_some()
    }

    /// Registers a file that was found under a name which the call has not touched before.
    pub(super) fn original(&mut self, file: &FileState) -> &Original {
        self.part.numbered += 1;
        let new = || Original {
            state: file.clone(),
            number: self.part.numbered,
            saved: None,
            unseen_names: file.names,
        };
        let original = self.part.originals.entry(file.identity).or_insert_with(new);
        if original.unseen_names == 0 && (original.saved.is_some() || !original.state.is_untouched(file)) {
            *original = new();
        }
        original.unseen_names = original.unseen_names.saturating_sub(1);
        original
    }

    /// Saves what is at the path, unless the call has made it itself or has saved it already.
    pub(super) fn save(&mut self, path: &Path, state: &State, way: Way) -> io::Result<()> {
        let Some(found) = state.file() else { return Ok(()) };
        let unsaved =
            self.part.originals.get_mut(&found.identity).filter(|original| original.saved.is_none());
        let (Some(original), Some(journal)) = (unsaved, &self.part.journal) else { return Ok(()) };
        let (total, limit) =
            (self.part.saved_bytes.saturating_add(found.occupied), self.store.config.max_size);
        if total > limit {
            return Err(io::Error::other(UndoError::TooLarge { path: path.into(), limit_mb: limit >> 20 }));
        }
        let (file, saved) = (disk::read(path)?, saved_file(&journal.folder, original.number));
        if way == Way::Link && found.names == 1 && disk::is_unused(&file) && disk::link(path, &saved).is_ok()
        {
            (original.saved, self.part.just_linked) = (Some(Way::Link), Some(found.identity));
        } else {
            copy_to(&file, &saved)?;
            original.saved = Some(Way::Copy);
        }
        self.part.saved_bytes = total;
        Ok(())
    }

    /// The names that a file with several has in the call's folders. It is given by its device and inode.
    pub fn names_of(&mut self, identity: (u64, u64)) -> Vec<PathBuf> {
        let by_inode = self.part.hard_links.get_or_insert_with(|| {
            let mut by_inode: HashMap<u64, Vec<PathBuf>> = HashMap::new();
            for child in disk::search(&self.call.folders, &self.store.folder) {
                by_inode.entry(child.inode).or_default().push(child.path);
            }
            by_inode.retain(|_, names| names.len() > 1);
            by_inode.shrink_to_fit();
            by_inode
        });
        let is_same = |name: &&PathBuf| {
            disk::state(name).is_ok_and(|state| state.file().is_some_and(|file| file.identity == identity))
        };
        by_inode.get(&identity.1).into_iter().flatten().filter(is_same).cloned().collect()
    }
}

/// The copy has its name only when it is whole.
pub(super) fn copy_to(file: &File, saved: &Path) -> io::Result<()> {
    let draft = saved.with_extension("part");
    let copy = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
    copy.and_then(|copy| content::copy(file, &copy))
        .and_then(|()| fs::rename(&draft, saved))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}
