//! Carries out a mount list in the sandbox's new mount namespace. Nothing here allocates.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use hexward_sys as sys;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};
use serde::{Deserialize, Serialize};

use super::wire::{Fault, Step};

/// One thing to do at a path of the new root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The path's folder, relative to the new root.
    pub(crate) folder: CString,
    pub(crate) name: CString,
    pub(crate) action: Action,
    /// The path belongs to the host, and may have vanished since it was seen.
    pub(crate) may_vanish: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    Folder(#[serde(with = "ModeBits")] Mode),
    File(Vec<u8>, #[serde(with = "ModeBits")] Mode),
    /// A file whose access time shows whether it has been read.
    UnreadFile(Vec<u8>),
    /// An empty file to mount something on, unless there is one.
    MountPoint,
    Link(CString),
    /// Mounts `source`: a host path if it is absolute, otherwise one in the new root.
    Bind {
        source: CString,
        #[serde(with = "AttributeBits")]
        attributes: MountAttrFlags,
    },
    Filesystem(Filesystem),
    /// Mounts an overlay or, where its private layer cannot hold one, only that layer.
    Overlay {
        overlay: Filesystem,
        private_layer: CString,
    },
    /// Makes a mount read-only once all that is below it has been placed.
    Seal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Filesystem {
    pub(crate) kind: CString,
    /// An empty value makes the option a flag.
    pub(crate) options: Vec<(CString, CString)>,
    #[serde(with = "AttributeBits")]
    pub(crate) attributes: MountAttrFlags,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Mode")]
struct ModeBits(#[serde(getter = "Mode::bits")] u32);

impl From<ModeBits> for Mode {
    fn from(bits: ModeBits) -> Self {
        Self::from_bits_retain(bits.0)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MountAttrFlags")]
struct AttributeBits(#[serde(getter = "MountAttrFlags::bits")] u32);

impl From<AttributeBits> for MountAttrFlags {
    fn from(bits: AttributeBits) -> Self {
        Self::from_bits_retain(bits.0)
    }
}

pub(crate) const INERT: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(crate) const READ_ONLY: MountAttrFlags = INERT.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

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
            done => done.map_err(|cause| Fault { step: Step::Mount, entry: position, cause })?,
        }
    }
    rustix::process::umask(users_mask);
    Ok(())
}

/// Mounts an empty folder over `/`. Absolute paths still lead into the host's tree until [`enter`].
pub(super) fn empty_root() -> Result<OwnedFd> {
    rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let root = new_filesystem(c"tmpfs", [(c"mode", c"755")].into_iter(), INERT)?;
    rustix::mount::move_mount(&root, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    Ok(root)
}

/// Makes the new root this process's. The host's tree is then out of reach.
pub(super) fn enter(root: BorrowedFd) -> Result<()> {
    sys::restrict_mount(root, READ_ONLY, false)?;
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
    let attach = |mount: OwnedFd| {
        rustix::mount::move_mount(mount, c"", folder, name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
    };
    match &entry.action {
        Action::Folder(mode) => make_folder(folder, name, *mode),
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
        Action::Filesystem(filesystem) => attach(filesystem.create()?),
        Action::Overlay { overlay, private_layer } => {
            attach(overlay.create().or_else(|_| copy_of(root, private_layer, INERT))?)
        }
        Action::Seal => sys::restrict_mount(locate(folder, name)?.as_fd(), READ_ONLY, false),
    }
}

pub(crate) fn make_folder(folder: BorrowedFd, name: &CStr, mode: Mode) -> Result<()> {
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

fn write_file(folder: BorrowedFd, name: &CStr, mut content: &[u8], mode: Mode) -> Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(folder, name, flags, mode)?;
    while !content.is_empty() {
        content = content.get(rustix::io::write(&file, content)?..).unwrap_or_default();
    }
    Ok(())
}

fn copy_of(root: BorrowedFd, source: &CStr, attributes: MountAttrFlags) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = rustix::mount::open_tree(locate(root, source)?, c"", flags)?;
    sys::restrict_mount(mount.as_fd(), attributes, true)?;
    Ok(mount)
}

impl Filesystem {
    fn create(&self) -> Result<OwnedFd> {
        let options = self.options.iter().map(|(key, value)| (key.as_c_str(), value.as_c_str()));
        new_filesystem(&self.kind, options, self.attributes)
    }
}

fn new_filesystem<'a>(
    kind: &CStr,
    options: impl Iterator<Item = (&'a CStr, &'a CStr)>,
    attributes: MountAttrFlags,
) -> Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        if value.is_empty() {
            rustix::mount::fsconfig_set_flag(&context, key)?;
        } else {
            rustix::mount::fsconfig_set_string(&context, key, value)?;
        }
    }
    rustix::mount::fsconfig_create(&context)?;
    rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}
