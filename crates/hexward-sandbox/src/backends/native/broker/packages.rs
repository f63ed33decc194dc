//! Knowing at a glance that a path lies among installed packages, where an install makes most of its calls.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, FsPolicy};
use hexward_core::secret_files::holds_only_packages;

use crate::enforce::write_policy::may_be_gits;
use crate::tree::DRAFT;

/// The last folder of packages that was judged, and whether the walls spare it.
#[derive(Default)]
pub(super) struct Packages(RefCell<Option<(PathBuf, bool)>>);

impl Packages {
    /// True only if nothing refuses a change at this path, which is absolute and has no link in it.
    pub(super) fn contain(&self, policy: &FsPolicy, path: &Path) -> bool {
        let bytes = path.as_os_str().as_bytes();
        let (mut length, mut folder) = (0, None);
        for name in bytes.split(|byte| *byte == b'/') {
            if may_be_gits(name) || name.starts_with(DRAFT.as_bytes()) {
                return false;
            }
            length += name.len();
            if folder.is_none() && length < bytes.len() && str::from_utf8(name).is_ok_and(holds_only_packages)
            {
                folder = bytes.get(..length).map(OsStr::from_bytes);
            }
            length += 1;
        }
        folder.is_some_and(|folder| self.is_spared(policy, folder.as_ref()))
    }

    fn is_spared(&self, policy: &FsPolicy, folder: &Path) -> bool {
        let mut last = self.0.borrow_mut();
        last.take_if(|(known, _)| known.as_os_str() != folder.as_os_str());
        let judge = || {
            let grant = policy.judge(&folder.join("any"), Access::Write);
            (
                folder.into(),
                grant.is_ok_and(|grant| grant.exposure == Exposure::Write) && policy.spares(folder),
            )
        };
        last.get_or_insert_with(judge).1
    }
}
