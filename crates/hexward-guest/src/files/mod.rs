//! The guest's copy of the granted folders: taking the host's changes, and giving its own.
//!
//! This runs among files that commands own, and in a virtual machine as root, so it never follows a link.

mod access;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hexward_protocol::guest::monitor;
use hexward_protocol::vm::scan::Stamp;
use hexward_protocol::vm::wire::{Change, Kind, LONGEST_PATH, OVERHEAD, Reply, Request, Scope};
use hexward_protocol::vm::{scan, wire};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime, clock_settime};

use self::access::OpenFolders;
pub(crate) use self::access::Server;

const MOST_DISPLACED: usize = 20;
const BUFFER: usize = 64 << 10;

/// How each path stood when it last came from the host or went to it.
pub(crate) struct Files {
    server: Server,
    known: HashMap<PathBuf, Stamp>,
    /// The folders among them that may be the image's own.
    ways: HashSet<PathBuf>,
    /// The sealed files that the host made up, where no other owner tells them from a command's.
    stand_ins: HashMap<PathBuf, Stamp>,
}

/// Answers one request.
pub(crate) fn serve(files: &Mutex<Files>, from: impl Read, to: impl Write) -> io::Result<()> {
    let (mut from, mut to) = (BufReader::with_capacity(BUFFER, from), BufWriter::with_capacity(BUFFER, to));
    let request = wire::receive_note(&mut from)?;
    let mut files = files.lock().unwrap_or_else(PoisonError::into_inner);
    let reply = match request {
        Request::Take { now, afresh } => {
            follow_clock(now);
            if afresh {
                files.clear();
            }
            let reply = files.take(&mut from)?;
            Reply { displaced: if afresh { Vec::new() } else { reply.displaced }, ..reply }
        }
        Request::Give(scope) => files.give(&scope, &mut to)?,
    };
    drop(files);
    wire::send_note(&reply, &mut to)?;
    to.flush()?;
    // The host hangs up first: a vsock device may drop what is under way when the guest does.
    from.read(&mut [0]).map(drop)
}

impl Files {
    pub(crate) fn new(server: Server) -> Self {
        Self { server, known: HashMap::new(), ways: HashSet::new(), stand_ins: HashMap::new() }
    }

    fn clear(&mut self) {
        self.stand_ins.clear();
        for (path, _) in self.known.drain().filter(|(path, _)| !self.ways.contains(path)) {
            let _ = remove(&path, self.server);
        }
    }

    fn take(&mut self, from: &mut impl Read) -> io::Result<Reply> {
        let (mut reply, mut folders) = (Reply::default(), OpenFolders::new(self.server));
        while let Some(change) = Change::receive(from)? {
            let (path, present) = (&change.path, folders.prepare_change(&change.path));
            let is_own_work = |stamp: &Stamp| {
                stamp.owner == self.server.commands_user()
                    && self.known.get(path) != Some(stamp)
                    && !self.is_stand_in(path, *stamp)
            };
            if present.filter(is_own_work).is_some_and(|stamp| stamp.kind != Kind::Folder)
                && reply.displaced.len() < MOST_DISPLACED
            {
                reply.displaced.push(path.to_string_lossy().into());
            }
            // After a failure the content is still read, so that the list can go on.
            let (mut made, mut target) = (make(&change, present, self.server), Vec::new());
            wire::receive_content(from, |chunk| {
                match &mut made {
                    Ok(Some(file)) => file.write_all(chunk).unwrap_or_else(|error| made = Err(error)),
                    Ok(None) => target.extend(chunk),
                    Err(_) => {}
                }
                Ok(())
            })?;
            if let Err(error) = made.and_then(|file| finish(&change, file, &target, self.server)) {
                reply.error.get_or_insert_with(|| format!("{}: {error}", path.display()));
            }
            if change.kind == Kind::Way {
                self.ways.insert(path.clone());
            }
            let now = Stamp::at(path);
            let is_made_up = change.is_sealed && change.kind == Kind::File && change.modified == (0, 0);
            match now.filter(|_| is_made_up && self.server != Server::Root) {
                Some(stamp) => self.stand_ins.insert(path.clone(), stamp),
                None => self.stand_ins.remove(path),
            };
            match now {
                Some(stamp) => self.known.insert(change.path, stamp),
                None => self.known.remove(path),
            };
        }
        Ok(reply)
    }

