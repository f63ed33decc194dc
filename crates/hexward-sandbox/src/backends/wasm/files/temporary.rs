//! The `/tmp` of a module that is its session's only command.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use hexward_env::Places;
use hexward_env::files::{make_private_folder, remove_tree};

/// A folder that goes when this is dropped, or with the next one if its process was killed.
pub(super) struct Temporary {
    path: PathBuf,
    /// Locked while the folder is in use.
    _claim: File,
}

impl Temporary {
    pub(super) fn new(places: &Places) -> io::Result<Self> {
        let above = places.cache_dir().join("wasm-tmp");
        make_private_folder(&above)?;
        // So that no folder is swept between being made and being claimed.
        let turn = File::open(&above)?;
        turn.lock()?;
        for entry in fs::read_dir(&above)?.flatten() {
            if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = remove_tree(&entry.path());
            }
        }
        let path = tempfile::tempdir_in(above.canonicalize()?)?.keep();
        let claim = File::open(&path)?;
        claim.lock()?;
        Ok(Self { path, _claim: claim })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}
