//! A chain's head on disk. The file is also the lock that puts the chain's writers in order.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::{Locked, Store, create, if_present, options};
use crate::AuditError;
use crate::chain::{Found, SecretKey, StoredHead};

/// Always written whole and in place, within one page. A kill cannot tear that, and a full disk cannot refuse it.
const SIZE: usize = 1024;

pub(crate) struct HeadFile {
    file: Locked,
    pub(super) path: PathBuf,
    pub(super) chain: String,
}

impl Store {
    /// Holds the chain against every other reader and writer.
    pub(crate) fn lock(&self, chain: &str) -> Result<HeadFile, AuditError> {
        let path = self.head_path(chain);
        loop {
            let file = create(&path, options().write(true)).and_then(Locked::exclusive);
            let file = file.map_err(AuditError::writing(&path))?;
            // Pruning may have removed it while we waited.
            if file.0.metadata().map_err(AuditError::writing(&path))?.nlink() > 0 {
                return Ok(HeadFile { file, path, chain: chain.to_owned() });
            }
        }
    }

    /// Holds the chain still for a moment, if it has a head.
    pub(crate) fn lock_to_read(&self, chain: &str) -> Result<Option<HeadFile>, AuditError> {
        let path = self.head_path(chain);
        let file =
            if_present(options().open(&path).and_then(Locked::shared)).map_err(AuditError::reading(&path))?;
        Ok(file.map(|file| HeadFile { file, path, chain: chain.to_owned() }))
    }
}

impl HeadFile {
    pub(crate) fn read(&self, key: &SecretKey) -> Result<Found, AuditError> {
        let mut buffer = [0; SIZE];
        let length = self.file.0.read_at(&mut buffer, 0).map_err(AuditError::reading(&self.path))?;
        Found::read(buffer.get(..length).unwrap_or_default(), &self.chain, key)
            .ok_or_else(|| AuditError::LaterFormat(self.path.clone()))
    }

    pub(super) fn sync(&self) -> Result<(), AuditError> {
        self.file.0.sync_data().map_err(AuditError::writing(&self.path))
    }

    pub(crate) fn write(&self, stored: &StoredHead, key: &SecretKey) -> Result<(), AuditError> {
        let mut text = stored.sealed(key).into_bytes();
        text.resize(text.len().max(SIZE - 1), b' ');
        text.push(b'\n');
        self.file.0.write_all_at(&text, 0).map_err(AuditError::writing(&self.path))
    }
}
