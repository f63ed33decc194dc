//! Opening the very file that was judged.
//!
//! The judged path has no link in it. Each of its names is opened from the folder before it without following
//! links, so a link that is swapped in afterwards makes the call fail rather than lead elsewhere.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

const LARGEST: u64 = 64 << 20;
const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
#[cfg(target_os = "linux")]
const FOLDER: OFlags = NO_LINK.union(OFlags::DIRECTORY).union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = NO_LINK.union(OFlags::DIRECTORY);

/// A name in a folder that is held open.
pub(super) struct JudgedFile<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> JudgedFile<'a> {
    pub(super) fn at(real: &'a Path, make_folders: bool) -> io::Result<Self> {
        let (Some(parent), Some(name)) = (real.parent(), real.file_name()) else {
            return Err(Errno::ISDIR.into());
        };
        let mut folder = openat(CWD, "/", FOLDER, Mode::empty())?;
        for part in parent.components().filter(|part| *part != Component::RootDir) {
            let enter = || openat(&folder, part.as_os_str(), FOLDER, Mode::empty());
            let entered = match enter() {
                Err(Errno::NOENT) if make_folders => {
                    match mkdirat(&folder, part.as_os_str(), Mode::from_raw_mode(0o777)) {
                        Ok(()) | Err(Errno::EXIST) => enter(),
                        Err(error) => Err(error),
                    }
                }
                entered => entered,
            };
            folder = entered.map_err(explained)?;
        }
        Ok(Self { folder, name })
    }

    pub(super) fn open(&self) -> io::Result<File> {
        let file = File::from(
            openat(&self.folder, self.name, NO_LINK | OFlags::NONBLOCK, Mode::empty()).map_err(explained)?,
        );
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        let file = self.open()?;
        if file.metadata()?.len() > LARGEST {
            return Err(io::Error::other("it is larger than 64 MB; read a part of it with a shell command"));
        }
        let mut content = Vec::new();
        file.take(LARGEST).read_to_end(&mut content)?;
        Ok(content)
    }

    /// The file, open for writing, if it has further names.
    pub(super) fn open_if_linked(&self) -> Option<File> {
        let found = statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let is_linked = FileType::from_raw_mode(found.st_mode) == FileType::RegularFile && found.st_nlink > 1;
        let open =
            || openat(&self.folder, self.name, NO_LINK | OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty());
        is_linked.then(open)?.ok().map(File::from)
    }

    /// Puts a new file in its place, so that nothing is written through a hard link either.
    pub(super) fn replace(&self, mut content: impl Read) -> io::Result<()> {
        let permissions = match statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(old) if FileType::from_raw_mode(old.st_mode) == FileType::RegularFile => Some(old.st_mode),
            Ok(_) => return Err(io::Error::other("it is not a regular file")),
            Err(Errno::NOENT) => None,
            Err(error) => return Err(error.into()),
        };
        let draft = format!(".hexward-{:x}", getrandom::u64().map_err(io::Error::other)?);
        let flags = NO_LINK | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut file = File::from(openat(&self.folder, &draft, flags, Mode::from_raw_mode(0o666))?);
        #[allow(clippy::useless_conversion, reason = "a mode is narrower on macOS")]
        let kept = permissions
            .map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(u32::from(mode) & 0o777)));
        let written = kept.and_then(|()| io::copy(&mut content, &mut file));
        let placed = written.and_then(|_| Ok(renameat(&self.folder, &draft, &self.folder, self.name)?));
        if placed.is_err() {
            // The first fault is the one to report.
            let _ = unlinkat(&self.folder, &draft, AtFlags::empty());
        }
        placed
    }
}

fn explained(error: Errno) -> io::Error {
    match error {
        Errno::LOOP | Errno::NOTDIR => {
            io::Error::other("a part of the path is no folder, or became a link after it was judged")
        }
        other => other.into(),
    }
}
