//! The secrets of a shared storage, which itself says which of them is in use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::key_file::KeyFile;
use crate::chain::SecretKey;
use crate::{AuditError, KeysInUse, PublicKey};

/// A key file that may hold several secrets. It is read again whenever the keys in use change, so a secret that was
/// taken out of it cannot be put back in use.
pub struct KeyRing {
    path: PathBuf,
    in_use: Mutex<Option<(KeysInUse, Arc<SecretKey>)>>,
}

impl KeyRing {
    /// The file is made if it does not exist.
    pub fn open(path: &Path) -> Result<Self, AuditError> {
        KeyFile::read_or_make(path).map(|_| Self { path: path.to_owned(), in_use: Mutex::default() })
    }

    /// The public half of the file's last secret.
    pub fn newest(&self) -> Result<PublicKey, AuditError> {
        Ok(self.read()?.key().public())
    }

    /// Adds a new secret to the file.
    pub fn add(&self) -> Result<(), AuditError> {
        let mut file = self.read()?;
        file.add_secret().map_err(AuditError::writing(&self.path))?;
        file.write(&self.path)
    }

    /// Takes a retired key's secret out of the file.
    pub fn forget(&self, key: PublicKey) -> Result<(), AuditError> {
        let mut file = self.read()?;
        file.forget_secret(key);
        file.write(&self.path)
    }

    pub(crate) fn key_for(&self, keys: &KeysInUse) -> Result<Arc<SecretKey>, AuditError> {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, key)) = in_use.as_ref().filter(|(known, _)| known == keys) {
            return Ok(Arc::clone(key));
        }
        let file = self.read()?;
        let secret_of = |key: PublicKey| {
            let found = file.secrets().find(|secret| secret.public() == key).cloned();
            found.ok_or_else(|| AuditError::KeyNotHeld { path: self.path.clone(), key: key.to_string() })
        };
        let key = Arc::new(secret_of(keys.current)?.replacing(keys.retiring.map(secret_of).transpose()?));
        *in_use = Some((*keys, Arc::clone(&key)));
        Ok(key)
    }

    fn read(&self) -> Result<KeyFile, AuditError> {
        KeyFile::read(&self.path)?.ok_or_else(|| AuditError::Key(self.path.clone()))
    }
}
