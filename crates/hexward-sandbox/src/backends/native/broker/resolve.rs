//! Finding the place that a call names, as the caller sees it.
//!
//! The result is a path without links and an open descriptor of its folder. The broker judges that path and
//! acts through that descriptor, so nothing that the caller changes meanwhile can redirect it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use rustix::process::Pid;

use super::request::Named;
use crate::tree::{Place, Tree};

/// The kernel gives up after as many links.
const MOST_LINKS: usize = 40;
/// What `/proc` appends to the name that a file has lost.
const DELETED: &[u8] = b" (deleted)";
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Why a name leads to no place.
pub(super) enum Astray {
    /// A name on the way is missing or no folder. This is the whole path, without links up to that name.
    Broken(PathBuf, Errno),
    Unlinked(Box<Unlinked>),
    /// Anything else, which the kernel will report in its own words.
    Other,
}

/// A file that is named by a descriptor, and has lost the name under which it was opened.
pub(super) struct Unlinked {
    pub(super) handle: OwnedFd,
    pub(super) found: Stat,
    pub(super) former_path: PathBuf,
}

impl From<Errno> for Astray {
    fn from(_: Errno) -> Self {
        Self::Other
    }
}

/// What one name on the way stands for.
enum Step {
    Plain(FileType),
    Link(PathBuf),
    /// One of `/proc`'s links, which lead to a file and not to a name.
    Handle(OwnedFd),
}

impl Tree {
    pub(super) fn find(&self, thread: Pid, named: &Named, follow: bool) -> Result<Place, Astray> {
        let path = absolute(thread, named).ok_or(Astray::Other)?;
        // Nearly every path is plain, and then one call finds its folder.
        let needs_walk = named.names_no_entry()
            || (follow && named.wants_folder())
            || path.iter().any(|name| name == "..");
        if !needs_walk
            && let Ok(place) = self.at(path.components().collect())
            && !(follow && place.kind() == Some(FileType::Symlink))
        {
            return Ok(place);
        }
        let real = self.walk(thread, &path, follow)?;
        self.at(real.clone()).map_err(|error| broken(real, &[], error))
    }

    fn walk(&self, thread: Pid, path: &Path, follow: bool) -> Result<PathBuf, Astray> {
        let (mut real, mut pending, mut links) = (PathBuf::from("/"), last_first(path), 0);
        if !follow {
            pending.retain(|name| !name.is_empty());
        }
        while let Some(name) = pending.pop() {
            if name.is_empty() {
                continue;
            } else if name == "." || name == ".." {
                // These too take the right to search the folder.
                self.open(&real.join("."), OFlags::PATH)?;
                if name == ".." {
                    real.pop();
                }
                continue;
            }
            real.push(name);
            if pending.is_empty() && !follow {
                break;
            }
            let kind = match self.step(thread, &real) {
                Ok(Step::Plain(kind)) => kind,
                Ok(Step::Link(target)) if links < MOST_LINKS => {
                    links += 1;
                    real =
                        if target.is_absolute() { "/".into() } else { real.parent().unwrap_or(&real).into() };
                    pending.extend(last_first(&target));
                    continue;
                }
                Ok(Step::Link(_)) => return Err(Astray::Other),
                Ok(Step::Handle(handle)) => {
                    let (path, kind) = self.locate(handle, &mut pending)?;
                    real = path;
                    kind
                }
                Err(Errno::NOENT) if pending.is_empty() => break,
                Err(error) => return Err(broken(real, &pending, error)),
            };
            if !kind.is_dir() && !pending.is_empty() {
                return Err(broken(real, &pending, Errno::NOTDIR));
            }
        }
        Ok(real)
    }

