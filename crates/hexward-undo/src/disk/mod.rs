//! The host's files, reached without following any link.

pub(crate) mod content;
mod git_index;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::state::{FileState, State};

/// Undo's own unfinished files begin so. The sandbox lets no command touch such a name.
pub(crate) const DRAFT: &str = ".hexward-draft-undo-";

#[cfg(target_os = "linux")]
const HANDLE: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const HANDLE: OFlags = OFlags::NONBLOCK;

#[cfg(target_os = "linux")]
fn open(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let plain = rustix::fs::ResolveFlags::NO_SYMLINKS;
    rustix::fs::openat2(rustix::fs::CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), plain)
}

#[cfg(not(target_os = "linux"))]
fn open(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match path.parent().zip(path.file_name()) {
        Some((above, name)) => {
            rustix::fs::openat(open(above, OFlags::DIRECTORY)?, name, flags, Mode::empty())
        }
        None => rustix::fs::open(path, flags, Mode::empty()),
    }
}

#[cfg(target_os = "linux")]
fn set_mode_of(handle: &OwnedFd, mode: u32) -> rustix::io::Result<()> {
    use std::os::fd::AsRawFd;
    rustix::fs::chmod(format!("/proc/thread-self/fd/{}", handle.as_raw_fd()), as_mode(mode))
}

#[cfg(not(target_os = "linux"))]
fn set_mode_of(handle: &OwnedFd, mode: u32) -> rustix::io::Result<()> {
    rustix::fs::fchmod(handle, as_mode(mode))
}

pub(crate) fn as_mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as _)
}

/// Runs `act`. If the user has closed one of `paths`, or a folder above, to themselves, it is open meanwhile.
fn with_access<T>(paths: &[&Path], act: impl Fn() -> rustix::io::Result<T>) -> rustix::io::Result<T> {
    match act() {
        Err(Errno::ACCESS) => {}
        done => return done,
    }
    let mut opened = Vec::new();
    for path in paths {
        for (height, step) in path.ancestors().enumerate().collect::<Vec<_>>().into_iter().rev() {
            let Ok(handle) = open(step, HANDLE) else { break };
            let state = state_from(&rustix::fs::fstat(&handle)?);
            let needed = match (state.is_folder(), height) {
                (true, 0) => 0o700,
                (true, _) => 0o100,
                (false, _) => 0o400,
            };
            if let Some(mode) = state.mode().filter(|mode| mode & needed != needed)
                && set_mode_of(&handle, mode | needed).is_ok()
            {
                opened.push((handle, mode));
            }
        }
    }
    let done = act();
    opened.iter().rev().try_for_each(|(handle, mode)| set_mode_of(handle, *mode))?;
    done
}

fn split(path: &Path) -> rustix::io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or(Errno::INVAL)
}

/// Acts on a name in its folder.
pub(crate) fn at<T>(
    path: &Path,
    act: impl Fn(&OwnedFd, &OsStr) -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    let (above, name) = split(path)?;
    with_access(&[above], || act(&open(above, HANDLE | OFlags::DIRECTORY)?, name))
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    between(from, to, |from, old, to, new| rustix::fs::renameat(from, old, to, new))
}

pub(crate) fn link(from: &Path, to: &Path) -> io::Result<()> {
    between(from, to, |from, old, to, new| rustix::fs::linkat(from, old, to, new, AtFlags::empty()))
}

fn between(
    from: &Path,
    to: &Path,
    act: impl Fn(OwnedFd, &OsStr, OwnedFd, &OsStr) -> rustix::io::Result<()>,
) -> io::Result<()> {
    let ((from, old), (to, new), flags) = (split(from)?, split(to)?, HANDLE | OFlags::DIRECTORY);
    Ok(with_access(&[from, to], || act(open(from, flags)?, old, open(to, flags)?, new))?)
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    Ok(with_access(&[split(path)?.0], || set_mode_of(&open(path, HANDLE)?, mode))?)
}

