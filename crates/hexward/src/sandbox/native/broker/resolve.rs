//! Finding the place that a call names, as the caller sees it.
//!
//! The result is a path without links and an open descriptor of its folder. The broker judges that path and
//! acts through that descriptor, so nothing that the caller changes meanwhile can redirect it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::RawFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::request::Named;
use crate::sandbox::warden::tree::{Place, Tree};

/// The kernel gives up after as many links.
const MOST_LINKS: usize = 40;

/// Why a name leads to no place.
pub(super) enum Astray {
    /// A folder on the way is not in the sandbox; this is the whole path.
    Missing(PathBuf),
    /// Anything else, which the kernel will report in its own words.
    Other,
}

impl From<Errno> for Astray {
    fn from(_: Errno) -> Self {
        Self::Other
    }
}

impl Tree {
    pub(super) fn find(
        &self,
        thread: Pid,
        named: &Named,
        follow: bool,
    ) -> std::result::Result<Place, Astray> {
        let path = if named.path.is_absolute() {
            named.path.clone()
        } else {
            behind_descriptor(thread, named.from).ok_or(Astray::Other)?.join(&named.path)
        };
        // Nearly every path has neither a link nor `..`, and then one call finds its folder.
        if !path.components().any(|part| part == Component::ParentDir)
            && let Ok(place) = self.at(path.components().collect())
            && !(follow && place.kind() == Some(FileType::Symlink))
        {
            return Ok(place);
        }
        Ok(self.at(self.walk(thread, &path, follow)?)?)
    }

    fn walk(&self, thread: Pid, path: &Path, follow: bool) -> std::result::Result<PathBuf, Astray> {
        let last_first = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
        let (mut real, mut pending, mut links) = (PathBuf::from("/"), last_first(path), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                real.pop();
            } else if name != "." {
                real.push(name);
            }
            if real.parent().is_none() || (pending.is_empty() && !follow) {
                continue;
            }
            let target = match self.link_target(thread, &real) {
                Ok(Some(target)) if links < MOST_LINKS => target,
                Ok(None) => continue,
                Err(Errno::NOENT) if pending.is_empty() => continue,
                Err(Errno::NOENT) if !pending.iter().any(|name| name == "..") => {
                    return Err(Astray::Missing(
                        real.iter().chain(pending.iter().rev().map(OsString::as_os_str)).collect(),
                    ));
                }
                _ => return Err(Astray::Other),
            };
            links += 1;
            real.pop();
            pending.extend(last_first(&target));
        }
        Ok(real)
    }

    fn link_target(&self, thread: Pid, path: &Path) -> Result<Option<PathBuf>> {
        // "Self" would mean the broker, so the caller's own entries are read from the host's /proc.
        if let Some(below) = below_own_process(path) {
            let target = fs::read_link(Path::new(&format!("/proc/{}", thread.as_raw_pid())).join(below)).ok();
            return target
                .map(|target| if target.is_absolute() { Ok(target) } else { Err(Errno::NXIO) })
                .transpose();
        }
        let entry = self.open(path, OFlags::PATH | OFlags::NOFOLLOW)?;
        let target = rustix::fs::readlinkat(entry, c"", Vec::new()).ok();
        Ok(target
            .map(|target| std::os::unix::ffi::OsStringExt::from_vec(target.into_bytes()))
            .map(|text: OsString| text.into()))
    }
}

/// The rest of a path that begins at the caller's own folder in `/proc`.
pub(super) fn below_own_process(path: &Path) -> Option<&Path> {
    ["/proc/self", "/proc/thread-self"].iter().find_map(|own| path.strip_prefix(own).ok())
}

/// The entry in the host's `/proc` for one of a thread's descriptors, or for its working folder.
pub(super) fn descriptor_entry(thread: Pid, number: RawFd) -> PathBuf {
    let thread = thread.as_raw_pid();
    if number == libc::AT_FDCWD {
        format!("/proc/{thread}/cwd")
    } else {
        format!("/proc/{thread}/fd/{number}")
    }
    .into()
}

fn behind_descriptor(thread: Pid, number: RawFd) -> Option<PathBuf> {
    fs::read_link(descriptor_entry(thread, number)).ok().filter(|path| path.is_absolute())
}
