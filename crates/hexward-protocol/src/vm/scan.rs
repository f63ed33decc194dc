//! Looking at files while another process may be changing them. The host and the guest both do.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Result;
use rustix::time::{ClockId, clock_gettime};

use super::wire::{Change, Kind};

/// As much of a file's status as changes when the file does. A folder's entries do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// What it is.
    pub kind: Kind,
    /// Its permission bits.
    pub mode: u32,
    /// Its owner.
    pub owner: u32,
    /// Its size.
    pub length: u64,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    /// Whether the two differ at most as they do when another name of the file has been removed.
    pub fn is_like(self, other: Self) -> bool {
        Self { changed: other.changed, ..self } == other
    }

    /// `None` for a socket, pipe or device, which never travel.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types depend on the architecture")]
    pub fn of(found: &Stat) -> Option<Self> {
        let (mode, owner, never) = (found.st_mode & 0o777, found.st_uid, (0, 0));
        let folder =
            Self { kind: Kind::Folder, mode, owner, length: 0, inode: 0, modified: never, changed: never };
        let kind = match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => return Some(folder),
            FileType::RegularFile => Kind::File,
            FileType::Symlink => Kind::Link,
            _ => return None,
        };
        Some(Self {
            kind,
            length: found.st_size as u64,
            inode: found.st_ino as u64,
            modified: (found.st_mtime as i64, found.st_mtime_nsec as i64),
            changed: (found.st_ctime as i64, found.st_ctime_nsec as i64),
            ..folder
        })
    }

    /// Of what is at a path now.
    pub fn at(path: &Path) -> Option<Self> {
        Self::of(&rustix::fs::fstat(open(path, OFlags::PATH).ok()?).ok()?)
    }

    /// All of it, to be hashed.
    pub fn to_bytes(self) -> Vec<u8> {
        let Self { kind, mode, length, inode, modified, changed, .. } = self;
        let times = [modified.0, modified.1, changed.0, changed.1].map(i64::to_le_bytes);
        [[kind as u64, mode.into(), length, inode].map(u64::to_le_bytes), times].as_flattened().concat()
    }

    /// The change that puts such a thing at `path`.
    pub fn change(self, path: &Path) -> Change {
        Change { mode: self.mode, modified: self.modified, ..Change::plain(path, self.kind) }
    }

    /// Opens the content of the thing at `path` that has this stamp.
    pub fn content(self, path: &Path) -> Result<Box<dyn Read>> {
        self.wait_for_next_tick();
        Ok(match self.kind {
            Kind::File => {
                let file = open(path, OFlags::RDONLY | OFlags::NONBLOCK)?;
                let is_regular = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_file();
                Box::new(is_regular.then(|| File::from(file)).ok_or(rustix::io::Errno::INVAL)?)
            }
            Kind::Link => {
                let target = rustix::fs::readlinkat(open(path, OFlags::PATH)?, c"", Vec::new())?;
                Box::new(Cursor::new(target.into_bytes()))
            }
            _ => Box::new(io::empty()),
        })
    }

    /// File times move in ticks, so a second write within one tick would leave the stamp as it is.
    fn wait_for_next_tick(self) {
        for _ in 0..20 {
            let now = clock_gettime(ClockId::RealtimeCoarse);
            if (now.tv_sec, now.tv_nsec) > self.changed {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Opens a path on whose way there is no link. One at its end is not followed.
pub fn open(path: &Path, flags: OFlags) -> Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The files, folders and links in a folder.
pub fn list(folder: &Path) -> Result<Vec<(OsString, Stamp)>> {
    let mut listing = Dir::new(open(folder, OFlags::DIRECTORY)?)?;
    let mut entries = Vec::new();
    while let Some(entry) = listing.read().transpose()? {
        let name = entry.file_name().to_bytes();
        if matches!(name, b"." | b"..") {
            continue;
        }
        match rustix::fs::statat(listing.fd()?, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => {}
            found => entries.extend(Stamp::of(&found?).map(|stamp| (OsStr::from_bytes(name).into(), stamp))),
        }
    }
    Ok(entries)
}

/// Whether this is a folder of which the host and the guest each have their own. Git's files always travel.
pub fn is_unshared(path: &Path, kind: Kind, names: &[String]) -> bool {
    kind == Kind::Folder
        && names.iter().any(|name| path.ends_with(name))
        && !path.iter().any(|name| name == ".git")
}
