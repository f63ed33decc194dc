//! The mounts by which a command sees held changes.
//!
//! A deleted file is the hard case, since a mount can replace a name but not remove it. The kernel answers "no such
//! file" for a setting in `/proc/sys` that has ceased to exist, also where that is mounted. So a setting of a new
//! network's loopback is mounted over the file, and the loopback is then renamed.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hexward_protocol::init::mounts::{Filesystem, HeldContent, HeldMount, INERT, READ_ONLY};
use hexward_sys::netlink::Loopback;
use hexward_sys::{mount, process};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::UnmountFlags;
use rustix::thread::UnshareFlags;

use crate::mounts::{create, locate};

const SETTING_OF_LOOPBACK: &CStr = c"/proc/sys/net/ipv4/conf/lo/tag";

/// Mounts that are made, and not attached yet.
pub(crate) struct Prepared<'a>(Vec<(&'a HeldMount, OwnedFd)>);

impl<'a> Prepared<'a> {
    pub(crate) fn new(held: &'a [HeldMount]) -> Result<Self> {
        if !held.is_empty() {
            // Only a mount of one's own namespace can be copied.
            let network =
                if held.iter().any(is_absent) { UnshareFlags::NEWNET } else { UnshareFlags::empty() };
            process::enter_new_namespaces(UnshareFlags::NEWNS | network)?;
        }
        held.iter().map(|one| Ok((one, make(one)?))).collect::<Result<_>>().map(Self)
    }

    /// Returns the overlays.
    pub(crate) fn attach(self, root: BorrowedFd) -> io::Result<Vec<OwnedFd>> {
        for (held, made) in &self.0 {
            let path = Path::new(OsStr::from_bytes(held.path.to_bytes()));
            let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
            let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
            let folder =
                rustix::fs::openat2(root, above, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), within)?;
            let name = CString::new(name.as_bytes())?;
            lift_if_deleted(folder.as_fd(), &name)?;
            mount::attach(made.as_fd(), folder.as_fd(), &name)?;
        }
        if self.0.iter().any(|(held, _)| is_absent(held)) {
            Loopback::open()?.rename("gone")?;
        }
        let overlays =
            self.0.into_iter().filter(|(held, _)| matches!(held.content, HeldContent::Overlay { .. }));
        Ok(overlays.map(|(_, made)| made).collect())
    }
}

fn is_absent(held: &HeldMount) -> bool {
    matches!(held.content, HeldContent::Absent)
}

fn make(HeldMount { path, content }: &HeldMount) -> Result<OwnedFd> {
    match content {
        HeldContent::File(source) => mount::bind(locate(CWD, source)?.as_fd(), INERT),
        HeldContent::Absent => mount::bind(locate(CWD, SETTING_OF_LOOPBACK)?.as_fd(), READ_ONLY),
        HeldContent::Overlay { layer, work } => {
            // By descriptors, so that no link is followed which a command puts on the way meanwhile.
            let folders = [
                (c"lowerdir", locate(CWD, path)?),
                (c"upperdir", locate(CWD, layer)?),
                (c"workdir", locate(CWD, work)?),
            ];
            let mut options =
                vec![(c"userxattr".into(), CString::default()), (c"volatile".into(), CString::default())];
            for (key, folder) in &folders {
                let entry = CString::new(format!("/proc/self/fd/{}", folder.as_raw_fd()));
                options.push(((*key).into(), entry.map_err(|_| Errno::INVAL)?));
            }
            create(&Filesystem { kind: c"overlay".into(), options, attributes: INERT })
        }
    }
}

/// Nothing can be mounted on a deleted file. The cover of a hidden file is never one, and so stays below.
fn lift_if_deleted(folder: BorrowedFd, name: &CStr) -> Result<()> {
    match rustix::fs::fstat(locate(folder, name)?) {
        Ok(found) if found.st_nlink > 0 => Ok(()),
        Ok(_) | Err(Errno::NOENT) => {
            rustix::process::fchdir(folder)?;
            rustix::mount::unmount(name, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
        }
        Err(cause) => Err(cause),
    }
}
