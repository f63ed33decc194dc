//! Seeing what the store holds while others write to it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward_core::call::SessionId;

use super::{HeadFile, Lines, Store, if_present, length_of_regular, options};
use crate::AuditError;
use crate::chain::{Found, SecretKey};
use crate::verifier::{Chain, Chains};

/// A chain's head and the length of its log, as they were at one moment.
pub(crate) struct Snapshot {
    pub(crate) found: Found,
    pub(crate) log: Option<File>,
    pub(crate) length: u64,
    pub(crate) path: PathBuf,
}

impl Snapshot {
    /// The lines between two offsets. A missing log has none.
    pub(crate) fn lines(&self, from: u64, to: u64) -> io::Result<Lines<Box<dyn io::Read + '_>>> {
        let Some(mut log) = self.log.as_ref() else { return Ok(Lines::new(Box::new(io::empty()), 0)) };
        log.seek(SeekFrom::Start(from))?;
        Ok(Lines::new(Box::new(log), to.min(self.length).saturating_sub(from)))
    }
}

impl Chains for Store {
    fn secret_key(&self) -> Result<Option<Arc<SecretKey>>, AuditError> {
        self.known_key()
    }

    fn sessions(&self) -> Result<BTreeSet<String>, AuditError> {
        Ok(self.list_all()?.sessions)
    }

    fn place_of(&self, chain: &str) -> PathBuf {
        self.log_path(chain)
    }

    fn read(&self, chain: &str) -> Result<Box<dyn Chain + '_>, AuditError> {
        Ok(Box::new(self.snapshot(chain)?))
    }
}

impl Chain for Snapshot {
    fn head(&self) -> &Found {
        &self.found
    }

    fn exists(&self) -> bool {
        self.log.is_some()
    }

    fn for_each_line(&self, visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>) -> Result<(), AuditError> {
        let mut lines = self.lines(0, u64::MAX).map_err(AuditError::reading(&self.path))?;
        while lines
            .next()
            .map_err(AuditError::reading(&self.path))?
            .is_some_and(|line| visit(line).is_continue())
        {}
        Ok(())
    }
}

/// The content of the audit folder.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) sessions: BTreeSet<String>,
    /// Whatever is not named as a session's log is.
    pub(crate) strangers: Vec<PathBuf>,
}

impl Store {
    pub(crate) fn list_logs(&self) -> Result<Listing, AuditError> {
        list(&self.logs, ".jsonl").map_err(AuditError::reading(&self.logs))
    }

    /// Also the sessions of which only a head is there.
    pub(crate) fn list_all(&self) -> Result<Listing, AuditError> {
        let (mut listing, heads) = (self.list_logs()?, self.state_path("heads"));
        listing.sessions.append(&mut list(&heads, ".json").map_err(AuditError::reading(&heads))?.sessions);
        Ok(listing)
    }

    /// Zero if there is no log. It takes no lock.
    pub(crate) fn length(&self, chain: &str) -> u64 {
        fs::symlink_metadata(self.log_path(chain)).map_or(0, |metadata| metadata.len())
    }

    /// The log and its length. It takes no lock, so the last line may still be growing.
    pub(crate) fn open_log(&self, chain: &str) -> io::Result<Option<(File, u64)>> {
        let log = if_present(options().open(self.log_path(chain)))?;
        log.map(|log| length_of_regular(&log).map(|length| (log, length))).transpose()
    }

    /// Writers wait for no more than these few system calls.
    pub(crate) fn snapshot(&self, chain: &str) -> Result<Snapshot, AuditError> {
        let lock = self.lock_to_read(chain)?;
        let found = lock.as_ref().map_or(Ok(Found::Absent), |lock| self.read_head(lock))?;
        let log =
            self.open_log(chain).map_err(|source| AuditError::Read { path: self.log_path(chain), source })?;
        if lock.is_none() && log.is_some() && self.lock_to_read(chain)?.is_some() {
            // The chain began between the two looks.
            return self.snapshot(chain);
        }
        let (log, length) = log.unzip();
        Ok(Snapshot { found, log, length: length.unwrap_or(0), path: self.log_path(chain) })
    }

    fn read_head(&self, lock: &HeadFile) -> Result<Found, AuditError> {
        match self.read_with_known_key(lock)? {
            Some((found, _)) => Ok(found),
            None => self.existing_key()?.map_or(Ok(Found::Absent), |key| lock.read(&key)),
        }
    }
}

fn list(folder: &Path, ending: &str) -> io::Result<Listing> {
    let session = |name: &OsStr| name.to_str()?.strip_suffix(ending)?.parse::<SessionId>().ok();
    let mut listing = Listing::default();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let name = entry?.file_name();
        match session(&name) {
            Some(session) => drop(listing.sessions.insert(session.to_string())),
            None => listing.strangers.push(folder.join(name)),
        }
    }
    listing.strangers.sort();
    Ok(listing)
}
