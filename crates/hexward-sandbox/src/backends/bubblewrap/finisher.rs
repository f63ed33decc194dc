//! Does from outside what bwrap has no option for, and its first process no capability.
//!
//! It also lays the covers: the mounts that only hide or guard a part of what bwrap has shown. bwrap reads the whole
//! mount table again for each mount, and follows a link that stands in its place.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use hexward_sys as sys;
use hexward_sys::process;
use hexward_sys::signal::Signals;
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::MountAttrFlags;
use rustix::process::Pid;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::backends::native::launch::init::open_listeners;
use crate::backends::native::launch::mounts::{Entry, fill, locate};
use crate::backends::native::launch::wire::{Fault, Line, Message, Step};
use crate::plan::mounts::{Backing, Content, Mount};

/// The host's own, which bwrap mounts one by one.
const DEVICES: [&CStr; 7] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty", c"/dev/console"];

/// Parts a list into bwrap's mounts and the covers. What has one of bwrap's below it must come first, and is bwrap's.
pub(super) fn part<'a>(mounts: &[Mount<'a>]) -> (Vec<Mount<'a>>, Vec<Mount<'a>>) {
    let (mut bwraps, mut covers): (Vec<Mount>, Vec<Mount>) = Default::default();
    for mount in mounts.iter().rev() {
        let is_cover = mount.backing == Backing::Host
            && matches!(
                mount.content,
                Content::Again { .. } | Content::Hidden { .. } | Content::Text { .. } | Content::StandIn(_)
            )
            && bwraps.last().is_none_or(|next| !next.path.starts_with(mount.path));
        if is_cover { &mut covers } else { &mut bwraps }.push(*mount);
    }
    bwraps.reverse();
    covers.reverse();
    (bwraps, covers)
}

/// A copy of this process, which never allocates. Dropping this waits until it has gone.
pub(super) struct Finisher {
    pid: Pid,
    line: Line,
}

impl Finisher {
    /// It sets to work when the first process, at the other end of `first`, sends its namespaces.
    pub(super) fn start(first: &Line, network: Option<BorrowedFd>, covers: &[Entry]) -> Result<Self, Errno> {
        let (line, theirs) = Line::pair()?;
        let used = [first.as_fd(), theirs.as_fd()].into_iter().chain(network);
        let mut kept: Vec<i32> = used.map(|descriptor| descriptor.as_raw_fd()).collect();
        kept.sort_unstable();
        let _blocked = Signals::ALL.block();
        let pid = process::clone(0, || {
            // A copy of another sandbox's line would keep that sandbox alive.
            let _ = process::close_all_but(&kept);
            if let Some((Message::Ready, [Some(net), Some(mounts)])) = first.receive() {
                let finished = finish(&net, &mounts, network, covers);
                theirs.send(finished.map_or_else(Message::Failed, |()| Message::Confined), &[]);
            }
            0
        })?;
        Ok(Self { pid, line })
    }

    /// Waits for the walls. `None` if bwrap has made no sandbox.
    pub(super) fn outcome(&self) -> Option<Result<(), Fault>> {
        match self.line.receive()? {
            (Message::Confined, _) => Some(Ok(())),
            (Message::Failed(fault), _) => Some(Err(fault)),
            _ => None,
        }
    }
}

impl Drop for Finisher {
    fn drop(&mut self) {
        process::reap(self.pid);
    }
}

fn finish(
    net: &OwnedFd,
    mounts: &OwnedFd,
    network: Option<BorrowedFd>,
    covers: &[Entry],
) -> Result<(), Fault> {
    let entered = sys::owner_of_namespace(net.as_fd()).and_then(|owner| enter(owner.as_fd(), net.as_fd()));
    entered.map_err(Step::Namespaces.failed())?;
    network.map_or(Ok(()), open_listeners)?;
    let entered = move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount));
    let root = entered.and_then(|()| locate(CWD, c"/")).map_err(Step::Root.failed())?;
    fill(root.as_fd(), covers)?;
    seal().map_err(Step::Root.failed())
}

/// Root owns the host's devices and `/proc/sys`, and needs no capability to change them. bwrap's own `--remount-ro`
/// would make the devices unusable.
fn seal() -> Result<(), Errno> {
    for path in [c"/", c"/proc", c"/dev"].into_iter().chain(DEVICES) {
        match locate(CWD, path) {
            Err(Errno::NOENT) => {}
            found => {
                sys::restrict_mount(found?.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY, path == c"/proc")?
            }
        }
    }
    Ok(())
}

pub(super) fn enter(user: BorrowedFd, network: BorrowedFd) -> Result<(), Errno> {
    move_into_link_name_space(user, Some(LinkNameSpaceType::User))?;
    move_into_link_name_space(network, Some(LinkNameSpaceType::Network))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use hexward_core::sandbox::Origin;

    use super::*;

    #[test]
    fn a_guard_with_a_grant_below_it_is_left_to_bwrap() {
        let mount = |(path, content, backing): (&'static str, _, _)| Mount {
            path: Path::new(path),
            content,
            backing,
            base: Path::new("/"),
            origin: &Origin::AllowedFolder,
        };
        let mounts = [
            ("/w", Content::Host { writable: true }, Backing::Own),
            ("/w/a", Content::Again { writable: false }, Backing::Host),
            ("/w/a/.env", Content::Hidden { is_folder: false }, Backing::Host),
            ("/w/a/out", Content::Host { writable: true }, Backing::Host),
            ("/w/b", Content::Again { writable: true }, Backing::Host),
            ("/w/b/hooks", Content::Again { writable: false }, Backing::Host),
            ("/x", Content::Text { content: b"", executable: false }, Backing::Own),
        ];
        let (bwraps, covers) = part(&mounts.map(mount));
        let paths = |mounts: Vec<Mount<'static>>| {
            Vec::from_iter(mounts.iter().map(|mount| mount.path.to_str().unwrap()))
        };
        assert_eq!(paths(bwraps), ["/w", "/w/a", "/w/a/out", "/x"]);
        assert_eq!(paths(covers), ["/w/a/.env", "/w/b", "/w/b/hooks"]);
    }
}
