//! Bind mounts and their mount points.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, FileType, Mode};
use rustix::io::{Errno, Result};
use rustix::mount::{MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use crate::checked;

/// A bind mount of `source` and of the mounts below it, with `attributes` added to each. It is not attached yet.
pub fn bind(source: BorrowedFd, attributes: MountAttrFlags) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = rustix::mount::open_tree(source, c"", flags)?;
    restrict(mount.as_fd(), attributes, true)?;
    Ok(mount)
}

/// Attaches a mount at `name` in `place` or, if the name is empty, at `place` itself. A link there is not followed.
pub fn attach(mount: BorrowedFd, place: BorrowedFd, name: &CStr) -> Result<()> {
    let mut flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    flags.set(MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH, name.is_empty());
    rustix::mount::move_mount(mount, c"", place, name, flags)
}

/// Adds `attributes` to a mount, and with `recursive` to the mounts below it.
pub fn restrict(mount: BorrowedFd, attributes: MountAttrFlags, recursive: bool) -> Result<()> {
    // struct mount_attr: what to set, what to clear, propagation, user namespace.
    let request: [u64; 4] = [attributes.bits().into(), 0, 0, 0];
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&request));
    // SAFETY: the path is NUL-terminated and `request` has the size that is passed.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &request, size) })
        .map(drop)
}

/// Makes a folder to mount on, in place of anything else of that name.
pub fn make_folder(folder: BorrowedFd, name: &CStr, mode: Mode) -> Result<()> {
    match rustix::fs::mkdirat(folder, name, mode) {
        Err(Errno::EXIST) => {
            let found = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
            if FileType::from_raw_mode(found.st_mode).is_dir() {
                return Ok(());
            }
            // Only a sandbox's own folders get mount points, so this is what an earlier command left.
            rustix::fs::unlinkat(folder, name, AtFlags::empty())?;
            rustix::fs::mkdirat(folder, name, mode)
        }
        made => made,
    }
}
