//! Renames and links into, out of and around layers. The kernel cannot make those, so files are copied.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::GitPointer;
use hexward_core::path::Access;
use hexward_undo::Intent;
use hexward_undo::held::PLACEHOLDER;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use super::super::{Broker, Outcome, Site, refuse};
use crate::tree::{self, Place};

const DEEPEST: usize = 100;

impl Broker {
    /// A rename of which some part is held. Each thing in a folder moves by itself, and really where it may.
    pub(in super::super) fn move_held(&mut self, thread: Pid, from: &Place, to: &Place) -> Outcome {
        let kind = from.kind().ok_or(Errno::NOENT)?;
        match to.kind() {
            _ if from.path == to.path => return Ok(0),
            _ if to.path.starts_with(&from.path) => return Err(Errno::INVAL.into()),
            Some(FileType::Directory) if !kind.is_dir() => {
                return Err(self.folder_in_the_way(&to.path, Errno::ISDIR));
            }
            Some(FileType::Directory) if !self.looks_empty(&to.path) => return Err(Errno::NOTEMPTY.into()),
            Some(other) if kind.is_dir() && !other.is_dir() => return Err(Errno::NOTDIR.into()),
            _ => {}
        }
        self.require_movable(thread, &from.path, &to.path, kind, 0)?;
        self.require_namespace()?;
        self.move_each(thread, &from.path, &to.path)
    }

    /// So that no move stops halfway.
    fn require_movable(
        &self,
        thread: Pid,
        old: &Path,
        new: &Path,
        kind: FileType,
        depth: usize,
    ) -> Outcome<()> {
        let write_policy = &self.write_policy;
        let leaving = write_policy.obstacle_to_removing(old, kind, true);
        let leaving = leaving.filter(|obstacle| !self.may_hold_removal(thread, old, obstacle));
        let arriving = write_policy
            .obstacle(new, Access::Write)
            .or_else(|| (kind == FileType::Symlink).then(|| write_policy.obstacle_to_symlink(new))?)
            .filter(|_| !self.may_hold(thread, new));
        let leaving = leaving.map(|obstacle| (old, Access::Remove, obstacle));
        match leaving.or(arriving.map(|obstacle| (new, Access::Write, obstacle))) {
            // A repository cannot move in pieces. Told this, `mv` copies it.
            Some((path, _, obstacle))
                if depth > 0
                    && obstacle.builtin == Some(GitPointer)
                    && !write_policy.repository.owns(path) =>
            {
                Err(Errno::XDEV.into())
            }
            Some((path, access, obstacle)) => Err(refuse(path, access, obstacle)),
            None if depth > DEEPEST => Err(Errno::XDEV.into()),
            None if !kind.is_dir() => Ok(()),
            None => self.inside(old)?.iter().try_for_each(|(name, kind)| {
                self.require_movable(thread, &old.join(name), &new.join(name), *kind, depth + 1)
            }),
        }
    }

    fn move_each(&mut self, thread: Pid, old: &Path, new: &Path) -> Outcome {
        let (from, to) = (self.walled_site(old)?, self.walled_site(new)?);
        let kind = from.place.kind().ok_or(Errno::NOENT)?;
        if !self.held.is_involved(old)
            && !self.held.is_involved(new)
            && self.require_move(&from.place, kind, &to).is_ok()
        {
            let (from, to) = (&from.place, &to.place);
            return self.save_and(Intent::Move(old, new), || {
                rustix::fs::renameat(&from.folder, from.name(), &to.folder, to.name())
            });
        }
        match kind {
            FileType::Directory => {
                match to.place.found {
                    Some(_) => drop(self.make_folder_again(new)),
                    None => drop(self.make_folder_at(thread, to, tree::mode_of(&from.place) | Mode::RWXU)?),
                }
                for (name, _) in self.inside(old)? {
                    self.move_each(thread, &old.join(&name), &new.join(&name))?;
                }
            }
            FileType::RegularFile => {
                self.write_file(
                    thread,
                    to,
                    &mut tree::open_regular(&from.place)?,
                    tree::mode_of(&from.place),
                )?;
            }
            FileType::Symlink => self.copy_link(thread, &from.place, to)?,
            _ => return Err(Errno::XDEV.into()),
        }
        self.show_changed_files()?;
        let flags = if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let source = self.walled_site(old)?;
        self.remove_at(thread, &source, source.place.name(), flags)?;
        self.show_changed_files().map(|()| 0)
    }

    /// Puts a file at the site, or in its layer.
    pub(in super::super) fn write_file(
        &mut self,
        thread: Pid,
        site: Site,
        content: &mut impl Read,
        mode: Mode,
    ) -> Outcome {
        let Site { place, .. } = self.writable_site(thread, site, FileType::RegularFile)?;
        self.save(Intent::Write(&place.path))?;
        Ok(tree::replace(&place, content, mode).map(|()| 0)?)
    }

    fn copy_link(&mut self, thread: Pid, from: &Place, to: Site) -> Outcome<()> {
        let target = rustix::fs::readlinkat(&from.folder, from.name(), Vec::new())?;
        // Another command's, which came after this one had started.
        if target.as_bytes() == Path::new(PLACEHOLDER).as_os_str().as_bytes() {
            return Ok(());
        }
        let Site { place, .. } = self.writable_site(thread, to, FileType::Symlink)?;
        self.save(Intent::Write(&place.path))?;
        if place.found.is_some() {
            rustix::fs::unlinkat(&place.folder, place.name(), AtFlags::empty())?;
        }
        Ok(rustix::fs::symlinkat(&target, &place.folder, place.name())?)
    }

    /// What the command sees in a folder.
    fn inside(&self, folder: &Path) -> Outcome<Vec<(PathBuf, FileType)>> {
        let listed = tree::entries(self.write_policy.tree.open(folder, OFlags::DIRECTORY)?)?;
        let present = listed.into_iter().filter(|(name, _)| !self.looks_absent(&folder.join(name)));
        Ok(present
            .map(|(name, kind)| {
                (PathBuf::from(&name), self.kind_in_layer(&folder.join(name)).unwrap_or(kind))
            })
            .collect())
    }

    /// A listing gives the kind of what is mounted on, which may be a placeholder.
    pub(super) fn kind_in_layer(&self, path: &Path) -> Option<FileType> {
        self.held.layers.get(path).and_then(|_| self.held.place(path).ok()?.kind())
    }

    pub(in super::super) fn walled_site(&self, path: &Path) -> Outcome<Site> {
        Ok(Site { place: self.write_policy.tree.at(path.into())?, is_walled: true, may_meet_wall: true })
    }
}
