//! The file system's append-only attribute, which `chattr +a` sets.

use std::fs::File;
use std::io;

/// Changing it takes `CAP_LINUX_IMMUTABLE`, and a file system that has it.
#[cfg(target_os = "linux")]
pub(super) fn set(file: &File, on: bool) -> io::Result<()> {
    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

    let mut flags = ioctl_getflags(file)?;
    if flags.contains(IFlags::APPEND) != on {
        flags.set(IFlags::APPEND, on);
        ioctl_setflags(file, flags)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn set(_: &File, _: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
