//! Opening files and folders.

use std::os::fd::OwnedFd;
use std::path::Path;

use hexward_core::path::Access;
use hexward_core::sandbox::{Obstacle, Origin};
use hexward_core::secret_files;
use hexward_protocol::wasm::{Name, Reply, file_holding};
use hexward_undo::Intent;
use rustix::fs::{FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::resolve::{Node, Resolved};
use super::{Files, Outcome};
use crate::enforce::write_policy::hard_links::part;
use crate::tree::Place;

const WRITES: OFlags = OFlags::WRONLY.union(OFlags::RDWR);
/// The flags that reach the kernel as the module gave them.
const PASSED: OFlags = WRITES.union(OFlags::APPEND).union(OFlags::SYNC).union(OFlags::EXCL);

impl Files {
    pub(super) fn open(&mut self, name: &Name, flags: OFlags) -> Outcome<(Reply, Option<OwnedFd>)> {
        let (creates, changes) = (flags.contains(OFlags::CREATE), flags.intersects(WRITES | OFlags::TRUNC));
        let must_be_new = creates && flags.contains(OFlags::EXCL);
        let access = if creates || changes { Access::Write } else { Access::Read };
        let follow = name.wants_folder() || !(must_be_new || flags.contains(OFlags::NOFOLLOW));
        let resolved = self.find(name, follow, access)?;
        let wants_folder = name.wants_folder() || flags.contains(OFlags::DIRECTORY);
        match resolved.kind() {
            None if !creates && matches!(resolved.node, Node::Absent) => {
                return Err(self.outside(resolved.path, Access::Read));
            }
            None if !creates => return Err(Errno::NOENT.into()),
            Some(_) if must_be_new => return Err(Errno::EXIST.into()),
            Some(FileType::Directory) if creates || changes => return Err(Errno::ISDIR.into()),
            Some(FileType::Directory) => return Ok((self.open_folder(resolved)?, None)),
            Some(FileType::Symlink) => return Err(Errno::LOOP.into()),
            None if wants_folder => return Err(Errno::ISDIR.into()),
            Some(_) if wants_folder => return Err(Errno::NOTDIR.into()),
            _ => {}
        }
        let file = match &resolved.node {
            Node::Stream(number) => return Ok((Reply::Stream(*number), None)),
            Node::Device => {
                rustix::fs::open(&resolved.path, (flags & WRITES) | OFlags::CLOEXEC, Mode::empty())?
            }
            _ if changes || resolved.kind().is_none() => self.open_to_change(&resolved, flags)?,
            Node::Text(content) => file_holding(content)?.into(),
            Node::Host(place)
                if place.kind() == Some(FileType::RegularFile) && self.hider_of(&resolved.path).is_some() =>
            {
                file_holding(secret_files::stand_in(&resolved.path))?.into()
            }
            Node::Host(place) => {
                self.require_readable(&resolved.path)?;
                open_at(place, flags - OFlags::CREATE)?.0
            }
            _ => return Err(Errno::NOENT.into()),
        };
        Ok((Reply::File(resolved.path.into()), Some(file)))
    }

    /// What makes a file read as empty. The system's secrets are closed instead, as they are to any other user.
    pub(super) fn hider_of(&self, path: &Path) -> Option<Obstacle> {
        let (_, grant) = self.policy().grant_over(path)?;
        (grant.exposure.is_hosts() && grant.origin != Origin::System)
            .then(|| self.policy().barrier(path, Access::Read))?
    }

    fn open_folder(&self, resolved: Resolved) -> Outcome<Reply> {
        if !self.policy().has_grant_within(&resolved.path) && self.is_hidden(&resolved.path) {
            self.require_readable(&resolved.path)?;
        }
        Ok(Reply::Folder(resolved.path.into()))
    }

    fn open_to_change(&mut self, resolved: &Resolved, flags: OFlags) -> Outcome<OwnedFd> {
        let place = self.require_new(resolved, FileType::RegularFile)?;
        if !flags.contains(OFlags::WRONLY) {
            self.require_readable(&resolved.path)?;
        }
        // Nothing is emptied before it is known what was opened.
        // Emptying takes the right to write, whatever the module then does with the file.
        let flags = if flags.contains(OFlags::TRUNC) && !flags.intersects(WRITES) {
            flags | OFlags::RDWR
        } else {
            flags
        };
        self.change(Intent::Write(&resolved.path), || Ok(()))?;
        let (mut file, opened) = open_at(place, flags)?;
        let is_regular = FileType::from_raw_mode(opened.st_mode).is_file();
        if self.part_from_other_names(resolved, place, &opened)? {
            let (again, opened) = open_at(place, flags)?;
            file = (opened.st_nlink == 1).then_some(again).ok_or(Errno::BUSY)?;
        }
        if is_regular && flags.contains(OFlags::TRUNC) && (opened.st_size > 0 || place.found.is_some()) {
            rustix::fs::ftruncate(&file, 0)?;
        }
        Ok(file)
    }

    /// Another name of the file may be a protected one, or lie outside. True if it had such a name.
    pub(super) fn part_from_other_names(
        &mut self,
        resolved: &Resolved,
        place: &Place,
        found: &Stat,
    ) -> Outcome<bool> {
        let is_shared =
            self.is_walled(&resolved.path) && !self.hard_links.are_writable(&self.write_policy, found);
        if is_shared {
            part(place, found)?;
            self.parted = Some(resolved.path.clone());
        }
        Ok(is_shared)
    }
}

/// Opens a regular file or a named pipe, and never waits.
fn open_at(place: &Place, flags: OFlags) -> Outcome<(OwnedFd, Stat)> {
    let is_plain = |kind| matches!(kind, FileType::RegularFile | FileType::Fifo);
    if !place.kind().is_none_or(is_plain) {
        return Err(Errno::ACCESS.into());
    }
    let careful = OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let how = (flags & (PASSED | OFlags::CREATE)) | careful;
    let file = match rustix::fs::openat(&place.folder, place.name(), how, Mode::from_raw_mode(0o666)) {
        // A pipe that nobody reads yet. The runner tries again.
        Err(Errno::NXIO) if place.kind() == Some(FileType::Fifo) && !flags.contains(OFlags::NONBLOCK) => {
            Err(Errno::AGAIN)
        }
        opened => opened,
    }?;
    let opened = rustix::fs::fstat(&file)?;
    if is_plain(FileType::from_raw_mode(opened.st_mode)) {
        Ok((file, opened))
    } else {
        Err(Errno::ACCESS.into())
    }
}
