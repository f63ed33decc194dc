//! The Landlock rights of a command: reading all that is mounted, and writing only where the layout says.

use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use hexward_protocol::init::Rights;
use rustix::fs::OFlags;

use super::layout::relative;
use crate::plan::mounts::{Content, Mount};

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_FOLDER: u64 = 1 << 3;
const MAKE_SOCKET: u64 = 1 << 9;
/// Everything up to moving between folders, which came with version 2.
const FIRST_RIGHTS: u64 = (1 << 14) - 1;
const TRUNCATE: u64 = 1 << 14;
/// Connecting to a socket that was bound outside the command.
const CONNECT: u64 = 1 << 16;
const SCOPE_SIGNALS: u64 = 1 << 1;

/// The kernel's Landlock version.
#[derive(Clone, Copy)]
pub(super) struct Landlock(pub(super) u32);

impl Landlock {
    /// Version 1 refuses every move between folders, which no build survives.
    pub(super) fn is_usable(self) -> bool {
        self.0 >= 2
    }

    pub(super) fn scopes_signals(self) -> bool {
        self.0 >= 6
    }

    pub(super) fn guards_sockets(self) -> bool {
        self.0 >= 9
    }
}

/// What may be done at and below a path, beyond reading.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Anything,
    /// Only what the broker cannot do on the command's behalf.
    Brokered {
        any_socket: bool,
    },
    Devices,
    Connect,
}

/// Who may write where.
pub(super) struct Usage {
    pub(super) uses: Vec<(CString, Use)>,
    /// Private folders with an allowed folder somewhere below. Landlock's rights flow downwards and would
    /// cover that too, so the broker writes in these as well.
    pub(super) brokered: Vec<PathBuf>,
}

impl Usage {
    pub(super) fn of(mounts: &[Mount], has_broker: bool) -> Self {
        let mut uses = vec![(c"dev".into(), Use::Devices), (c"dev/shm".into(), Use::Anything)];
        let mut brokered = Vec::new();
        let is_allowed = |mount: &&Mount| mount.content == Content::Host { writable: true };
        for mount in mounts {
            let holds_allowed =
                || mounts.iter().filter(is_allowed).any(|inner| inner.path.starts_with(mount.path));
            let usage = match mount.content {
                Content::Borrowed(_) => Use::Connect,
                // A single file has no names to guard, and takes none of a folder's rights.
                Content::Host { writable: true } if !mount.is_folder() => Use::Devices,
                Content::Host { writable: true } if has_broker => Use::Brokered { any_socket: false },
                Content::Private(_) | Content::Layered(_) if has_broker && holds_allowed() => {
                    brokered.push(mount.path.into());
                    Use::Brokered { any_socket: true }
                }
                Content::Host { writable: true } | Content::Private(_) | Content::Layered(_) => Use::Anything,
                _ => continue,
            };
            uses.push((relative(mount.path), usage));
        }
        Self { uses, brokered }
    }
}

/// None where Landlock is of no use.
pub(super) fn ruleset(
    landlock: Landlock,
    uses: &[(CString, Use)],
    streams: [BorrowedFd; 3],
    all_sockets: bool,
    scopes_signals: bool,
) -> Option<Rights> {
    let if_so = |condition: bool, bits: u64| if condition { bits } else { 0 };
    let withheld = FIRST_RIGHTS
        | if_so(landlock.0 >= 3, TRUNCATE)
        | if_so(landlock.guards_sockets() && !all_sockets, CONNECT);
    let bits = |usage| match usage {
        Use::Anything => u64::MAX,
        Use::Brokered { any_socket } => MAKE_SOCKET | if_so(any_socket, CONNECT),
        Use::Devices => WRITE_FILE | TRUNCATE,
        Use::Connect => CONNECT,
    };
    let given = uses.iter().map(|(path, usage)| (path.clone(), bits(*usage) & withheld));
    let reading = (c".".to_owned(), EXECUTE | READ_FILE | READ_FOLDER);
    let as_opened = |stream: BorrowedFd| {
        let is_folder =
            rustix::fs::fstat(stream).is_ok_and(|found| found.st_mode & libc::S_IFMT == libc::S_IFDIR);
        match rustix::fs::fcntl_getfl(stream).map(|flags| flags & OFlags::ACCMODE) {
            Ok(OFlags::RDWR) => READ_FILE | WRITE_FILE | TRUNCATE,
            Ok(OFlags::WRONLY) => WRITE_FILE | TRUNCATE,
            _ => if_so(!is_folder, READ_FILE),
        }
    };
    landlock.is_usable().then(|| Rights {
        withheld,
        scopes: if_so(scopes_signals, SCOPE_SIGNALS),
        given: given.filter(|(_, bits)| *bits != 0).chain([reading]).collect(),
        streams: streams.map(|stream| as_opened(stream) & withheld),
    })
}
