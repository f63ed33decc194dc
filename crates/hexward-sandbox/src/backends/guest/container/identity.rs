//! Whether a container's mounts are still on the things that they were made for.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hexward_core::sandbox::Origin;
use hexward_env::Sha256;
use rustix::fs::{AtFlags, CWD, FileType, Statx, StatxFlags};

use crate::SandboxError;
use crate::plan::mounts::{Backing, Content, Mount};

fn status(path: &Path) -> Option<Statx> {
    rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BASIC_STATS | StatxFlags::BTIME).ok()
}

fn change_time(path: &Path) -> Option<(i64, u32)> {
    status(path).map(|found| (found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec))
}

/// A mount drops off when the host replaces what it stands on, and goes stale when the host replaces its source.
/// So this covers which file each of those is, as well as the list itself.
pub(super) fn fingerprint(terms: &str, agent: &Path, mounts: &[Mount]) -> Vec<u8> {
    let mut hasher = Sha256::starting_with([]);
    let mut add = |bytes: &[u8]| hasher.update([&bytes.len().to_be_bytes(), bytes].concat());
    add(terms.as_bytes());
    add(&identity(agent, false));
    for mount in mounts {
        let (kind, more, source): (&str, &[u8], _) = match mount.content {
            Content::Host { writable } | Content::Again { writable } => {
                (if writable { "writable" } else { "read-only" }, &[], None)
            }
            Content::Borrowed(source) => ("borrowed", &[], Some(source)),
            Content::Private(kept) => ("private", &[], kept),
            Content::Layered(layer) => ("layered", &[], Some(layer)),
            Content::Text { content, executable } => {
                (if executable { "program" } else { "text" }, content, None)
            }
            Content::Link(target) => ("link", target.as_os_str().as_bytes(), None),
            Content::StandIn(content) => ("stand-in", content, None),
            Content::Hidden { .. } => ("hidden", &[], None),
            Content::Scaffold => ("scaffold", &[], None),
        };
        [mount.path.as_os_str().as_bytes(), kind.as_bytes(), more].into_iter().for_each(&mut add);
        let is_hosts = mount.backing == Backing::Host
            || matches!(mount.content, Content::Host { .. } | Content::Layered(_));
        for path in is_hosts.then_some(mount.path).into_iter().chain(source) {
            add(&identity(path, kind == "writable"));
        }
    }
    hasher.finish().to_vec()
}

/// An inode's number is used again at once, so a time goes with it. A file that is unlinked and linked again
/// shows that only in its change time.
pub(super) fn identity(path: &Path, is_writable: bool) -> Vec<u8> {
    let Some(found) = status(path) else { return Vec::new() };
    let changes = is_writable || FileType::from_raw_mode(found.stx_mode.into()).is_dir();
    let time = if changes { found.stx_btime } else { found.stx_ctime };
    let device = u64::from(found.stx_dev_major) << 32 | u64::from(found.stx_dev_minor);
    [device, found.stx_ino, time.tv_sec as u64, time.tv_nsec.into()].map(u64::to_be_bytes).concat()
}

/// An engine mounts by name and follows links, so a command that runs meanwhile could swap a link in and have
/// any folder of the host mounted. Moving a thing away and back changes its own time and its folder's.
pub(super) struct Stamps<'a>(Vec<(&'a Path, Times)>);

type Times = [Option<(i64, u32)>; 2];

impl<'a> Stamps<'a> {
    pub fn take(mounts: &[Mount<'a>]) -> Result<Self, SandboxError> {
        let inner = mounts.iter().filter(|mount| mount.backing == Backing::Host);
        // hexward's own files may stand on a link of the system's. What git tracks of a hidden file never does.
        let is_own_file = |mount: &Mount| {
            matches!(
                (mount.content, mount.origin),
                (Content::Text { .. }, Origin::Session | Origin::Toolchain)
            )
        };
        let inner: Vec<&Mount> = inner.filter(|mount| !is_own_file(mount)).collect();
        let steps =
            inner.iter().flat_map(|mount| mount.path.ancestors().take_while(|step| *step != mount.base));
        let stamps = Self(steps.map(|path| (path, times(path))).collect());
        match stamps.0.iter().find(|(path, _)| path.is_symlink()) {
            Some((path, _)) => Err(SandboxError::failed(format_args!(
                "{} became a link while the sandbox was being built; try again",
                path.display()
            ))),
            None => Ok(stamps),
        }
    }

    pub fn first_moved(&self) -> Option<&'a Path> {
        let has_moved =
            |(path, before): &&(&Path, Times)| times(path).iter().zip(before).all(|(now, then)| now != then);
        self.0.iter().find(has_moved).map(|(path, _)| *path)
    }
}

fn times(path: &Path) -> Times {
    [change_time(path), path.parent().and_then(change_time)]
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn guarding<'a>(path: &'a Path, base: &'a Path) -> [Mount<'a>; 1] {
        let content = Content::Again { writable: false };
        [Mount { path, content, backing: Backing::Host, base, origin: &Origin::AllowedFolder }]
    }

    #[test]
    fn a_folder_that_is_swapped_for_a_link_is_noticed_even_if_it_is_put_back() {
        let top = tempfile::tempdir().unwrap();
        let (outer, guarded, parked) =
            (top.path().join("a"), top.path().join("a/b"), top.path().join("parked"));
        fs::create_dir_all(&guarded).unwrap();
        let mounts = guarding(&guarded, top.path());
        let stamps = Stamps::take(&mounts).unwrap();
        fs::write(guarded.join("work"), "").unwrap();
        assert_eq!(stamps.first_moved(), None);

        // The clock of file times is coarse, and a container takes longer than one of its ticks.
        hexward_testkit::wait_until("the swap is seen", || {
            fs::rename(&outer, &parked).and_then(|()| std::os::unix::fs::symlink(&parked, &outer)).unwrap();
            assert!(Stamps::take(&mounts).is_err());
            fs::remove_file(&outer).and_then(|()| fs::rename(&parked, &outer)).unwrap();
            stamps.first_moved().is_some()
        });
    }
}