/// What is at a path, or `None` if its folder is missing, or is no folder.
pub(crate) fn look(path: &Path) -> io::Result<Option<State>> {
    let found = at(path, |folder, name| match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(State::Absent),
        Ok(found) if FileType::from_raw_mode(found.st_mode) == FileType::Symlink => {
            let target = rustix::fs::readlinkat(folder, name, Vec::new())?;
            Ok(State::Link(OsString::from_vec(target.into_bytes()).into()))
        }
        found => Ok(state_from(&found?)),
    });
    match found {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        found => Ok(Some(found?)),
    }
}

pub(crate) fn state(path: &Path) -> io::Result<State> {
    Ok(look(path)?.unwrap_or(State::Absent))
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn state_from(found: &Stat) -> State {
    let mode = found.st_mode as u32 & 0o7777;
    let time = |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
    match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => State::Folder { mode },
        FileType::Fifo => State::Pipe { mode },
        FileType::RegularFile => State::File(FileState {
            mode,
            size: found.st_size as u64,
            modified: time(found.st_mtime as i64, found.st_mtime_nsec as i64),
            identity: (found.st_dev as u64, found.st_ino as u64),
            names: found.st_nlink as u64,
            owner: (found.st_uid, found.st_gid),
            digest: None,
            changed: time(found.st_ctime as i64, found.st_ctime_nsec as i64),
            occupied: (found.st_size as u64).min((found.st_blocks as u64).saturating_mul(512)),
        }),
        _ => State::Special,
    }
}

/// Opens a regular file for reading.
pub(crate) fn read(path: &Path) -> io::Result<File> {
    let file = File::from(with_access(&[path], || open(path, OFlags::NONBLOCK | OFlags::NOCTTY))?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

pub(crate) struct Child {
    pub(crate) path: PathBuf,
    pub(crate) inode: u64,
    pub(crate) is_folder: bool,
}

pub(crate) fn children(folder: &Path) -> io::Result<Vec<Child>> {
    let mut children = Vec::new();
    for entry in Dir::new(with_access(&[folder], || open(folder, OFlags::DIRECTORY))?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            let path = folder.join(name);
            let is_folder = match entry.file_type() {
                FileType::Unknown => state(&path)?.is_folder(),
                kind => kind == FileType::Directory,
            };
            children.push(Child { path, inode: entry.ino(), is_folder });
        }
    }
    Ok(children)
}

/// Everything below a folder, each folder before what it holds.
pub(crate) fn descendants(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for child in children(&folder)? {
            pending.extend(child.is_folder.then(|| child.path.clone()));
            found.push(child.path);
        }
    }
    Ok(found)
}

/// All but the folders below `tops`, as far as they can be listed. A file does not know its other names.
pub(crate) fn search(tops: &[PathBuf], except: &Path) -> impl Iterator<Item = Child> {
    let mut pending = tops.to_vec();
    let next_folder = move || {
        let listed = children(&pending.pop()?).unwrap_or_default();
        let (folders, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|child| child.is_folder);
        pending.extend(folders.into_iter().map(|folder| folder.path).filter(|folder| folder != except));
        Some(others)
    };
    std::iter::from_fn(next_folder).flatten()
}

/// Whether anybody has the file open or mapped for writing. `None` if the system does not say.
pub(crate) fn has_writer(file: &File) -> Option<bool> {
    is_open_elsewhere(file, true)
}

/// Whether it is certain that nobody else has the file open.
pub(crate) fn is_unused(file: &File) -> bool {
    is_open_elsewhere(file, false) == Some(false)
}

#[cfg(target_os = "linux")]
fn is_open_elsewhere(file: &File, for_writing: bool) -> Option<bool> {
    hexward_sys::lease::is_open_elsewhere(std::os::fd::AsFd::as_fd(file), for_writing).ok()
}

#[cfg(not(target_os = "linux"))]
fn is_open_elsewhere(_: &File, _: bool) -> Option<bool> {
    None
}
