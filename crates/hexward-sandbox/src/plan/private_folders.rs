//! Makes ready the folders in which a project's private caches and layers are kept.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_env::files::make_private_folder;

use crate::SandboxError;

/// Whether overlayfs is known to take a layer on the disk of this folder. In a container it often does not.
pub(super) fn can_hold_layers(folder: &Path) -> bool {
    let known =
        [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC, libc::F2FS_SUPER_MAGIC];
    let disk = folder.ancestors().find_map(|existing| rustix::fs::statfs(existing).ok());
    disk.is_some_and(|disk| known.contains(&disk.f_type))
}

pub(super) fn prepare(policy: &FsPolicy) -> Result<(), SandboxError> {
    for (path, grant) in policy.grants() {
        let (Exposure::Private(Some(kept)) | Exposure::Layered(kept)) = &grant.exposure else { continue };
        let Ok(entries) = fs::read_dir(kept) else {
            let doing = format!("make the sandbox's folder {}", kept.display());
            make_private_folder(kept).map_err(SandboxError::at(&doing))?;
            continue;
        };
        let is_file = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_file());
        for entry in entries.take_while(|_| grant.origin == Origin::Toolchain).flatten().filter(is_file) {
            let (shown, Ok(own)) = (path.join(entry.file_name()), entry.metadata()) else { continue };
            let is_left_over = match grant.exposure {
                Exposure::Layered(_) => is_outdated(&own, &shown),
                // Settings were mounted on it, which the user has since removed.
                _ => own.len() == 0 && own.mode() & 0o777 == 0o400 && !policy.has_grant_within(&shown),
            };
            if is_left_over {
                // If it stays, the tool says what is wrong with it.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
    Ok(())
}

/// A cache's index lies at its top, and is copied to the layer as soon as a tool opens it. That copy would keep
/// whatever the user downloads later out of sight.
fn is_outdated(copy: &fs::Metadata, hosts: &Path) -> bool {
    let changed = |found: &fs::Metadata| (found.mtime(), found.mtime_nsec());
    hosts.symlink_metadata().is_ok_and(|hosts| hosts.is_file() && changed(&hosts) > changed(copy))
}
