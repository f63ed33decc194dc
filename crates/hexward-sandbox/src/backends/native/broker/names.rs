//! Making, moving and removing names.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hexward_core::path::Access;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, CWD, FileType, Mode, RenameFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use super::request::Named;
use super::resolve::{Astray, Unlinked, kind_of, own_entry};
use super::{Broker, Outcome, Site, Stop, refuse};
use crate::tree::{Place, mode_of, open_regular};

impl Broker {
    pub(super) fn make_folder(&mut self, thread: Pid, named: &Named, mode: Mode) -> Outcome {
        let site = self.site(thread, last_is_name(named)?, false, Access::MakeFolder)?;
        match site.place.kind() {
            Some(FileType::Directory) if site.is_walled => self.make_folder_again(&site.place.path),
            Some(_) => Err(Errno::EXIST.into()),
            None => self.make_folder_at(thread, site, mode),
        }
    }

    pub(super) fn make_folder_at(&mut self, thread: Pid, mut site: Site, mut mode: Mode) -> Outcome {
        if self.must_hold(thread, &site, self.require(&site, Access::MakeFolder))? {
            if self.hold_as_top(&site.place.path)? {
                return Ok(0);
            }
            (site, mode) = (self.hold(&site.place.path)?, mode | Mode::RWXU);
        }
        let Place { folder, path, .. } = &site.place;
        let masked = mode - self.umasks.of(thread);
        // The umask may leave it open to all: that is the user's own choice.
        let obstacle = self.write_policy.obstacle_to_mode(path, FileType::Directory, Mode::all(), masked);
        if let Some(obstacle) = obstacle.filter(|_| site.is_walled) {
            return Err(refuse(path, Access::MakeFolder, obstacle));
        }
        self.save(Intent::Create(path))?;
        done(self.with_umask_of(thread, || rustix::fs::mkdirat(folder, site.place.name(), mode)))
    }

    pub(super) fn make_node(&mut self, thread: Pid, named: &Named, bits: u32) -> Outcome {
        let site = self.vacant_site(thread, named)?;
        let kind = match FileType::from_raw_mode(bits) {
            kind @ (FileType::Fifo | FileType::Socket | FileType::RegularFile) => kind,
            _ if bits & libc::S_IFMT == 0 => FileType::RegularFile,
            _ => return Err(Errno::PERM.into()),
        };
        // Only files, folders and links can be held.
        let site = match kind {
            FileType::RegularFile => self.writable_site(thread, site, kind)?,
            _ if self.held.covers(&site.place.path) => return Err(Errno::PERM.into()),
            _ => self.require_new(&site, kind).map(|()| site)?,
        };
        let (place, mode) = (&site.place, Mode::from_raw_mode(bits));
        self.save(Intent::Create(&place.path))?;
        done(self.with_umask_of(thread, || rustix::fs::mknodat(&place.folder, place.name(), kind, mode, 0)))
    }

    pub(super) fn symlink(&mut self, thread: Pid, target: &Path, link: &Named) -> Outcome {
        let site = self.vacant_site(thread, link)?;
        // Git tests each new repository for symbolic links with one to "testing".
        let kind = if target == Path::new("testing") && link_is_probe(&site.place) {
            FileType::Fifo
        } else {
            FileType::Symlink
        };
        let site = self.writable_site(thread, site, kind)?;
        self.save(Intent::Create(&site.place.path))?;
        done(rustix::fs::symlinkat(target, &site.place.folder, site.place.name()))
    }

    /// The kernel makes the socket, since only it can give the caller's socket the address that was asked for.
    /// A caller that swaps the name meanwhile gains a socket, from which no program reads settings.
    pub(super) fn bind(&mut self, thread: Pid, named: &Named) -> Outcome {
        let site = self.site(thread, named, false, Access::Write)?;
        self.require(&site, Access::Write)?;
        self.save(Intent::Create(&site.place.path))?;
        Err(Stop::Pass)
    }

