//! Safe wrappers for the system calls that `rustix` does not offer safely, and for those that several of the
//! programs make alike. All of hexward's `unsafe` is here.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, reason = "the one crate that makes raw system calls")]

pub mod hangup;
pub mod landlock;
pub mod lease;
pub mod mount;
pub mod netlink;
pub mod privileges;
pub mod process;
pub mod seccomp;
pub mod signal;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};

const F_SETSIG: libc::c_int = 10;

/// Turns C's "-1 and errno" into a `Result`.
fn checked(returned: impl Into<i64>) -> Result<i64> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

/// Takes ownership of the descriptor that a system call has just returned.
fn new_descriptor(returned: impl Into<i64>) -> Result<OwnedFd> {
    let number = checked(returned)? as RawFd;
    // SAFETY: every caller passes the result of a call that makes a descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

fn filter_program(program: &[libc::sock_filter]) -> Result<libc::sock_fprog> {
    let len = u16::try_from(program.len()).map_err(|_| Errno::INVAL)?;
    Ok(libc::sock_fprog { len, filter: program.as_ptr().cast_mut() })
}

/// Whether some process has open for writing the file that this one has open only for reading.
pub fn has_writer(file: BorrowedFd) -> Result<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: both requests take an integer.
    let control =
        |request, value: libc::c_int| checked(unsafe { libc::fcntl(file.as_raw_fd(), request, value) });
    // A writer that comes while the lease is held raises a signal, and this one is ignored by default.
    control(F_SETSIG, libc::SIGURG)?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Err(Errno::AGAIN) => Ok(true),
        leased => leased.and_then(|_| control(libc::F_SETLEASE, libc::F_UNLCK)).map(|_| false),
    }
}

/// The user namespace that owns another namespace.
pub fn owner_of_namespace(namespace: BorrowedFd) -> Result<OwnedFd> {
    // SAFETY: this request takes no argument.
    new_descriptor(unsafe { libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) })
}

/// Has a socket receive only the packets that `program` accepts.
pub fn attach_socket_filter(socket: BorrowedFd, program: &[libc::sock_filter]) -> io::Result<()> {
    let program = filter_program(program)?;
    let (value, size) = ((&raw const program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: `program` points at instructions that outlive the call, and the kernel copies them.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, size)
    })?;
    Ok(())
}
