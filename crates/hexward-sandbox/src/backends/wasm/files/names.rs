//! Making, moving and removing names.

use std::path::Path;

use hexward_core::path::Access;
use hexward_protocol::wasm::{Name, Reply, Time};
use hexward_undo::Intent;
use rustix::fs::{AtFlags, FileType, Mode};
use rustix::io::Errno;

use super::resolve::{Node, Resolved};
use super::{Files, Outcome, Stop, refuse};

impl Files {
    pub(super) fn make_folder(&self, name: &Name) -> Outcome<()> {
        let resolved = self.vacant(name, Access::MakeFolder)?;
        let place = self.require(&resolved, Access::MakeFolder)?;
        self.change(Intent::Create(&resolved.path), || {
            rustix::fs::mkdirat(&place.folder, place.name(), Mode::from_raw_mode(0o777))
        })
    }

    pub(super) fn symlink(&self, target: &Path, name: &Name) -> Outcome<()> {
        let resolved = self.vacant(name, Access::Write)?;
        let place = self.require_new(&resolved, FileType::Symlink)?;
        self.change(Intent::Create(&resolved.path), || {
            rustix::fs::symlinkat(target, &place.folder, place.name())
        })
    }

    pub(super) fn link(&mut self, old: &Name, new: &Name, follow: bool) -> Outcome<()> {
        let ((from, kind), to) =
            (self.existing(old, follow, Access::Write)?, self.vacant(new, Access::Write)?);
        self.changeable(&to, Access::Write)?;
        self.require_one_backing(&from, &to)?;
        // A second name would be a way around the first one's wall.
        let (source, place) = (self.require(&from, Access::Write)?, self.require_new(&to, kind)?);
        self.require_readable(&from.path)?;
        self.change(Intent::Link(&from.path, &to.path), || {
            rustix::fs::linkat(&source.folder, source.name(), &place.folder, place.name(), AtFlags::empty())
        })?;
        source.found.iter().for_each(|found| self.hard_links.note_link(found));
        Ok(())
    }

    pub(super) fn remove(&self, name: &Name, is_folder: bool) -> Outcome<()> {
        let (resolved, kind) = self.existing(name, false, Access::Remove)?;
        // Programs try both calls in turn. The wrong one would fail anywhere, and is no refusal.
        match (kind.is_dir(), is_folder) {
            (true, false) => return Err(Errno::ISDIR.into()),
            (false, true) => return Err(Errno::NOTDIR.into()),
            _ if name.names_no_entry() => return Err(Errno::INVAL.into()),
            _ => {}
        }
        let place = self.changeable(&resolved, Access::Remove)?;
        if self.is_walled(&resolved.path)
            && let Some(obstacle) = self.write_policy.obstacle_to_removing(&resolved.path, kind, false)
        {
            return Err(refuse(&resolved.path, Access::Remove, obstacle));
        }
        self.require_no_grant(&resolved)?;
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        self.change(Intent::Remove(&resolved.path), || {
            rustix::fs::unlinkat(&place.folder, place.name(), flags)
        })
    }

    pub(super) fn rename(&self, old: &Name, new: &Name) -> Outcome<Reply> {
        let ((from, kind), to) =
            (self.existing(old, false, Access::Remove)?, self.find(new, false, Access::Write)?);
        if old.names_no_entry() || new.names_no_entry() {
            return Err(Errno::BUSY.into());
        } else if new.wants_folder() && !kind.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        let (source, place) = (self.changeable(&from, Access::Remove)?, self.changeable(&to, Access::Write)?);
        self.require_one_backing(&from, &to)?;
        if self.is_walled(&to.path)
            && let Some(refusal) = self.write_policy.obstacle_to_move(source, kind, place)?
        {
            return Err(Stop::Refuse(Errno::ACCESS, Box::new(refusal)));
        }
        self.require_no_grant(&from)?;
        self.require_no_grant(&to)?;
        self.change(Intent::Move(&from.path, &to.path), || {
            rustix::fs::renameat(&source.folder, source.name(), &place.folder, place.name())
        })?;
        Ok(Reply::Moved { from: from.path.into(), to: to.path.into() })
    }

    pub(super) fn set_times(&mut self, name: &Name, follow: bool, times: [Time; 2]) -> Outcome<()> {
        let (resolved, kind) = self.existing(name, follow, Access::Write)?;
        let place =
            self.require(&resolved, if kind.is_dir() { Access::MakeFolder } else { Access::Write })?;
        self.part_from_other_names(&resolved, place, &place.found.ok_or(Errno::NOENT)?)?;
        Ok(rustix::fs::utimensat(
            &place.folder,
            place.name(),
            &Time::stamps(times),
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    fn vacant(&self, name: &Name, access: Access) -> Outcome<Resolved> {
        match self.find(name, false, access)? {
            resolved if resolved.kind().is_some() => Err(Errno::EXIST.into()),
            _ if name.wants_folder() && access != Access::MakeFolder => Err(Errno::NOENT.into()),
            resolved => Ok(resolved),
        }
    }

    fn existing(&self, name: &Name, follow: bool, access: Access) -> Outcome<(Resolved, FileType)> {
        let resolved = self.find(name, follow, access)?;
        match (resolved.kind(), &resolved.node) {
            (Some(kind), _) => Ok((resolved, kind)),
            (None, Node::Absent) => Err(self.outside(resolved.path, access)),
            (None, _) => Err(Errno::NOENT.into()),
        }
    }

    /// Each grant is a file system of its own, as on the other back ends. Programs copy when told so.
    fn require_one_backing(&self, from: &Resolved, to: &Resolved) -> Outcome<()> {
        if self.backing(&from.path) == self.backing(&to.path) { Ok(()) } else { Err(Errno::XDEV.into()) }
    }

    /// What is granted stays where it is, like a mount point.
    fn require_no_grant(&self, resolved: &Resolved) -> Outcome<()> {
        if self.policy().has_grant_within(&resolved.path) { Err(Errno::BUSY.into()) } else { Ok(()) }
    }
}
