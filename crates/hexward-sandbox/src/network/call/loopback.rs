//! One network namespace for a session's commands.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use hexward_env::files;

use crate::members::{self, Lock, Membership};

#[derive(Default)]
pub(super) struct Loopback {
    joined: Option<(File, File)>,
    /// Locked until this command has said what it keeps, so that two never make a namespace each.
    register: Option<(PathBuf, Lock)>,
}

impl Loopback {
    /// `session` is the session's folder, unless the command is alone.
    pub fn find(session: Option<PathBuf>) -> io::Result<Self> {
        let Some(folder) = session.map(|session| session.join("loopback")) else {
            return Ok(Self::default());
        };
        files::make_private_folder(&folder)?;
        let lock = Lock::take(File::open(&folder)?)?;
        let joined = members::held_in(&folder, ["user", "net"]).next();
        Ok(Self { joined, register: Some((folder, lock)) })
    }

    pub fn namespaces(&self) -> Option<(BorrowedFd<'_>, BorrowedFd<'_>)> {
        self.joined.as_ref().map(|(user, net)| (user.as_fd(), net.as_fd()))
    }

    pub fn keep(self, user: &OwnedFd, net: &OwnedFd) -> io::Result<Option<Membership>> {
        self.register
            .map(|(folder, _lock)| Membership::enter(&folder, [user.as_fd(), net.as_fd()]))
            .transpose()
    }
}
