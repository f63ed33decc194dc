//! The folders that hold private copies of writable folders, and their upkeep.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_env::files::make_private_folder;

use super::{Store, key, names_in};
use crate::state::{Time, system_time, time_of};

/// It holds what the copy takes, in bytes. Its time is that of the last scan.
const SIZE: &str = "size";

/// One of them, locked.
pub(crate) struct BaselineFolder {
    path: PathBuf,
    _lock: File,
}

impl BaselineFolder {
    pub(crate) fn lock(path: PathBuf) -> io::Result<Self> {
        loop {
            make_private_folder(&path)?;
            let lock = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                lock => lock?,
            };
            lock.lock()?;
            // Pruning may have taken it away meanwhile.
            let locked = lock.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|found| found.ino() == locked) {
                return Ok(Self { path, _lock: lock });
            }
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Where the calls that rely on the copy in `folder` have their files.
    pub(crate) fn watchers(folder: &Path) -> PathBuf {
        folder.join("calls")
    }

    pub(crate) fn last_scan(&self) -> Time {
        last_scan_of(&self.path)
    }

    /// What is `None` stays as it is.
    pub(crate) fn note_use(&self, size: Option<u64>, scanned: Option<Time>) -> io::Result<()> {
        let scanned = scanned.unwrap_or_else(|| self.last_scan());
        let mut file = File::options().write(true).create(true).truncate(false).open(self.path.join(SIZE))?;
        size.iter().try_for_each(|size| file.write_all(format!("{size:20}").as_bytes()))?;
        file.set_modified(system_time(scanned))
    }
}

fn last_scan_of(folder: &Path) -> Time {
    fs::metadata(folder.join(SIZE)).and_then(|found| found.modified()).map_or(0, time_of)
}

fn size_of(folder: &Path) -> u64 {
    fs::read_to_string(folder.join(SIZE)).ok().and_then(|size| size.trim().parse().ok()).unwrap_or(0)
}

impl Store {
    pub(crate) fn lock_baseline(&self, top: &Path) -> io::Result<BaselineFolder> {
        BaselineFolder::lock(self.folder.join("copies").join(key(top)))
    }

    pub(crate) fn baselines(&self) -> io::Result<Vec<PathBuf>> {
        let all = self.folder.join("copies");
        Ok(names_in(&all)?.into_iter().map(|name| all.join(name)).collect())
    }

    pub(super) fn size_of_baselines(&self) -> io::Result<u64> {
        Ok(self.baselines()?.iter().map(|folder| size_of(folder)).sum())
    }

    /// Gives `discard` the copies that are too old, or would take more than half of the store. The latest stays
    /// whatever its size, as does one that a call relies on. Returns what the rest takes.
    pub(super) fn prune_baselines(&self, discard: impl Fn(&Path) -> io::Result<()>) -> io::Result<u64> {
        let mut folders = self.baselines()?;
        folders.sort_by_cached_key(|folder| std::cmp::Reverse(last_scan_of(folder)));
        let mut total = 0_u64;
        for (rank, folder) in folders.iter().enumerate() {
            let with_it = total.saturating_add(size_of(folder));
            let is_old =
                system_time(last_scan_of(folder)).elapsed().is_ok_and(|age| age > self.config.retention);
            let lock = File::open(folder)?;
            if (is_old || (rank > 0 && with_it > self.config.max_size / 2))
                && lock.try_lock().is_ok()
                && names_in(&BaselineFolder::watchers(folder))?.is_empty()
            {
                discard(folder)?;
            } else {
                total = with_it;
            }
        }
        Ok(total)
    }
}