    pub(super) fn link(&mut self, thread: Pid, old: &Named, new: &Named, follow: bool) -> Outcome {
        let from = match self.write_policy.tree.find(thread, old, follow) {
            Err(Astray::Unlinked(unlinked)) => return self.link_unlinked(thread, &unlinked, new),
            found => found.map_err(|astray| self.stop_at(astray))?,
        };
        let found = from.found.ok_or(Errno::NOENT)?;
        let to = self.vacant_site(thread, new)?;
        // A second name would be a way around the first one's wall. Programs copy when they are told this.
        let is_same_mount = self.top_of(&from.path) == self.top_of(&to.place.path);
        let is_guarded = || {
            self.held.covers(&from.path)
                || (!self.is_among_packages(&from.path)
                    && self.write_policy.obstacle(&from.path, Access::Write).is_some())
        };
        if is_same_mount && self.must_hold(thread, &to, self.require_new(&to, kind_of(&found)))? {
            let mut file = open_regular(&from).map_err(|_| Errno::XDEV)?;
            return self.write_file(thread, to, &mut file, mode_of(&from));
        } else if !is_same_mount {
            return self.link_from_cache(&from, &to);
        } else if to.is_walled && is_guarded() {
            return Err(Errno::XDEV.into());
        }
        self.save(Intent::Link(&from.path, &to.place.path))?;
        rustix::fs::linkat(&from.folder, from.name(), &to.place.folder, to.place.name(), AtFlags::empty())?;
        self.hard_links.note_link(&found);
        Ok(0)
    }

    /// Mostly this gives a file from `O_TMPFILE` its first name.
    fn link_unlinked(&mut self, thread: Pid, unlinked: &Unlinked, new: &Named) -> Outcome {
        let to = self.vacant_site(thread, new)?;
        let (handle, found) = (&unlinked.handle, &self.save_unlinked(unlinked)?);
        if to.is_walled && !self.hard_links.are_writable_elsewhere(&self.write_policy, found) {
            return Err(Errno::XDEV.into());
        }
        if self.must_hold(thread, &to, self.require_new(&to, kind_of(found)))? {
            let is_own = kind_of(found).is_file() && self.acts_at(&unlinked.former_path);
            let mut file = is_own.then(|| File::open(own_entry(handle)).ok()).flatten().ok_or(Errno::XDEV)?;
            return self.write_file(thread, to, &mut file, Mode::from_raw_mode(found.st_mode & 0o777));
        }
        self.save(Intent::Create(&to.place.path))?;
        rustix::fs::linkat(
            CWD,
            own_entry(handle),
            &to.place.folder,
            to.place.name(),
            AtFlags::SYMLINK_FOLLOW,
        )?;
        self.hard_links.note_link(found);
        Ok(0)
    }

    pub(super) fn remove(&mut self, thread: Pid, named: &Named, flags: AtFlags) -> Outcome {
        let site = self.site(thread, last_is_name(named)?, false, Access::Remove)?;
        self.remove_at(thread, &site, &as_named(&site.place, named), flags)
    }

    pub(super) fn remove_at(&mut self, thread: Pid, site: &Site, name: &OsStr, flags: AtFlags) -> Outcome {
        let place = &site.place;
        let kind = place.kind().ok_or(Errno::NOENT)?;
        let obstacle = site
            .may_meet_wall
            .then(|| self.write_policy.obstacle_to_removing(&place.path, kind, false))
            .flatten();
        if obstacle.is_some() || (site.is_walled && self.held.is_involved(&place.path)) {
            return self.remove_guarded(thread, place, obstacle, flags);
        }
        self.require_no_mount(&place.path)?;
        self.save_and(Intent::Remove(&place.path), || rustix::fs::unlinkat(&place.folder, name, flags))
    }

