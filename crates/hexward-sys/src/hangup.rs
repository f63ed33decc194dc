//! Having the kernel end processes when a pipe loses its writer.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;
use rustix::process::getpgrp;

use crate::{F_SETSIG, checked};

/// The kernel kills this process's group when the other end of `pipe` is closed, or written to. Unlike the
/// parent-death signal, this outlasts a change of user.
pub fn kill_own_group_with_writer(pipe: BorrowedFd) -> Result<()> {
    let control = |command, value: libc::c_int| {
        // SAFETY: these commands take a number, and touch no memory.
        checked(unsafe { libc::fcntl(pipe.as_raw_fd(), command, value) })
    };
    control(libc::F_SETOWN, -getpgrp().as_raw_nonzero().get())?;
    control(F_SETSIG, libc::SIGKILL)?;
    control(libc::F_SETFL, libc::O_ASYNC).map(drop)
}
