//! The key of a trail in files, and its rotation while others write.
//!
//! A rotation puts the new secret beside the old, has it take over each head under that head's lock, and then destroys
//! the old one. A head covers all its records, so they need no other key. A writer reads the key only under a head's
//! lock, and again whenever its key has not sealed that head. So no chain is left behind with the old key.

use std::sync::{Arc, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::key_file::KeyFile;
use super::{HeadFile, Store};
use crate::chain::{Found, LEDGER, SecretKey, State, rotation_event};
use crate::{AuditError, KeyHistory, RetiredKey};

const KEY_FILE: &str = "key";

impl Store {
    /// The key as its file has it now, unless nothing was ever recorded or it was lost.
    pub(crate) fn existing_key(&self) -> Result<Option<Arc<SecretKey>>, AuditError> {
        Ok(KeyFile::read(&self.state_path(KEY_FILE))?.map(|file| self.remember(&file)))
    }

    /// The same, made on first use.
    pub(crate) fn key(&self) -> Result<Arc<SecretKey>, AuditError> {
        Ok(self.remember(&KeyFile::read_or_make(&self.state_path(KEY_FILE))?))
    }

    /// Spares the file where the key is known.
    pub(super) fn known_key(&self) -> Result<Option<Arc<SecretKey>>, AuditError> {
        let known = self.known().clone();
        known.map_or_else(|| self.existing_key(), |key| Ok(Some(key)))
    }

    /// The head and the key, if the key that was last read has sealed it.
    pub(super) fn read_with_known_key(
        &self,
        lock: &HeadFile,
    ) -> Result<Option<(Found, Arc<SecretKey>)>, AuditError> {
        let Some(key) = self.known().clone() else { return Ok(None) };
        let found = lock.read(&key)?;
        Ok(found.authentic().is_some().then_some((found, key)))
    }

    pub(crate) fn key_history(&self) -> Result<KeyHistory, AuditError> {
        let file = KeyFile::read_or_make(&self.state_path(KEY_FILE))?;
        let (key, mut retired) = (file.key(), file.retired);
        retired
            .extend(key.retiring().map(|old| RetiredKey { key: old.public(), retired_at: Timestamp::now() }));
        Ok(KeyHistory { current: key.public(), retired })
    }

    /// Completes a rotation that was interrupted, or else makes a new one. The caller keeps pruning and other
    /// rotations away.
    pub(crate) fn rotate_key(&self) -> Result<KeyHistory, AuditError> {
        let path = self.state_path(KEY_FILE);
        let mut file = self.begin_rotation()?;
        let key = self.remember(&file);
        for chain in self.list_all()?.sessions.iter().map(String::as_str).chain([LEDGER]) {
            self.take_over_head(chain, &key)?;
        }
        if let Some(retired) = key.retiring().map(SecretKey::public) {
            self.note_in_ledger(&rotation_event(retired, key.public()))?;
            self.sync(LEDGER)?;
            file.forget_secret(retired);
            file.retired.push(RetiredKey { key: retired, retired_at: Timestamp::now() });
            file.write(&path)?;
        }
        self.key_history()
    }

    pub(crate) fn begin_rotation(&self) -> Result<KeyFile, AuditError> {
        let path = self.state_path(KEY_FILE);
        // A new key in place of a lost one would hide the loss.
        let is_empty = self.length(LEDGER) == 0;
        let file = if is_empty { Some(KeyFile::read_or_make(&path)?) } else { KeyFile::read(&path)? };
        let mut file = file.ok_or_else(|| AuditError::Key(path.clone()))?;
        if file.key().retiring().is_none() {
            file.add_secret().map_err(AuditError::writing(&path))?;
            file.write(&path)?;
        }
        Ok(file)
    }

    /// A head that neither key has sealed stays as it is, for verification to find.
    fn take_over_head(&self, chain: &str, key: &SecretKey) -> Result<(), AuditError> {
        if !self.head_path(chain).exists() {
            return Ok(());
        }
        let lock = self.lock(chain)?;
        match lock.read(key)? {
            // A writer was killed, and only the old key's seals vouch for its last records.
            Found::Authentic(stored) if self.length(chain) > stored.bytes => {
                self.append_locked(&lock, (Found::Authentic(stored), key), [], State::Open)?;
                self.sync(chain)
            }
            Found::Authentic(stored) => lock.write(&stored, key).and_then(|()| lock.sync()),
            Found::Absent | Found::Forged => Ok(()),
        }
    }

    /// A retiring key is never remembered, or this process would go on accepting it.
    fn remember(&self, file: &KeyFile) -> Arc<SecretKey> {
        let key = Arc::new(file.key());
        *self.known() = key.retiring().is_none().then(|| Arc::clone(&key));
        key
    }

    fn known(&self) -> MutexGuard<'_, Option<Arc<SecretKey>>> {
        self.key.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
