//! Where an upload waits until it is whole and has been decided, out of every command's reach.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use super::Service;
use crate::Error;
use crate::model::Tenant;
use crate::problem::Problem;
use crate::store::private_folder;

/// How long an upload waits for its next part.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

/// A file that one request at a time holds.
pub(crate) struct Staged {
    pub(crate) file: File,
    path: PathBuf,
    /// Whether a later request may go on with it.
    pub(crate) is_kept: bool,
}

impl Service {
    /// Opens the upload of this name, or begins it.
    pub(crate) fn stage(&self, tenant: &Tenant, name: &str, is_kept: bool) -> Result<Staged, Problem> {
        let folder = self.staging_folder(tenant);
        private_folder(&folder)?;
        let path = folder.join(name);
        let opened = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        let file = opened.map_err(Error::file(&path))?;
        // The request that had it before may have removed it.
        if file.try_lock().is_err() || file.metadata().map_err(Error::file(&path))?.nlink() == 0 {
            return Err(Problem::conflict(
                "another request is sending this upload; send its parts one at a time",
            ));
        }
        Ok(Staged { file, path, is_kept })
    }

    pub(super) fn remove_abandoned_uploads(&self, tenant: &Tenant) {
        for entry in fs::read_dir(self.staging_folder(tenant)).into_iter().flatten().flatten() {
            let idle = entry.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
            if idle > Some(IDLE_TIMEOUT) {
                drop(self.stage(tenant, &entry.file_name().to_string_lossy(), false));
            }
        }
    }

    fn staging_folder(&self, tenant: &Tenant) -> PathBuf {
        self.registry.state_home(tenant).join("uploads")
    }
}

impl Staged {
    pub(crate) fn size(&self) -> Result<u64, Problem> {
        Ok(self.file.metadata().map_err(self.failed())?.len())
    }

    pub(crate) fn failed(&self) -> impl Fn(io::Error) -> Problem + '_ {
        |error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Problem::new(
                axum::http::StatusCode::INSUFFICIENT_STORAGE,
                "disk_full",
                "there is no room for the upload; remove files, or ask the operator for more",
            ),
            _ => Error::file(&self.path)(error).into(),
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_kept || self.file.metadata().is_ok_and(|found| found.len() == 0) {
            // What stays is removed as abandoned.
            let _ = fs::remove_file(&self.path);
        }
    }
}
