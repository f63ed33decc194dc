//! Asking the kernel whether anybody else has a file open.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::{Errno, Result};

use crate::{F_SETSIG, checked};

/// Whether any other descriptor or mapping holds the file, or holds it `for_writing`. The kernel grants a lease only
/// if none does. `file` must be open for reading alone. Fails for another user's file, and where there are no leases.
pub fn is_open_elsewhere(file: BorrowedFd, for_writing: bool) -> Result<bool> {
    let control = |command, value: libc::c_int| {
        // SAFETY: these commands take a number, and touch no memory.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })
    };
    // Whoever opens the file meanwhile causes a signal. The usual one would end this process; this one is ignored.
    control(F_SETSIG, libc::SIGURG)?;
    match control(libc::F_SETLEASE, if for_writing { libc::F_RDLCK } else { libc::F_WRLCK }) {
        Err(Errno::AGAIN) => Ok(true),
        leased => leased.and_then(|_| control(libc::F_SETLEASE, libc::F_UNLCK)).map(|_| false),
    }
}
