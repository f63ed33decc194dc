//! Taking a chain out of the store, in steps that a kill may interrupt: strike, note in the ledger, remove.

use std::fs;
use std::path::Path;

use super::{HeadFile, Store, append_only, if_present};
use crate::AuditError;
use crate::chain::{Found, SecretKey, State};

impl Store {
    /// From here on the ledger may say either, and a writer that comes first lists the chain again.
    pub(crate) fn strike(&self, lock: &HeadFile, key: &SecretKey) -> Result<(), AuditError> {
        let path = self.log_path(&lock.chain);
        if let Ok(Some((log, _))) = self.open_log(&lock.chain)
            && let Err(error) = append_only::set(&log, false)
            && error.kind() == std::io::ErrorKind::PermissionDenied
        {
            return Err(AuditError::AppendOnly(path));
        }
        if let Found::Authentic(mut stored) = lock.read(key)? {
            stored.state = State::Unlisted;
            lock.write(&stored, key)?;
        }
        Ok(())
    }

    /// The head goes last, since it is the lock. With `keep_as` the log is moved there.
    pub(crate) fn remove(&self, lock: HeadFile, keep_as: Option<&Path>) -> Result<(), AuditError> {
        let log = self.log_path(&lock.chain);
        let removed = keep_as.map_or_else(|| fs::remove_file(&log), |place| fs::rename(&log, place));
        if_present(removed).map_err(AuditError::writing(&log))?;
        fs::remove_file(&lock.path).map_err(AuditError::writing(&lock.path))
    }
}
