//! Adding up the files in folders that a command may be changing meanwhile.

use std::collections::HashSet;
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};

/// What a name costs at least, so that empty files cannot use up the file system's inodes.
pub(super) const LEAST_BYTES: u64 = 4096;
/// Each level takes a descriptor. What lies deeper cannot be measured, and counts as too much.
const DEEPEST: usize = 400;
const NAMES_BETWEEN_BREAKS: u64 = 256;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub(super) struct Walk<'a> {
    pub(super) largest_file: u64,
    pub(super) is_too_deep: bool,
    /// The sandbox covers a folder that it cannot look into, so nothing in a closed one could ever be deleted.
    pub(super) leaves_folders_open: bool,
    /// By device and inode: the folders that are left out, and the files with several names that have been counted.
    passed: HashSet<(u64, u64)>,
    names: u64,
    /// Called now and then, for what cannot wait until the end.
    meanwhile: &'a mut dyn FnMut(),
}

impl<'a> Walk<'a> {
    pub(super) fn without(folders: &[PathBuf], meanwhile: &'a mut dyn FnMut()) -> Self {
        let passed = folders
            .iter()
            .filter_map(|folder| rustix::fs::stat(folder).ok())
            .map(|found| identity(&found))
            .collect();
        Self { largest_file: 0, is_too_deep: false, leaves_folders_open: false, passed, names: 0, meanwhile }
    }

    /// What is in the folder, also if it was named as one to leave out.
    pub(super) fn bytes_in(&mut self, folder: &Path) -> u64 {
        let opened = rustix::fs::openat(
            CWD,
            folder,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        );
        opened.map_or(0, |folder| self.below(&folder, 0))
    }

    fn below(&mut self, folder: &OwnedFd, depth: usize) -> u64 {
        if depth > DEEPEST {
            self.is_too_deep = true;
            return 0;
        }
        let opened_up = OpenedUp::if_closed(folder.as_fd());
        let Ok(listing) = rustix::fs::openat(folder, c".", FOLDER, Mode::empty()).and_then(Dir::new) else {
            return 0;
        };
        let entries =
            listing.map_while(Result::ok).filter(|entry| ![c".", c".."].contains(&entry.file_name()));
        let bytes = entries.map(|entry| self.entry(folder, entry.file_name(), depth)).sum();
        if let Some(opened_up) = opened_up.filter(|_| bytes == 0 || !self.leaves_folders_open) {
            opened_up.close();
        }
        bytes
    }

    fn entry(&mut self, folder: &OwnedFd, name: &CStr, depth: usize) -> u64 {
        self.names += 1;
        if self.names.is_multiple_of(NAMES_BETWEEN_BREAKS) {
            (self.meanwhile)();
        }
        let Ok(found) = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return 0 };
        let own = occupied(&found).max(LEAST_BYTES);
        if !FileType::from_raw_mode(found.st_mode).is_dir() {
            self.largest_file = self.largest_file.max(found.st_size.unsigned_abs());
            return if found.st_nlink > 1 && !self.passed.insert(identity(&found)) { 0 } else { own };
        }
        if self.passed.contains(&identity(&found)) {
            return 0;
        }
        let inner = rustix::fs::openat(folder, name, FOLDER | OFlags::PATH, Mode::empty());
        own + inner.map_or(0, |inner| self.below(&inner, depth + 1))
    }
}

pub(super) fn occupied(file: &Stat) -> u64 {
    u64::try_from(file.st_blocks).unwrap_or(0) * 512
}

pub(super) fn identity(file: &Stat) -> (u64, u64) {
    (file.st_dev, file.st_ino)
}

/// A folder that a command has closed to its owner, and that has been made readable.
struct OpenedUp<'a>(BorrowedFd<'a>, Mode);

impl<'a> OpenedUp<'a> {
    const NEEDED: Mode = Mode::RUSR.union(Mode::XUSR);

    fn if_closed(folder: BorrowedFd<'a>) -> Option<Self> {
        let mode = mode_of(folder)
            .filter(|mode| !mode.contains(Self::NEEDED) && !rustix::process::geteuid().is_root())?;
        set_mode(folder, mode | Self::NEEDED).then_some(Self(folder, mode))
    }

    fn close(self) {
        if mode_of(self.0) == Some(self.1 | Self::NEEDED) {
            set_mode(self.0, self.1);
        }
    }
}

fn mode_of(folder: BorrowedFd) -> Option<Mode> {
    rustix::fs::fstat(folder).ok().map(|found| Mode::from_raw_mode(found.st_mode))
}

/// Not by its name, which may be a link by now.
fn set_mode(folder: BorrowedFd, mode: Mode) -> bool {
    rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), mode).is_ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn every_name_costs_something_and_nothing_counts_twice() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let at = |name| top.path().join(name);
        let measure = || Walk::without(&[at("log")], &mut || {}).bytes_in(top.path());
        fs::create_dir(at("log")).unwrap();
        for large in [at("log/records"), at("data"), outside.path().join("theirs")] {
            fs::write(large, [1; 1 << 16]).unwrap();
        }
        fs::hard_link(at("data"), at("again")).unwrap();
        assert_eq!(measure(), 1 << 16);

        fs::write(at("empty"), "").unwrap();
        fs::File::create(at("sparse")).unwrap().set_len(1 << 30).unwrap();
        std::os::unix::fs::symlink(outside.path(), at("link")).unwrap();
        assert_eq!(measure(), (1 << 16) + 3 * LEAST_BYTES);
    }
}
