//! The steps by which a sandbox's root is built.

use std::ffi::CString;

use rustix::fs::Mode;
use rustix::mount::MountAttrFlags;
use serde::{Deserialize, Serialize};

/// One thing to do at a path of the new root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The path's folder, relative to the new root.
    pub folder: CString,
    /// The path's last name.
    pub name: CString,
    /// What to do there.
    pub action: Action,
    /// The path belongs to the host, and may have vanished since it was seen.
    pub may_vanish: bool,
}

/// What an [`Entry`] makes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// A folder, unless there is one.
    Folder(#[serde(with = "ModeBits")] Mode),
    /// A file with this content.
    File(Vec<u8>, #[serde(with = "ModeBits")] Mode),
    /// A file whose access time shows whether it has been read.
    UnreadFile(Vec<u8>),
    /// An empty file to mount something on, unless there is one.
    MountPoint,
    /// A symbolic link to this target.
    Link(CString),
    /// Mounts `source`: a host path if it is absolute, otherwise one in the new root.
    Bind {
        /// What to show.
        source: CString,
        /// Added to the mount, and to those below it.
        #[serde(with = "AttributeBits")]
        attributes: MountAttrFlags,
    },
    /// Mounts a new file system.
    Filesystem(Filesystem),
    /// Mounts an overlay or, where its private layer cannot hold one, only that layer.
    Overlay {
        /// The first choice.
        overlay: Filesystem,
        /// Its upper folder.
        private_layer: CString,
    },
    /// Makes a mount read-only once all that is below it has been placed.
    Seal,
}

/// Shows a command what is held for one path, in place of the host's file or folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldMount {
    /// Absolute, and the same in the sandbox and on the host.
    pub path: CString,
    /// What to show.
    pub content: HeldContent,
}

/// The paths are the host's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HeldContent {
    /// This file or link.
    File(CString),
    /// The host's folder, with every change going to a layer.
    Overlay {
        /// Its upper folder.
        layer: CString,
        /// An empty folder beside that.
        work: CString,
    },
    /// No such file, although the host has one.
    Absent,
}

/// A new file system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filesystem {
    /// Its type, such as `tmpfs`.
    pub kind: CString,
    /// An empty value makes the option a flag.
    pub options: Vec<(CString, CString)>,
    /// Those of its mount.
    #[serde(with = "AttributeBits")]
    pub attributes: MountAttrFlags,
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

/// No set-id programs and no devices.
pub const INERT: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
/// The same, and no writing.
pub const READ_ONLY: MountAttrFlags = INERT.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
