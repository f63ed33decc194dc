//! Opening a file for writing.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use hexward_core::path::Access;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use super::request::Named;
use super::{Broker, Outcome, Site, Stop};
use crate::sandbox::warden::tree::{Place, open_regular, replace};
use crate::sys::seccomp::Notification;

impl Broker {
    pub(super) fn open(&mut self, call: &Notification, named: &Named, flags: OFlags, mode: Mode) -> Outcome {
        let file = if flags.contains(OFlags::TMPFILE) {
            self.open_nameless(call.thread, named, flags, mode)?
        } else {
            let must_be_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
            let names_folder = named.path.as_os_str().as_bytes().ends_with(b"/");
            if flags.intersects(OFlags::PATH | OFlags::DIRECTORY) || names_folder {
                return Err(Stop::Pass);
            }
            let site = self.site(
                call.thread,
                named,
                !must_be_new && !flags.contains(OFlags::NOFOLLOW),
                Access::Write,
            )?;
            let only_reads = !flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
            match site.place.kind() {
                None if !flags.contains(OFlags::CREATE) => return Err(Errno::NOENT.into()),
                Some(FileType::Directory) => return Err(Stop::Pass),
                Some(_) if only_reads => return Err(Stop::Pass),
                _ => {}
            }
            if let Err(refusal) = self.require_new(&site, FileType::RegularFile) {
                return self.stage(call, site, flags, mode).unwrap_or(Err(refusal));
            }
            self.open_named(call.thread, &site, flags, mode)?
        };
        // The answer waits until this copy is closed: while it is open, the file cannot be executed.
        Ok(self.listener.hand_over(call, file.as_fd(), None, flags.contains(OFlags::CLOEXEC))?)
    }

    pub(super) fn truncate(&mut self, thread: Pid, named: &Named, length: u64) -> Outcome {
        let site = self.site(thread, named, true, Access::Write)?;
        self.require(&site, Access::Write)?;
        let file = self.open_named(thread, &site, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?;
        Ok(rustix::fs::ftruncate(file, length).map(|()| 0)?)
    }

    fn open_nameless(&mut self, thread: Pid, folder: &Named, flags: OFlags, mode: Mode) -> Outcome<OwnedFd> {
        let inside = Named { from: folder.from, path: folder.path.join("nameless") };
        let site = self.site(thread, &inside, false, Access::Write)?;
        let open = || rustix::fs::openat(&site.place.folder, c".", flags | OFlags::CLOEXEC, mode);
        Ok(self.with_umask_of(thread, open)?)
    }

    fn open_named(&mut self, thread: Pid, site: &Site, flags: OFlags, mode: Mode) -> Outcome<OwnedFd> {
        let place = &site.place;
        // Never block on a pipe, and empty nothing before it is known what was opened.
        let careful =
            (flags - OFlags::TRUNC) | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = || rustix::fs::openat(&place.folder, place.name(), careful, mode);
        let may_block = !flags.contains(OFlags::NONBLOCK);
        let mut file = match self.with_umask_of(thread, open) {
            Err(Errno::NXIO) if may_block && place.kind() == Some(FileType::Fifo) => return Err(Stop::Later),
            opened => opened?,
        };
        let opened = rustix::fs::fstat(&file)?;
        let is_regular = FileType::from_raw_mode(opened.st_mode).is_file();
        if is_regular
            && site.is_walled
            && opened.st_nlink > 1
            && !self.linked.contains(&(opened.st_dev, opened.st_ino))
        {
            self.part_from_other_names(
                place,
                Mode::from_raw_mode(opened.st_mode),
                flags.contains(OFlags::TRUNC),
            )?;
            file = open()?;
            if rustix::fs::fstat(&file)?.st_nlink > 1 {
                return Err(Errno::BUSY.into());
            }
        }
        if is_regular && flags.contains(OFlags::TRUNC) && (opened.st_size > 0 || place.found.is_some()) {
            rustix::fs::ftruncate(&file, 0)?;
        }
        if may_block {
            rustix::fs::fcntl_setfl(&file, flags)?;
        }
        Ok(file)
    }

    /// Another name of the file may be a protected one, or lie in a package cache of the host's.
    fn part_from_other_names(&self, place: &Place, mode: Mode, empty: bool) -> Outcome<()> {
        if empty {
            replace(place, &mut io::empty(), mode)?;
        } else {
            replace(place, &mut open_regular(place)?, mode)?;
        }
        self.reporter.note_parted_link(&place.path);
        Ok(())
    }
}
