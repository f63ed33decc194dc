//! Hard links from a package cache into a dependency folder, by which uv and pnpm install.
//!
//! The kernel links nothing across mounts, and the host's cache must not come within a command's reach. So the new
//! name is linked to a private copy, which is made once and which no sandbox shows. Like any file with a name out of
//! reach, it is parted from its link before a command changes it.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, Grant, Origin};
use hexward_core::secret_files::is_in_dependency;
use hexward_env::Sha256;
use hexward_env::files::make_private_folder;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat, Timespec, Timestamps};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::{Broker, Outcome, Site};
use crate::enforce::write_policy::hard_links::part;
use crate::package_caches::LINKED_COPIES;
use crate::tree::{Place, mode_of, open_plain, open_regular};

/// The broker copies outside the command's limits, and answers nobody meanwhile.
const LARGEST: u64 = 256 << 20;

impl Broker {
    /// Fails as the kernel would between two mounts, unless this is such a link. Programs then copy.
    pub(super) fn link_from_cache(&mut self, from: &Place, to: &Site) -> Outcome {
        let (path, policy) = (to.place.path.as_path(), &self.write_policy.policy);
        let is_dependency = policy
            .grant_over(path)
            .is_some_and(|(top, _)| path.strip_prefix(top).is_ok_and(is_in_dependency));
        let is_wanted = to.is_walled && is_dependency && !self.held.covers(path) && !self.cannot_link_copies;
        let copy = is_wanted.then(|| self.place_of_copy(from)).flatten().ok_or(Errno::XDEV)?;
        self.require_new(to, FileType::RegularFile).map_err(|_| Errno::XDEV)?;
        self.save(Intent::Create(path))?;
        let found = provide(from, &copy).map_err(|_| Errno::XDEV)?;
        let hosts = open_plain(CWD, path.parent().ok_or(Errno::INVAL)?, OFlags::PATH, ResolveFlags::empty())?;
        let linked = rustix::fs::linkat(CWD, &copy, hosts, to.place.name(), AtFlags::empty());
        self.cannot_link_copies = linked == Err(Errno::XDEV);
        self.hard_links.note_out_of_reach(&found);
        Ok(linked.map(|()| 0)?)
    }

    /// Gives a file a copy of its own. Among packages that is no news: pnpm changes their modes in every install.
    pub(super) fn part_link(&self, place: &Place, found: &Stat) -> Outcome<()> {
        part(place, found)?;
        if !self.is_among_packages(&place.path) {
            self.reporter.note_parted_link(&place.path);
        }
        Ok(())
    }

    /// `None` unless it is a file of a package cache that the command can read.
    fn place_of_copy(&self, file: &Place) -> Option<PathBuf> {
        let is_own = |found: &Stat| found.st_uid == rustix::process::geteuid().as_raw();
        let found = file.found.filter(is_own).filter(|_| mode_of(file).contains(Mode::RUSR))?;
        let Grant {
            exposure: Exposure::Layered(kept) | Exposure::Private(Some(kept)),
            origin: Origin::Toolchain,
            ..
        } = self.write_policy.policy.judge(&file.path, Access::Read).ok()?
        else {
            return None;
        };
        let mut name = Sha256::starting_with(file.path.as_os_str().as_bytes());
        name.update(found.st_ino.to_le_bytes());
        Some(kept.with_file_name(LINKED_COPIES).join(hex::encode(name.finish())))
    }
}

/// Makes the copy, unless it is there and neither it nor the original has been changed since.
fn provide(original: &Place, copy: &Path) -> io::Result<Stat> {
    let state = |found: Stat| (found.st_size, found.st_mtime, found.st_mtime_nsec, found.st_mode & !0o7000);
    if let Ok(found) = rustix::fs::lstat(copy)
        && original.found.map(state) == Some(state(found))
    {
        return Ok(found);
    }
    let source = open_regular(original)?;
    let (found, folder) = (rustix::fs::fstat(&source)?, copy.parent().ok_or(Errno::INVAL)?);
    let size = found.st_size.unsigned_abs();
    if size > LARGEST {
        return Err(Errno::FBIG.into());
    }
    let draft = || NamedTempFile::new_in(folder);
    let mut file = draft().or_else(|_| make_private_folder(folder).and_then(|()| draft()))?;
    io::copy(&mut source.take(size), file.as_file_mut())?;
    let time = Timespec { tv_sec: found.st_mtime, tv_nsec: found.st_mtime_nsec as _ };
    rustix::fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
    rustix::fs::fchmod(&file, mode_of(original))?;
    Ok(rustix::fs::fstat(file.persist(copy)?)?)
}
