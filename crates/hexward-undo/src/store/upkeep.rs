//! Keeping the store within its age and size.

use std::cmp::Reverse;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::{Entry, Store, key, names_in};
use crate::error::UndoError;
use crate::state::system_time;

/// While calls save little, the store is looked over this often.
const INTERVAL: Duration = Duration::from_secs(600);
const DISCARDED: &str = "discarded-";
/// What a call takes besides its saved files: a folder and a record.
const ENTRY_BYTES: u64 = 8192;

/// What the finished calls take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// How many there are.
    pub calls: usize,
    /// Their saved files and records.
    pub bytes: u64,
    /// The private copies of folders, besides.
    pub copies: u64,
}

impl Store {
    /// What the finished calls take.
    pub fn usage(&self) -> Result<Usage, UndoError> {
        let entries = self.entries().map_err(self.fault())?;
        let copies = self.size_of_baselines().map_err(self.fault())?;
        Ok(Usage { copies, calls: entries.len(), bytes: entries.iter().map(|entry| entry.size).sum() })
    }

    /// Removes the calls that are too old, and keeps of the others the newest that fit.
    pub fn prune(&self) -> Result<(), UndoError> {
        let store = self.existing().map_err(self.fault())?;
        store.map_or(Ok(()), |store| store.prune_sparing(None)).map_err(self.fault())
    }

    /// Frees about so many bytes, unless an undo is under way. The largest calls go first, so that deleting what filled
    /// a disk does not cost the history of ordinary work. Returns how many went.
    pub fn forget_largest(&self, mut bytes: u64) -> Result<u64, UndoError> {
        let mut forget = || {
            let (lock, mut forgotten) = (self.lock_file()?, 0);
            if lock.try_lock().is_err() {
                return Ok(0);
            }
            let mut entries = self.entries()?;
            // Among small calls, the oldest.
            entries.sort_by_key(|entry| (Reverse(entry.size >> 16), entry.ended));
            for entry in entries {
                if bytes == 0 {
                    break;
                }
                self.discard(&entry)?;
                (bytes, forgotten) =
                    (bytes.saturating_sub(entry.size.saturating_add(ENTRY_BYTES)), forgotten + 1);
            }
            self.remove_discarded().map(|()| forgotten)
        };
        forget().map_err(self.fault())
    }

    /// Whether to prune now that a call has added `size` bytes.
    pub(crate) fn is_prune_due(&self, size: u64) -> bool {
        let last = fs::metadata(self.folder.join("lock")).and_then(|lock| lock.modified());
        let is_recent = last.is_ok_and(|last| last.elapsed().is_ok_and(|since| since < INTERVAL));
        !is_recent || size >= self.config.max_size / 1000
    }

    /// A call with background jobs has several entries. Its earliest hold what it destroyed, so they are kept first.
    pub(crate) fn prune_sparing(&self, id: Option<&str>) -> io::Result<()> {
        let lock = self.lock_file()?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        lock.set_modified(SystemTime::now())?;
        let entries = self.entries()?;
        let id = id.or(entries.first().map(|newest| newest.id()));
        let (own, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| Some(entry.id()) == id);
        let last_own = own.first().map(|entry| &entry.name);
        let discard = |copy: &Path| fs::rename(copy, self.folder.join(format!("{DISCARDED}{}", key(copy))));
        let mut total = self.prune_baselines(discard)?;
        for (rank, entry) in own.iter().rev().chain(&others).enumerate() {
            total = total.saturating_add(entry.size);
            let is_old = system_time(entry.ended).elapsed().is_ok_and(|age| age > self.config.retention);
            let must_stay = rank == 0 || Some(&entry.name) == last_own;
            if is_old || (total > self.config.max_size && !must_stay) {
                self.discard(entry)?;
                total -= entry.size;
            }
        }
        self.remove_discarded()
    }

    /// First out of the listing, so that nobody finds half a call.
    fn discard(&self, entry: &Entry) -> io::Result<()> {
        fs::rename(self.folder_of(entry), self.folder.join(format!("{DISCARDED}{}", entry.name)))
    }

    fn remove_discarded(&self) -> io::Result<()> {
        let discarded = names_in(&self.folder)?.into_iter().filter(|name| name.starts_with(DISCARDED));
        discarded.into_iter().try_for_each(|name| fs::remove_dir_all(self.folder.join(name)))
    }
}
