//! Opening a file for writing.

use std::os::fd::{AsFd, OwnedFd};

use hexward_core::path::Access;
use hexward_sys::seccomp::Notification;
use hexward_undo::Intent;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use super::request::Named;
use super::resolve::{Astray, Unlinked, kind_of, own_entry};
use super::{Broker, Outcome, Site, Stop};
use crate::tree::Place;

const WRITES: OFlags = OFlags::WRONLY.union(OFlags::RDWR);
/// The flags that reach the kernel as the caller gave them.
const PASSED: OFlags = WRITES
    .union(OFlags::APPEND)
    .union(OFlags::ASYNC)
    .union(OFlags::DIRECT)
    .union(OFlags::NOATIME)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::SYNC);
/// The broker never waits in a call.
const CAREFUL: OFlags = OFlags::NOCTTY.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// A file that is open, and as yet unchanged.
struct Opened {
    file: OwnedFd,
    /// Where this call has made it.
    made_at: Option<Place>,
}

impl Broker {
    pub(super) fn open(&mut self, call: &Notification, named: &Named, flags: OFlags, mode: Mode) -> Outcome {
        if flags.contains(OFlags::PATH | OFlags::DIRECTORY) {
            return self.enter(call.thread, named);
        } else if flags.contains(OFlags::PATH) || named.path.as_os_str() == "/dev/null" {
            return Err(Stop::Pass);
        } else if flags.contains(OFlags::TMPFILE) {
            let file = self.open_nameless(call.thread, named, flags, mode)?;
            return Ok(self.listener.hand_over(call, file.as_fd(), None, flags.contains(OFlags::CLOEXEC))?);
        } else if flags.contains(OFlags::DIRECTORY) || named.wants_folder() || named.names_no_entry() {
            return Err(Stop::Pass);
        }
        let must_be_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follow = !must_be_new && !flags.contains(OFlags::NOFOLLOW);
        let site = match self.write_policy.tree.find(call.thread, named, follow) {
            Err(Astray::Unlinked(unlinked)) => {
                let file = self.open_unlinked(&unlinked, flags)?;
                return self.deliver(call, Opened { file, made_at: None }, flags);
            }
            found => self.site_of(found, Access::Write)?,
        };
        match site.place.kind() {
            None if !flags.contains(OFlags::CREATE) => return Err(Errno::NOENT.into()),
            Some(FileType::Directory) if flags.contains(OFlags::CREATE) => {
                return Err(self.folder_in_the_way(
                    &site.place.path,
                    if must_be_new { Errno::EXIST } else { Errno::ISDIR },
                ));
            }
            Some(_) if must_be_new => return Err(Errno::EXIST.into()),
            Some(FileType::Directory) => return Err(Errno::ISDIR.into()),
            Some(FileType::Symlink) => return Err(Errno::LOOP.into()),
            Some(kind) if !kind.is_file() && !flags.intersects(WRITES) => return Err(Stop::Pass),
            Some(_) if !changes(flags) && self.require(&site, Access::Write).is_err() => {
                return Err(Stop::Pass);
            }
            _ => {}
        }
        let verdict = self.require_new(&site, FileType::RegularFile);
        if verdict.is_err()
            && let Some(staged) = self.stage(call, &site, flags, mode)
        {
            return staged;
        }
        let site =
            if self.must_hold(call.thread, &site, verdict)? { self.hold(&site.place.path)? } else { site };
        let is_walled = site.is_walled;
        let opened = self.open_named(call.thread, site, flags, mode)?;
        if let Some(place) = opened.made_at.as_ref().filter(|_| is_walled) {
            self.new_files.note(rustix::fs::fstat(&opened.file)?, place.path.clone());
        }
        self.deliver(call, opened, flags)
    }

    pub(super) fn truncate(&mut self, thread: Pid, named: &Named, length: u64) -> Outcome {
        let file = match self.write_policy.tree.find(thread, named, true) {
            Err(Astray::Unlinked(unlinked)) => self.open_unlinked(&unlinked, OFlags::WRONLY)?,
            found => {
                let site = self.site_of(found, Access::Write)?;
                let verdict = match site.place.kind().ok_or(Errno::NOENT)? {
                    FileType::RegularFile => self.require(&site, Access::Write),
                    FileType::Directory => return Err(Errno::ISDIR.into()),
                    _ => return Err(Errno::INVAL.into()),
                };
                let site =
                    if self.must_hold(thread, &site, verdict)? { self.hold(&site.place.path)? } else { site };
                self.open_named(thread, site, OFlags::WRONLY, Mode::empty())?.file
            }
        };
        Ok(rustix::fs::ftruncate(file, length).map(|()| 0)?)
    }

