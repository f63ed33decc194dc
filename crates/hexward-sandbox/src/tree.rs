//! Places in a tree, reached without following any link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

/// Names that begin so are hexward's own drafts, and no command may touch one.
pub(crate) const DRAFT: &str = ".hexward-draft-";
/// The largest file whose content is looked at.
pub(crate) const LARGEST_VETTED: u64 = 8 << 20;

pub(crate) struct Place {
    /// Absolute, as the sandbox sees it.
    pub(crate) path: PathBuf,
    pub(crate) folder: OwnedFd,
    /// What is there now. A link is not followed.
    pub(crate) found: Option<Stat>,
}

impl Place {
    /// `folder` stands for the one above the path.
    pub(crate) fn in_folder(folder: OwnedFd, path: PathBuf) -> Result<Self> {
        let found = match rustix::fs::statat(
            &folder,
            path.file_name().ok_or(Errno::INVAL)?,
            AtFlags::SYMLINK_NOFOLLOW,
        ) {
            Err(Errno::NOENT) => None,
            found => Some(found?),
        };
        Ok(Self { path, folder, found })
    }

    /// The host's own, whatever a sandbox shows there. The path has no link in it.
    pub(crate) fn on_host(path: PathBuf) -> Result<Self> {
        let (above, flags) = (path.parent().ok_or(Errno::INVAL)?, OFlags::PATH | OFlags::DIRECTORY);
        Self::in_folder(open_plain(rustix::fs::CWD, above, flags, ResolveFlags::empty())?, path)
    }

    pub(crate) fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub(crate) fn kind(&self) -> Option<FileType> {
        self.found.map(|found| FileType::from_raw_mode(found.st_mode))
    }
}

/// The sandbox's tree seen from outside, or the host's own.
pub(crate) struct Tree {
    pub(crate) root: OwnedFd,
}

impl Tree {
    pub(crate) fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        open_plain(self.root.as_fd(), path, flags, ResolveFlags::IN_ROOT)
    }

    /// The place at a path that is known to have no link in it.
    pub(crate) fn at(&self, path: PathBuf) -> Result<Place> {
        Place::in_folder(
            self.open(path.parent().ok_or(Errno::INVAL)?, OFlags::PATH | OFlags::DIRECTORY)?,
            path,
        )
    }
}

/// Opens a path in which no link may stand.
pub(crate) fn open_plain(
    from: BorrowedFd,
    path: &Path,
    flags: OFlags,
    also: ResolveFlags,
) -> Result<OwnedFd> {
    rustix::fs::openat2(from, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS | also)
}

/// Opens the regular file at a place for reading.
pub(crate) fn open_regular(place: &Place) -> Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(&place.folder, place.name(), flags, Mode::empty())?);
    file.metadata().is_ok_and(|found| found.is_file()).then_some(file).ok_or(Errno::INVAL)
}

/// Puts a new file at a place in one step. No command has ever had that file open.
pub(crate) fn replace(place: &Place, content: &mut impl Read, mode: Mode) -> Result<()> {
    let draft = format!("{DRAFT}{}", rustix::thread::gettid().as_raw_pid());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(&place.folder, &draft, flags, Mode::RUSR)?);
    let done = io::copy(content, &mut file)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
        .and_then(|_| rustix::fs::fchmod(&file, mode))
        .and_then(|()| rustix::fs::renameat(&place.folder, &draft, &place.folder, place.name()));
    if done.is_err() {
        let _ = rustix::fs::unlinkat(&place.folder, &draft, AtFlags::empty());
    }
    done
}

/// The names in an open folder, with what each is.
pub(crate) fn entries(folder: OwnedFd) -> Result<Vec<(OsString, FileType)>> {
    let mut listing = Dir::new(folder)?;
    let mut found = Vec::new();
    while let Some(entry) = listing.read().transpose()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Unknown => FileType::from_raw_mode(
                rustix::fs::statat(listing.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
            ),
            kind => kind,
        };
        found.push((name.to_owned(), kind));
    }
    Ok(found)
}

/// The content of the regular file at a place, unless it is too large.
pub(crate) fn content_of(place: &Place) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    open_regular(place).ok()?.take(LARGEST_VETTED + 1).read_to_end(&mut content).ok()?;
    (content.len() as u64 <= LARGEST_VETTED).then_some(content)
}

pub(crate) fn mode_of(place: &Place) -> Mode {
    Mode::from_raw_mode(place.found.map_or(0o644, |found| found.st_mode & 0o777))
}