    /// Whether it is a stand-in that a command has at most given another mode, or moved to a new name.
    fn is_stand_in(&self, path: &Path, stamp: Stamp) -> bool {
        let is_it = |stand_in: &Stamp| {
            let mut unchanged = stamp;
            unchanged.mode = stand_in.mode;
            unchanged.is_like(*stand_in)
        };
        if self.known.contains_key(path) {
            self.stand_ins.get(path).is_some_and(is_it)
        } else {
            self.stand_ins.values().any(is_it)
        }
    }

    fn give(&mut self, scope: &Scope, to: &mut impl Write) -> io::Result<Reply> {
        let (mut reply, mut seen, mut weight) = (Reply::default(), HashSet::new(), 0_u64);
        let mut folders = OpenFolders::new(self.server);
        let roots = scope.roots.iter().map(PathBuf::from);
        let mut pending: Vec<_> =
            roots.filter_map(|root| Stamp::at(&root).map(|stamp| (root, stamp))).collect();
        while let Some((path, stamp)) = pending.pop() {
            let known = self.known.get(&path);
            // What is root's and not known is the image's, or a stand-in that a command has moved.
            let is_foreign = known.is_none() && stamp.owner != self.server.commands_user();
            if is_foreign || !seen.insert(path.clone()) || self.is_stand_in(&path, stamp) {
                continue;
            }
            if scope.skipped.iter().any(|skipped| path.as_os_str() == skipped) {
                continue;
            }
            if path.as_os_str().len() > LONGEST_PATH {
                reply.error.get_or_insert_with(|| "a path is too long".into());
                continue;
            }
            // If it has just gone or turned into something else, the next exchange finds that.
            if known != Some(&stamp)
                && let Ok((mut content, stamp)) = self.server.content(&path, stamp)
            {
                let length = if stamp.kind == Kind::Folder { 0 } else { stamp.length };
                weight =
                    weight.saturating_add(length).saturating_add(OVERHEAD + path.as_os_str().len() as u64);
                // The host would hang up, and a vsock device may never tell a writer so.
                if weight > scope.most_bytes {
                    return Change::send_end(to).map(|()| Reply { is_too_large: true, ..reply });
                }
                stamp.change(&path).send(&mut content, to)?;
                self.known.insert(path.clone(), stamp);
            }
            if stamp.kind == Kind::Folder {
                folders.open(&path, stamp, 0o500);
                let entries = scan::list(&path).unwrap_or_default().into_iter();
                let entries = entries.map(|(name, stamp)| (path.join(name), stamp));
                pending.extend(entries.filter(|(path, stamp)| {
                    !scan::is_unshared(path, stamp.kind, &scope.unshared) || self.known.contains_key(path)
                }));
            }
        }
        let is_gone = |path: &PathBuf| {
            !seen.contains(path)
                && scope.roots.iter().any(|root| path.starts_with(root))
                && Stamp::at(path).is_none()
        };
        for (path, _) in self.known.extract_if(|path, _| is_gone(path)) {
            Change::plain(path, Kind::Gone).send(&mut io::empty(), to)?;
        }
        Change::send_end(to).map(|()| reply)
    }
}

