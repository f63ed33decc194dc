//! Folders of installed packages: they are searched late, and a path in them is judged at a glance.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, FsPolicy};
use hexward_core::secret_files::holds_only_packages;

use super::busy::receive_during;
use super::{Broker, Outcome, Stop};
use crate::enforce::write_policy::may_be_gits;
use crate::plan::survey::Survey;
use crate::tree::DRAFT;

impl Broker {
    /// Stops a change to the host's files until the walls know all that they guard.
    pub(super) fn require_search(&self, path: &Path) -> Outcome<()> {
        let is_early = self.unsearched.is_some() && self.write_policy.is_allowed(path);
        if is_early { Err(Stop::Unsearched) } else { Ok(()) }
    }

    pub(super) fn search_packages(&mut self) {
        let known = &mut self.write_policy;
        let (repository, unsearched) = (std::mem::take(&mut known.repository), self.unsearched.take());
        let mut survey = Survey { repository, unsearched, ..Survey::default() };
        self.waiting.extend(receive_during(&self.listener, || survey.search_packages(&mut known.policy)));
        known.repository = survey.repository;
        known.anchors.extend(survey.anchors);
        self.packages = Packages::default();
    }

    pub(super) fn is_among_packages(&self, path: &Path) -> bool {
        self.packages.contain(&self.write_policy.policy, path)
    }
}

/// The last folder of packages that was judged, and whether the walls spare it.
#[derive(Default)]
pub(super) struct Packages(RefCell<Option<(PathBuf, bool)>>);

impl Packages {
    /// True only if nothing refuses a change at this path, which is absolute and has no link in it.
    fn contain(&self, policy: &FsPolicy, path: &Path) -> bool {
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
