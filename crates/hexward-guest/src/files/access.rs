//! What root can do anyway, for a file server that is the commands' own user: getting past their modes.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use hexward_protocol::vm::scan::Stamp;
use hexward_protocol::vm::wire::Kind;
use hexward_protocol::vm::{USER, scan};
use rustix::fs::{Mode, OFlags};
use rustix::io::Result;

/// Who serves the files.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Server {
    /// In a virtual machine, where commands are [`USER`].
    Root,
    /// In a pod, which has only this user.
    User(u32),
}

impl Server {
    pub(super) fn commands_user(self) -> u32 {
        match self {
            Self::Root => USER,
            Self::User(user) => user,
        }
    }

    fn is_shut_out(self, stamp: Stamp, needed: u32) -> bool {
        self == Self::User(stamp.owner) && stamp.mode & needed != needed
    }

    /// Opens what is at a path, and gives its stamp after that.
    pub(super) fn content(self, path: &Path, stamp: Stamp) -> Result<(Box<dyn Read>, Stamp)> {
        if stamp.kind != Kind::File || !self.is_shut_out(stamp, 0o400) {
            return Ok((stamp.content(path)?, stamp));
        }
        set_mode(path, stamp.mode | 0o400)?;
        let content = stamp.content(path);
        set_mode(path, stamp.mode)?;
        Ok((content?, Stamp::at(path).filter(|now| now.is_like(stamp)).unwrap_or(stamp)))
    }
}

/// Folders that are open to their owner for one exchange. Dropping this gives them their modes back.
pub(super) struct OpenFolders {
    server: Server,
    modes: BTreeMap<PathBuf, u32>,
    last_parent: PathBuf,
}

impl OpenFolders {
    pub fn new(server: Server) -> Self {
        Self { server, modes: BTreeMap::new(), last_parent: PathBuf::new() }
    }

    pub fn open(&mut self, path: &Path, stamp: Stamp, needed: u32) {
        if stamp.kind == Kind::Folder
            && self.server.is_shut_out(stamp, needed)
            && set_mode(path, stamp.mode | needed).is_ok()
        {
            self.modes.entry(path.into()).or_insert(stamp.mode);
        }
    }

    /// Opens the way to a path that is about to be replaced, or given a mode of its own. Says what is there.
    pub fn prepare_change(&mut self, path: &Path) -> Option<Stamp> {
        let parent =
            path.parent().filter(|parent| self.server != Server::Root && *parent != self.last_parent);
        if let Some(parent) = parent {
            for folder in Vec::from_iter(parent.ancestors()).into_iter().rev() {
                Stamp::at(folder).into_iter().for_each(|stamp| self.open(folder, stamp, 0o700));
            }
            self.last_parent = parent.into();
        }
        let present = Stamp::at(path).inspect(|stamp| self.open(path, *stamp, 0o700));
        self.modes.remove(path);
        present
    }
}

impl Drop for OpenFolders {
    fn drop(&mut self) {
        for (folder, mode) in self.modes.iter().rev() {
            let _ = set_mode(folder, *mode);
        }
    }
}

/// Follows no link, and needs no right to what is there.
pub(super) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    let place = scan::open(path, OFlags::PATH)?;
    rustix::fs::chmod(format!("/proc/self/fd/{}", place.as_raw_fd()), Mode::from_raw_mode(mode))
}
