//! The work folders that overlays need, one set for each running command.

use std::fs::File;
use std::path::{Path, PathBuf};

use hexward_core::sandbox::{Exposure, FsPolicy};
use hexward_env::files::{make_private_folder, remove_tree};

const MOST_AT_ONCE: usize = 256;

/// Held by a lock, so that what a killed command leaves is simply cleared by the next.
pub(crate) struct OverlayWork {
    path: PathBuf,
    lock: File,
}

impl OverlayWork {
    /// `None` if the plan has no overlay. Also if none is free: the command then gets only its private layers.
    pub(crate) fn for_overlays(policy: &FsPolicy) -> Option<Self> {
        let layer = |(_, grant): (_, &'_ hexward_core::sandbox::Grant)| match &grant.exposure {
            Exposure::Layered(layer) => Some(layer.clone()),
            _ => None,
        };
        let layers: Vec<PathBuf> = policy.grants().filter_map(layer).collect();
        let all = layers.first()?.with_file_name("work");
        let overlay_work = (0..MOST_AT_ONCE).find_map(|number| {
            let path = all.join(number.to_string());
            make_private_folder(&path).ok()?;
            let lock = File::open(&path).ok().filter(|lock| lock.try_lock().is_ok())?;
            Some(Self { path, lock })
        })?;
        for layer in &layers {
            let folder = overlay_work.path.join(layer.file_name()?);
            // A volatile overlay leaves this mark, and will not mount over it.
            remove_tree(&folder.join("work")).and_then(|()| make_private_folder(&folder)).ok()?;
        }
        Some(overlay_work)
    }

    /// The work folder of the overlay that has this layer.
    pub(crate) fn folder_for(&self, layer: &Path) -> PathBuf {
        self.path.join(layer.file_name().unwrap_or_default())
    }
}

impl Drop for OverlayWork {
    fn drop(&mut self) {
        // The kernel makes its own folder without any permission, which would stop a user's `rm -r`.
        for entry in std::fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let _ = remove_tree(&entry.path().join("work"));
        }
        let _ = self.lock.unlock();
    }
}