/// Clears the path and makes the new thing, unless that is a link. Returns a file that wants its content.
fn make(change: &Change, present: Option<Stamp>, server: Server) -> io::Result<Option<File>> {
    let is_folder = matches!(change.kind, Kind::Folder | Kind::Way);
    if is_folder && present.is_some_and(|stamp| stamp.kind == Kind::Folder) {
        return Ok(None);
    }
    match remove(&change.path, server) {
        // A file that is granted by itself is a mount point in a pod.
        Err(_) if server != Server::Root && present.is_some_and(|stamp| stamp.kind == Kind::File) => {
            access::set_mode(&change.path, 0o600)?;
            let file = scan::open(&change.path, OFlags::WRONLY | OFlags::TRUNC | OFlags::NONBLOCK)?;
            return Ok((change.kind == Kind::File).then(|| file.into()));
        }
        removed => removed?,
    }
    let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    if is_folder {
        let (folder, name) = place(&change.path)?;
        rustix::fs::mkdirat(folder, name, Mode::RWXU)?;
    } else if change.kind == Kind::File {
        let (folder, name) = place(&change.path)?;
        return Ok(Some(rustix::fs::openat(folder, name, new, Mode::empty())?.into()));
    }
    Ok(None)
}

fn finish(change: &Change, file: Option<File>, target: &[u8], server: Server) -> io::Result<()> {
    let (owner, mode) = match (server, change.is_sealed) {
        (Server::Root, true) => (Some(0), change.mode),
        (Server::Root, false) => (Some(server.commands_user()), change.mode),
        // The owner gets the rights that commands would have to a file of root's.
        (Server::User(_), true) => (None, (change.mode & !0o700) | ((change.mode & 0o7) << 6)),
        (Server::User(_), false) => (None, change.mode),
    };
    let (user, group) = (owner.map(Uid::from_raw), owner.map(Gid::from_raw));
    let is_images = |stamp: Stamp| ![Server::Root, Server::User(stamp.owner)].contains(&server);
    let made = match (change.kind, file) {
        (Kind::Gone, _) => return Ok(()),
        (Kind::Way, _) if Stamp::at(&change.path).is_some_and(is_images) => return Ok(()),
        (Kind::Link, _) => {
            let (folder, name) = place(&change.path)?;
            rustix::fs::symlinkat(OsStr::from_bytes(target), &folder, name)?;
            return Ok(rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?);
        }
        (_, Some(file)) => {
            let time = Timespec { tv_sec: change.modified.0, tv_nsec: change.modified.1 };
            rustix::fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
            file.into()
        }
        (_, None) => scan::open(&change.path, OFlags::DIRECTORY)?,
    };
    if change.kind == Kind::Way {
        return Ok(rustix::fs::fchmod(
            &made,
            Mode::from_raw_mode(rustix::fs::fstat(&made)?.st_mode | 0o755),
        )?);
    }
    rustix::fs::fchmod(&made, Mode::from_raw_mode(mode))?;
    Ok(rustix::fs::fchown(made, user, group)?)
}

fn remove(path: &Path, server: Server) -> io::Result<()> {
    let Ok((folder, name)) = place(path) else { return Ok(()) };
    let below = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
    match rustix::fs::unlinkat(&folder, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(Errno::ISDIR) if server == Server::Root => fs::remove_dir_all(below),
        // A mount point stays, and is emptied.
        Err(error @ (Errno::ISDIR | Errno::ROFS | Errno::ACCESS)) if server != Server::Root => {
            monitor::remove(&below);
            below.symlink_metadata().map_or(Ok(()), |_| Err(error.into()))
        }
        Err(error) => Err(error.into()),
    }
}

fn place(path: &Path) -> Result<(OwnedFd, &OsStr), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((scan::open(folder, OFlags::PATH | OFlags::DIRECTORY)?, name))
}

/// Build tools compare the times of the host's files with the guest's clock, which boots up to a second behind.
fn follow_clock((tv_sec, tv_nsec): (i64, i64)) {
    let own = clock_gettime(ClockId::Realtime);
    if (own.tv_sec, own.tv_nsec) < (tv_sec, tv_nsec) || own.tv_sec > tv_sec.saturating_add(5) {
        let _ = clock_settime(ClockId::Realtime, Timespec { tv_sec, tv_nsec });
    }
}
