//! Descriptors that a session's commands share, with no daemon to keep them.
//!
//! Each supervisor holds them open, and says so by a locked file that names them. The next command opens them
//! through `/proc`. A lock ends with its process, so a file that is not locked is stale.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

/// Unlocks expressly, because a launcher that was forked meanwhile may still have the descriptor.
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn take(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// This supervisor's entry. It must go before the descriptors that it names.
pub(crate) struct Membership {
    file: PathBuf,
    _lock: Lock,
}

impl Membership {
    pub(crate) fn enter(folder: &Path, [one, other]: [BorrowedFd<'_>; 2]) -> io::Result<Self> {
        let file = folder.join(format!("{}-{}-{}", std::process::id(), one.as_raw_fd(), other.as_raw_fd()));
        Ok(Self { _lock: Lock::take(File::create(&file)?)?, file })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}

/// Each member's descriptors, if they are of these kinds, such as `net`. A pipe is opened for writing.
pub(crate) fn held_in(folder: &Path, kinds: [&str; 2]) -> impl Iterator<Item = (File, File)> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(move |entry| held_by(&entry.path(), kinds))
}

fn held_by(entry: &Path, [one, other]: [&str; 2]) -> Option<(File, File)> {
    let member = File::open(entry).ok()?;
    let mut numbers = entry.file_name()?.to_str()?.split('-');
    let pid = numbers.next()?;
    let mut open = |kind: &str| {
        let link = format!("/proc/{pid}/fd/{}", numbers.next()?);
        fs::read_link(&link).ok()?.to_str()?.strip_prefix(kind)?.strip_prefix(":[")?;
        OpenOptions::new().read(kind != "pipe").write(kind == "pipe").open(link).ok()
    };
    let held = open(one).zip(open(other));
    // Checked last: if it is still locked, the descriptors were the member's when they were opened.
    if member.try_lock().is_ok() {
        let _ = fs::remove_file(entry);
        return None;
    }
    held
}