    /// Hands the file to the caller, who may have no descriptor free. Only then is it emptied.
    /// The answer waits until this copy is closed: while it is open, the file cannot be executed.
    fn deliver(&self, call: &Notification, Opened { file, made_at }: Opened, flags: OFlags) -> Outcome {
        let empties = flags.contains(OFlags::TRUNC)
            && made_at.is_none()
            && kind_of(&rustix::fs::fstat(&file)?).is_file();
        // The kernel empties a file that is opened for reading, too.
        let only_reads =
            !flags.contains(OFlags::WRONLY) && !flags.contains(OFlags::RDWR) || flags.contains(WRITES);
        let writer = (empties && only_reads).then(|| reopen(&file, OFlags::WRONLY)).transpose()?;
        if !flags.contains(OFlags::NONBLOCK) && made_at.is_none() {
            rustix::fs::fcntl_setfl(&file, flags & PASSED)?;
        }
        let handed = self.listener.hand_over(call, file.as_fd(), None, flags.contains(OFlags::CLOEXEC));
        match (handed, made_at) {
            (Ok(_), _) if empties => rustix::fs::ftruncate(writer.as_ref().unwrap_or(&file), 0)?,
            (Err(_), Some(place)) => rustix::fs::unlinkat(&place.folder, place.name(), AtFlags::empty())?,
            _ => {}
        }
        Ok(handed?)
    }

    fn open_nameless(&mut self, thread: Pid, folder: &Named, flags: OFlags, mode: Mode) -> Outcome<OwnedFd> {
        let is_link = |place: Place| place.kind() == Some(FileType::Symlink);
        let stops_at_link = flags.contains(OFlags::NOFOLLOW)
            && !folder.wants_folder()
            && self.write_policy.tree.find(thread, folder, false).is_ok_and(is_link);
        if stops_at_link || folder.path.as_os_str().is_empty() {
            return Err(Stop::Pass);
        }
        let inside = Named { from: folder.from, path: folder.path.join("nameless") };
        let site = self.site(thread, &inside, false, Access::Write)?;
        let open = || rustix::fs::openat(&site.place.folder, c".", flags | OFlags::CLOEXEC, mode);
        Ok(self.with_umask_of(thread, open)?)
    }

    fn open_unlinked(&mut self, unlinked: &Unlinked, flags: OFlags) -> Outcome<OwnedFd> {
        let is_brokered = kind_of(&unlinked.found).is_file() && self.acts_at(&unlinked.former_path);
        if !is_brokered || !changes(flags) {
            return Err(Stop::Pass);
        }
        let found = self.save_unlinked(unlinked)?;
        if !self.hard_links.are_writable_elsewhere(&self.write_policy, &found) {
            return Err(Stop::Pass);
        }
        Ok(reopen(&unlinked.handle, flags & PASSED)?)
    }

    fn open_named(&mut self, thread: Pid, site: Site, flags: OFlags, mode: Mode) -> Outcome<Opened> {
        let Site { place, is_walled, .. } = site;
        let (is_new, may_wait) = (place.found.is_none(), !flags.contains(OFlags::NONBLOCK));
        let (making, mode) =
            if is_new { (OFlags::CREATE | OFlags::EXCL, mode) } else { (OFlags::empty(), Mode::empty()) };
        if is_new {
            self.save(Intent::Create(&place.path))?;
        }
        // Making a file never waits, so it is opened just as the caller wants it.
        let careful = if is_new && may_wait { CAREFUL - OFlags::NONBLOCK } else { CAREFUL };
        let how = (flags & PASSED) | careful | making;
        let open = || rustix::fs::openat2(&place.folder, place.name(), how, mode, ResolveFlags::NO_SYMLINKS);
        let mut file = match if is_new { self.with_umask_of(thread, open) } else { open() } {
            // A pipe that nobody reads yet, or a file on which somebody holds a lease.
            Err(Errno::NXIO) if may_wait && place.kind() == Some(FileType::Fifo) => return Err(Stop::Later),
            Err(Errno::AGAIN) if may_wait => return Err(Stop::Later),
            // Somebody outside has made or removed it since it was judged.
            Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => return Err(Stop::Later),
            Err(Errno::NOENT) if !is_new && flags.contains(OFlags::CREATE) => return Err(Stop::Later),
            opened => opened?,
        };
        if is_new {
            return Ok(Opened { file, made_at: Some(place) });
        }
        let opened = rustix::fs::fstat(&file)?;
        if changes(flags) && kind_of(&opened).is_file() {
            self.save(Intent::Write(&place.path))?;
        }
        if is_walled && changes(flags) && !self.hard_links.are_writable(&self.write_policy, &opened) {
            self.part_link(&place, &opened)?;
            file = open()?;
            if rustix::fs::fstat(&file)?.st_nlink > 1 {
                return Err(Errno::BUSY.into());
            }
        }
        Ok(Opened { file, made_at: None })
    }
}

fn changes(flags: OFlags) -> bool {
    flags.intersects(WRITES | OFlags::TRUNC)
}

fn reopen(file: &OwnedFd, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(own_entry(file), flags | CAREFUL, Mode::empty())
}