    pub(super) fn rename(&mut self, thread: Pid, old: &Named, new: &Named, flags: RenameFlags) -> Outcome {
        // Unless both lie where the broker acts, they are on two mounts or both the kernel's business.
        let from = self.site(thread, last_is_name(old)?, false, Access::Remove);
        let to = self.site(thread, last_is_name(new)?, false, Access::Write);
        let (from, to) = (from?, to?);
        if self.top_of(&from.place.path) != self.top_of(&to.place.path) {
            return Err(Errno::XDEV.into());
        }
        let kind = from.place.kind().ok_or(Errno::NOENT)?;
        if flags.contains(RenameFlags::NOREPLACE) && to.place.found.is_some() {
            return Err(Errno::EXIST.into());
        }
        if to.is_walled {
            let is_plain = RenameFlags::NOREPLACE.contains(flags);
            if is_plain && let Some(outcome) = self.replace_git_file(thread, &from.place, &to.place) {
                return outcome;
            }
            let is_held = self.held.is_involved(&from.place.path) || self.held.is_involved(&to.place.path);
            let verdict = self.require_move(&from.place, kind, &to);
            let may_hold =
                |stop: &Stop| matches!(stop, Stop::Refuse(refusal) if self.may_hold(thread, &refusal.0));
            if is_plain && (is_held || verdict.as_ref().is_err_and(may_hold)) {
                self.require_no_mount(&from.place.path)?;
                self.require_no_mount(&to.place.path)?;
                return self.move_held(thread, &from.place, &to.place);
            }
            // As on a file system that cannot swap names.
            verdict.and(if is_held { Err(Errno::INVAL.into()) } else { Ok(()) })?;
            if let Some(other_kind) = to.place.kind().filter(|_| flags.contains(RenameFlags::EXCHANGE)) {
                self.require_move(&to.place, other_kind, &from)?;
            }
        }
        self.require_no_mount(&from.place.path)?;
        self.require_no_mount(&to.place.path)?;
        let (from, to) = (&from.place, &to.place);
        let intent = if flags.contains(RenameFlags::EXCHANGE) { Intent::Exchange } else { Intent::Move };
        self.save_and(intent(&from.path, &to.path), || {
            rustix::fs::renameat_with(&from.folder, as_named(from, old), &to.folder, as_named(to, new), flags)
        })
    }

    /// Judges a move, and for a folder the move of everything in it.
    pub(super) fn require_move(&self, from: &Place, kind: FileType, to: &Site) -> Outcome<()> {
        let refusal = self.write_policy.obstacle_to_move(from, kind, &to.place)?;
        refusal.map_or(Ok(()), |refusal| Err(Stop::Refuse(Box::new(refusal))))
    }

    /// From outside the namespace the kernel would move or drop a mount point, so this refuses in its place.
    fn require_no_mount(&self, path: &Path) -> Outcome<()> {
        if self.write_policy.policy.has_grant_within(path) { Err(Errno::BUSY.into()) } else { Ok(()) }
    }

    fn vacant_site(&mut self, thread: Pid, named: &Named) -> Outcome<Site> {
        let site = self.site(thread, last_is_name(named)?, false, Access::Write)?;
        match site.place.found {
            Some(_) => Err(self.folder_in_the_way(&site.place.path, Errno::EXIST)),
            None if named.wants_folder() => Err(Errno::NOENT.into()),
            None => Ok(site),
        }
    }

    fn top_of(&self, path: &Path) -> Option<&Path> {
        self.write_policy.policy.grant_over(path).map(|(top, _)| top)
    }
}

fn done(made: rustix::io::Result<()>) -> Outcome {
    Ok(made.map(|()| 0)?)
}

fn link_is_probe(place: &Place) -> bool {
    matches!(place.name().as_bytes(), [b't', random @ ..] if random.len() == 6)
}

/// The kernel has an error for each path that names no entry.
fn last_is_name(named: &Named) -> Outcome<&Named> {
    if named.names_no_entry() { Err(Stop::Pass) } else { Ok(named) }
}

/// The place's name, with the final slash by which the caller insisted on a folder.
fn as_named(place: &Place, named: &Named) -> OsString {
    let mut name = place.name().to_owned();
    if named.wants_folder() {
        name.push("/");
    }
    name
}
