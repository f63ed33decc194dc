//! What a folder held when it was last looked at, and the copies of its files.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use hexward_env::files::make_private_folder;
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::error::UndoError;
use crate::recording::saving::copy_to;
use crate::state::{State, Time};
use crate::store::{BaselineFolder, names_in};

const FILE: &str = "index";
const COPIES: &str = "files";

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(with = "crate::path_text")]
    pub(super) path: PathBuf,
    pub(super) state: State,
    /// When a file's inode last changed, and what it takes on the disk. A stored `state` has neither.
    pub(super) changed: Time,
    pub(super) occupied: u64,
    /// The number of a file's copy. A copy is never written again, so records can share it.
    pub(super) copy: Option<u64>,
    /// It was looked at so soon after a change that a further one might not show in its times.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_recent: bool,
    /// A folder whose content is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_rebuildable: bool,
}

impl Entry {
    pub(super) fn new(path: PathBuf, state: State) -> Self {
        let (changed, occupied) = state.file().map_or((0, 0), |file| (file.changed, file.occupied));
        Self { path, state, changed, occupied, copy: None, is_recent: false, is_rebuildable: false }
    }
}

/// The file's first line. Each further one is an entry.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    #[serde(with = "crate::path_text")]
    pub(super) top: PathBuf,
    #[serde(with = "crate::path_text::list")]
    pub(super) skipped: Vec<PathBuf>,
    copies_made: u64,
}

pub(super) struct Index<'a> {
    pub(super) folder: &'a BaselineFolder,
    pub(super) head: Head,
    pub(super) entries: BTreeMap<PathBuf, Entry>,
    /// When the scan began that has not been written yet.
    pub(super) scanned: Option<Time>,
    pub(super) is_changed: bool,
}

impl<'a> Index<'a> {
    pub(super) fn open(folder: &'a BaselineFolder, top: &Path) -> io::Result<Self> {
        let head = Head { top: top.into(), skipped: Vec::new(), copies_made: 0 };
        let empty = Self { folder, head, entries: BTreeMap::new(), scanned: None, is_changed: true };
        Ok(Self::read(folder)?.unwrap_or(empty))
    }

    pub(super) fn read(folder: &'a BaselineFolder) -> io::Result<Option<Self>> {
        let text = match fs::read(folder.path().join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let mut lines = text.split(|byte| *byte == b'\n');
        let head = serde_json::from_slice(lines.next().unwrap_or_default())?;
        let entries =
            lines.map(|line| serde_json::from_slice(line).map(|entry: Entry| (entry.path.clone(), entry)));
        Ok(Some(Self {
            folder,
            head,
            entries: entries.collect::<Result<_, _>>()?,
            scanned: None,
            is_changed: false,
        }))
    }

    pub(super) fn skip<'p>(&mut self, paths: impl Iterator<Item = &'p PathBuf>) {
        for path in paths.filter(|path| path.starts_with(&self.head.top) && **path != self.head.top) {
            if !self.head.skipped.contains(path) {
                self.head.skipped.push(path.clone());
                self.entries.retain(|known, _| !known.starts_with(path));
                self.is_changed = true;
            }
        }
    }

    pub(super) fn copy_file(&self, number: u64) -> PathBuf {
        self.folder.path().join(COPIES).join(number.to_string())
    }

    /// Gives a recording the copy of this number.
    pub(super) fn share(&self, number: u64, saved: &Path) -> io::Result<()> {
        let copy = self.copy_file(number);
        disk::link(&copy, saved).or_else(|_| copy_to(&disk::read(&copy)?, saved))
    }

    /// Copies the files that have no copy yet, and writes the index.
    pub(super) fn fill(&mut self, limit: u64) -> io::Result<()> {
        if self.entries.values().map(|entry| entry.occupied).fold(0, u64::saturating_add) > limit {
            let error = UndoError::TooLarge { path: self.head.top.clone(), limit_mb: limit >> 20 };
            return Err(io::Error::other(error));
        }
        let copies = self.folder.path().join(COPIES);
        make_private_folder(&copies)?;
        let mut missing =
            self.entries.values_mut().filter(|entry| entry.state.file().is_some() && entry.copy.is_none());
        let copied = missing.try_for_each(|entry| {
            let number = self.head.copies_made + 1;
            match disk::read(&entry.path).and_then(|file| copy_to(&file, &copies.join(number.to_string()))) {
                Ok(()) => (entry.copy, self.head.copies_made, self.is_changed) = (Some(number), number, true),
                Err(error) if is_safe_without_copy(&entry.path, &error) => {}
                Err(source) => {
                    let store = self.folder.path().into();
                    return Err(io::Error::other(UndoError::NotSaved {
                        path: entry.path.clone(),
                        store,
                        source,
                    }));
                }
            }
            Ok(())
        });
        // What has been copied serves the next attempt.
        copied.and(self.write())
    }

    /// Also removes the copies that it no longer names.
    pub(super) fn write(&mut self) -> io::Result<()> {
        let mut size = None;
        if std::mem::take(&mut self.is_changed) {
            let draft = self.folder.path().join("index.part");
            let mut file = BufWriter::new(File::create(&draft)?);
            serde_json::to_writer(&mut file, &self.head)?;
            for entry in self.entries.values() {
                file.write_all(b"\n")?;
                serde_json::to_writer(&mut file, entry)?;
            }
            let own_size = file.into_inner()?.metadata()?.len();
            fs::rename(draft, self.folder.path().join(FILE))?;
            let copied = self.entries.values().filter(|entry| entry.copy.is_some());
            size = Some(copied.map(|entry| entry.occupied.next_multiple_of(4096)).sum::<u64>() + own_size);
            self.remove_unused_copies()?;
        }
        self.folder.note_use(size, self.scanned.take())
    }

    fn remove_unused_copies(&self) -> io::Result<()> {
        let used: HashSet<u64> = self.entries.values().filter_map(|entry| entry.copy).collect();
        let copies = self.folder.path().join(COPIES);
        let names = names_in(&copies)?.into_iter();
        let mut unused = names.filter(|name| !name.parse().is_ok_and(|number| used.contains(&number)));
        unused.try_for_each(|name| fs::remove_file(copies.join(name)))
    }
}

/// It has gone since it was listed, or is another user's in a folder where no command can remove it.
fn is_safe_without_copy(path: &Path, error: &io::Error) -> bool {
    let is_writable = |path: &Path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
    disk::state(path).is_ok_and(|found| found.file().is_none())
        || (error.kind() == ErrorKind::PermissionDenied
            && disk::read(path).is_err()
            && !path.ancestors().take(2).any(is_writable))
}
