//! Mounts on the host, where only one engine sees them, what that engine cannot mount or mounts slowly.

use std::ffi::{CString, OsString};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use hexward_protocol::guest::mounts::{BindMount, TREES, Tree, UNMOUNTABLE};
use hexward_sys::{mount, privileges};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;

/// Mounts the trees that the working folder lists, and becomes the command.
pub(crate) fn mount_and_become(command: &[OsString]) -> io::Result<()> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let trees: Vec<Tree> = serde_json::from_slice(&fs::read(TREES)?)?;
    enter_own_namespace()?;
    let naming = |path: &Path, cause| io::Error::other(format!("{UNMOUNTABLE} {}: {cause}", path.display()));
    for tree in &trees {
        let top = mount_tree(tree).map_err(|cause| naming(&tree.source, cause))?;
        for bind_mount in &tree.bind_mounts {
            mount_inside(&top, bind_mount)
                .map_err(|cause| naming(&tree.source.join(&bind_mount.below), cause))?;
        }
    }
    Err(Command::new(program).args(arguments).exec())
}

fn mount_tree(tree: &Tree) -> Result<OwnedFd, Errno> {
    match &tree.layer {
        None => rustix::mount::mount_bind_recursive(&tree.source, &tree.point)?,
        Some([upper, work]) => {
            let [low, up, work] = [&tree.source, upper, work].map(|path| escaped(path));
            let options = [&b"userxattr,lowerdir="[..], &low, b",upperdir=", &up, b",workdir=", &work];
            let options = CString::new(options.concat()).map_err(|_| Errno::INVAL)?;
            // Where overlays do not work, a command gets only its private layer.
            rustix::mount::mount("overlay", &tree.point, "overlay", MountFlags::empty(), options.as_c_str())
                .or_else(|_| rustix::mount::mount_bind(upper, &tree.point))?;
        }
    }
    rustix::fs::open(&tree.point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

fn mount_inside(top: &OwnedFd, bind_mount: &BindMount) -> Result<(), Errno> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    // A command that runs meanwhile could swap a link in, and have the engine's own program mounted over.
    let place = rustix::fs::openat2(top, &bind_mount.below, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let mut attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
    attributes.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !bind_mount.writable);
    let source = rustix::fs::open(&bind_mount.source, flags, Mode::empty())?;
    let mounted = mount::bind(source.as_fd(), attributes)?;
    mount::attach(mounted.as_fd(), place.as_fd(), c"")?;
    if bind_mount.writable {
        return Ok(());
    }
    // What the host mounts inside it later would be writable.
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change(format!("/proc/self/fd/{}", mounted.as_raw_fd()), private)
}

fn escaped(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes().iter();
    bytes.flat_map(|byte| b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte])).collect()
}

fn enter_own_namespace() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let flags =
        if user.is_root() { UnshareFlags::NEWNS } else { UnshareFlags::NEWNS | UnshareFlags::NEWUSER };
    #[expect(deprecated, reason = "it is unsound only with the flag FILES")]
    rustix::thread::unshare(flags)?;
    if !user.is_root() {
        privileges::map_identity(user, group)?;
    }
    Ok(rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}
