//! Carries out a mount list in the sandbox's mount namespace.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use hexward_protocol::init::Fault;
use hexward_protocol::init::mounts::{Action, Entry, Filesystem, INERT, READ_ONLY};
use hexward_sys::mount;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, UnmountFlags};

/// Carries out `entries` in the new root.
pub(crate) fn fill(root: BorrowedFd, entries: &[Entry]) -> std::result::Result<(), Fault> {
    let users_mask = rustix::process::umask(Mode::empty());
    // An entry changes only what is below its folder, so the next in the same folder can use its descriptor.
    let mut last: Option<(&CStr, Result<OwnedFd>)> = None;
    for (position, entry) in entries.iter().enumerate() {
        last.take_if(|(folder, _)| **folder != *entry.folder);
        let (_, folder) = last.get_or_insert_with(|| (&entry.folder, locate(root, &entry.folder)));
        match folder
            .as_ref()
            .map_err(|cause| *cause)
            .and_then(|folder| carry_out(root, folder.as_fd(), entry))
        {
            Err(Errno::NOENT) if entry.may_vanish => {}
            done => done.map_err(|cause| Fault::at_entry(position, cause))?,
        }
    }
    rustix::process::umask(users_mask);
    Ok(())
}

/// Mounts an empty folder over `/`. Absolute paths still lead into the host's tree until [`enter`].
pub(crate) fn empty_root() -> Result<OwnedFd> {
    rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let options = vec![(c"mode".into(), c"755".into())];
    let root = create(&Filesystem { kind: c"tmpfs".into(), options, attributes: INERT })?;
    mount::attach(root.as_fd(), CWD, c"/")?;
    Ok(root)
}

/// Makes the new root this process's. The host's tree is then out of reach.
pub(crate) fn enter(root: BorrowedFd) -> Result<()> {
    mount::restrict(root, READ_ONLY, false)?;
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(c".", c".")?;
    rustix::mount::unmount(c".", UnmountFlags::DETACH)
}

/// Opens a path without following any link: an earlier command may have planted one in a folder it could write.
pub(crate) fn locate(from: BorrowedFd, path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn carry_out(root: BorrowedFd, folder: BorrowedFd, entry: &Entry) -> Result<()> {
    let name = entry.name.as_c_str();
    let attach = |made: OwnedFd| mount::attach(made.as_fd(), folder, name);
    match &entry.action {
        Action::Folder(mode) => mount::make_folder(folder, name, *mode),
        Action::File(content, mode) => write_file(folder, name, content, *mode),
        Action::UnreadFile(content) => {
            write_file(folder, name, content, Mode::from_raw_mode(0o644))?;
            let last_modification = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT };
            let times = Timestamps { last_access: Timespec::default(), last_modification };
            rustix::fs::utimensat(folder, name, &times, AtFlags::empty())
        }
        Action::MountPoint => match write_file(folder, name, &[], Mode::RUSR) {
            Err(Errno::EXIST) => Ok(()),
            made => made,
        },
        Action::Link(target) => rustix::fs::symlinkat(target, folder, name),
        Action::Bind { source, attributes } => attach(copy_of(root, source, *attributes)?),
        Action::Filesystem(filesystem) => attach(create(filesystem)?),
        Action::Overlay { overlay, private_layer } => {
            attach(create(overlay).or_else(|_| copy_of(root, private_layer, INERT))?)
        }
        Action::Seal => mount::restrict(locate(folder, name)?.as_fd(), READ_ONLY, false),
    }
}

fn write_file(folder: BorrowedFd, name: &CStr, mut content: &[u8], mode: Mode) -> Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(folder, name, flags, mode)?;
    while !content.is_empty() {
        content = content.get(rustix::io::write(&file, content)?..).unwrap_or_default();
    }
    Ok(())
}

fn copy_of(root: BorrowedFd, source: &CStr, attributes: MountAttrFlags) -> Result<OwnedFd> {
    mount::bind(locate(root, source)?.as_fd(), attributes)
}

pub(crate) fn create(Filesystem { kind, options, attributes }: &Filesystem) -> Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        if value.is_empty() {
            rustix::mount::fsconfig_set_flag(&context, key)?;
        } else {
            rustix::mount::fsconfig_set_string(&context, key, value)?;
        }
    }
    rustix::mount::fsconfig_create(&context)?;
    rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, *attributes)
}