    fn step(&self, thread: Pid, path: &Path) -> rustix::io::Result<Step> {
        // "Self" would mean the broker, so the caller's own entries are read from the host's /proc.
        if let Some(below) =
            ["/proc/self", "/proc/thread-self"].iter().find_map(|own| path.strip_prefix(own).ok())
        {
            let entry = Path::new(&format!("/proc/{}", thread.as_raw_pid())).join(below);
            return Ok(match kind_of(&rustix::fs::statat(CWD, &entry, AtFlags::SYMLINK_NOFOLLOW)?) {
                FileType::Symlink => Step::Handle(rustix::fs::open(entry, HANDLE, Mode::empty())?),
                kind => Step::Plain(kind),
            });
        }
        let place = self.at(path.into())?;
        Ok(match place.kind().ok_or(Errno::NOENT)? {
            FileType::Symlink if path.starts_with("/proc") => {
                self.require_own_process(path)?;
                Step::Handle(rustix::fs::openat(&place.folder, place.name(), HANDLE, Mode::empty())?)
            }
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(&place.folder, place.name(), Vec::new())?;
                Step::Link(OsString::from_vec(target.into_bytes()).into())
            }
            kind => Step::Plain(kind),
        })
    }

    /// The session's other commands show in `/proc` too. The kernel keeps the caller from their files, but not the broker.
    fn require_own_process(&self, entry: &Path) -> rustix::io::Result<()> {
        let process = self.open(&entry.iter().take(3).collect::<PathBuf>(), OFlags::PATH)?;
        let (its, own) =
            (rustix::fs::statat(&process, "root", AtFlags::empty())?, rustix::fs::fstat(&self.root)?);
        if (its.st_dev, its.st_ino) == (own.st_dev, own.st_ino) { Ok(()) } else { Err(Errno::ACCESS) }
    }

    /// Where an open file is now. From a removed folder, the pending `..` still lead upwards.
    fn locate(
        &self,
        mut handle: OwnedFd,
        pending: &mut Vec<OsString>,
    ) -> Result<(PathBuf, FileType), Astray> {
        loop {
            let path = fs::read_link(own_entry(&handle)).map_err(|_| Astray::Other)?;
            let found = rustix::fs::fstat(&handle)?;
            let there = self.open(&path, OFlags::PATH | OFlags::NOFOLLOW).and_then(rustix::fs::fstat);
            if there.is_ok_and(|there| (there.st_dev, there.st_ino) == (found.st_dev, found.st_ino)) {
                return Ok((path, kind_of(&found)));
            }
            let former = path.as_os_str().as_bytes().strip_suffix(DELETED).ok_or(Astray::Other)?;
            let Some(next) = pending.pop() else {
                let former_path = OsStr::from_bytes(former).into();
                return Err(Astray::Unlinked(Box::new(Unlinked { handle, found, former_path })));
            };
            if next != "." && next != ".." {
                return Err(Astray::Other);
            }
            handle = rustix::fs::openat(&handle, next, HANDLE, Mode::empty())?;
        }
    }
}

pub(super) fn kind_of(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

/// The names of a path, `.` included. An empty one stands for a final slash, which insists on a folder.
fn last_first(path: &Path) -> Vec<OsString> {
    let names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').enumerate();
    names
        .filter(|(at, name)| *at == 0 || !name.is_empty())
        .map(|(_, name)| OsStr::from_bytes(name).into())
        .collect()
}

fn broken(reached: PathBuf, pending: &[OsString], error: Errno) -> Astray {
    // Before a final slash, the error depends on the call.
    let is_before_slash = !pending.is_empty() && pending.iter().all(|name| name.is_empty());
    if is_before_slash || !matches!(error, Errno::NOENT | Errno::NOTDIR) {
        return Astray::Other;
    }
    let rest = pending.iter().rev().take_while(|name| *name != "..").map(OsString::as_os_str);
    Astray::Broken(reached.iter().chain(rest).collect(), error)
}

fn absolute(thread: Pid, named: &Named) -> Option<PathBuf> {
    if named.path.as_os_str().is_empty() {
        return None;
    } else if named.path.is_absolute() {
        return Some(named.path.clone());
    }
    let start = fs::read_link(descriptor_entry(thread, named.from)).ok().filter(|path| path.is_absolute())?;
    let is_removed = start.as_os_str().as_bytes().ends_with(DELETED);
    Some(if is_removed { Named::descriptor(named.from).path } else { start }.join(&named.path))
}

/// The name under which the broker reaches a file that it has open.
pub(super) fn own_entry(file: impl AsFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The entry in the host's `/proc` for one of a thread's descriptors, or for its working folder.
pub(super) fn descriptor_entry(thread: Pid, number: RawFd) -> PathBuf {
    let thread = thread.as_raw_pid();
    if number == libc::AT_FDCWD {
        format!("/proc/{thread}/cwd")
    } else {
        format!("/proc/{thread}/fd/{number}")
    }
    .into()
}
