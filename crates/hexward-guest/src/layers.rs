//! Mounts overlays on the host for an engine that has none, where only that engine sees them.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;

/// The words are a count, that many times a lower, upper and work folder and a mount point, and then a command.
pub(crate) fn mount_and_become(words: &[OsString]) -> io::Result<()> {
    let parse = || {
        let (count, rest) = words.split_first()?;
        let (layers, command) =
            rest.split_at_checked(count.to_str()?.parse::<usize>().ok()?.checked_mul(4)?)?;
        Some((layers.as_chunks().0, command.split_first()?))
    };
    let (layers, (program, arguments)) = parse().ok_or(io::ErrorKind::InvalidInput)?;
    enter_own_namespace()?;
    for [lower, upper, work, point] in layers {
        let escaped = |path: &OsString| -> Vec<u8> {
            let bytes = path.as_bytes().iter();
            bytes
                .flat_map(|byte| b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]))
                .collect()
        };
        let [low, up, workshop] = [lower, upper, work].map(escaped);
        let options = CString::new(
            [&b"userxattr,lowerdir="[..], &low, b",upperdir=", &up, b",workdir=", &workshop].concat(),
        )?;
        // Where overlays do not work, a command gets only its private layer.
        rustix::mount::mount("overlay", point, "overlay", MountFlags::empty(), options.as_c_str())
            .or_else(|_| rustix::mount::mount_bind(upper, point))?;
    }
    Err(Command::new(program).args(arguments).exec())
}

fn enter_own_namespace() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let flags =
        if user.is_root() { UnshareFlags::NEWNS } else { UnshareFlags::NEWNS | UnshareFlags::NEWUSER };
    #[expect(deprecated, reason = "it is unsound only with the flag FILES")]
    rustix::thread::unshare(flags)?;
    if !user.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}
