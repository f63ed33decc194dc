//! One network namespace for a session's commands, with no daemon to keep it.
//!
//! Each supervisor holds the namespaces open, and says so by a locked file that names its descriptors. The next
//! command opens those through `/proc`. A lock ends with its process, so a file that is not locked is stale.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use hexward_env::files;

#[derive(Default)]
pub(super) struct Loopback {
    joined: Option<(File, File)>,
    /// Locked until this command has said what it keeps, so that two never make a namespace each.
    register: Option<(PathBuf, Lock)>,
}

/// This supervisor's entry. It must go before the descriptors that it names.
pub(super) struct Membership {
    file: PathBuf,
    _lock: Lock,
}

/// Unlocks expressly, because a launcher that was forked meanwhile may still have the descriptor.
pub(super) struct Lock(File);

impl Lock {
    pub fn take(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Loopback {
    /// `session` is the session's folder, unless the command is alone.
    pub fn find(session: Option<PathBuf>) -> io::Result<Self> {
        let Some(folder) = session.map(|session| session.join("loopback")) else {
            return Ok(Self::default());
        };
        files::make_private_folder(&folder)?;
        let lock = Lock::take(File::open(&folder)?)?;
        let joined = fs::read_dir(&folder)?.flatten().find_map(|entry| join(&entry.path()));
        Ok(Self { joined, register: Some((folder, lock)) })
    }

    pub fn namespaces(&self) -> Option<(BorrowedFd<'_>, BorrowedFd<'_>)> {
        self.joined.as_ref().map(|(user, net)| (user.as_fd(), net.as_fd()))
    }

    pub fn keep(self, user: &OwnedFd, net: &OwnedFd) -> io::Result<Option<Membership>> {
        let Some((folder, _lock)) = self.register else { return Ok(None) };
        let file = folder.join(format!("{}-{}-{}", std::process::id(), user.as_raw_fd(), net.as_raw_fd()));
        Ok(Some(Membership { _lock: Lock::take(File::create(&file)?)?, file }))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}

fn join(entry: &Path) -> Option<(File, File)> {
    let member = File::open(entry).ok()?;
    let mut numbers = entry.file_name()?.to_str()?.split('-');
    let pid = numbers.next()?;
    let mut open = |kind: &str| {
        let link = format!("/proc/{pid}/fd/{}", numbers.next()?);
        fs::read_link(&link).ok()?.to_str()?.starts_with(kind).then(|| File::open(link).ok())?
    };
    let namespaces = open("user:[").zip(open("net:["));
    // Checked last: if it is still locked, the descriptors were the member's when they were opened.
    if member.try_lock().is_ok() {
        let _ = fs::remove_file(entry);
        return None;
    }
    namespaces
}
