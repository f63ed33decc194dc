//! What a supervisor and `hexward-init` say to each other.
//!
//! The program's standard input is a [`Channel`]. The supervisor sends a [`Request`] with [`VERSION`] and, if that
//! makes a sandbox, a [`CommandSpec`]. From then on it sends [`Order`]s and receives [`Report`]s. When its end of
//! the channel closes, for whatever reason, the sandbox ends.

mod channel;
mod command;
mod fault;
pub mod mounts;

use std::ffi::{CString, OsString};
use std::net::{Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

pub use self::channel::{Channel, Incoming, Outgoing, Slot};
pub use self::command::{CommandSpec, Filter, ProcessLimits, Rights};
pub use self::fault::{Fault, Step};
use self::mounts::{Entry, HeldMount};

/// Raised when a message changes, since a library and the installed program are upgraded apart.
pub const VERSION: u32 = 2;

/// Where a sandbox that bwrap has made shows the program.
pub const PATH_IN_BWRAP: &str = "/.sandbox/init";

/// The proxy's port: above the range from which the kernel picks ports, and used by nothing well known.
pub const PROXY_PORT: u16 = 61080;

/// Listed addresses beyond these are reached through the proxy variables only.
pub const MAX_DIRECT_LISTENERS: usize = 100;

/// What the program is started for.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Make the namespaces and the root, and be the first process.
    Native(Setup),
    /// Have bwrap make them, and lay [`Setup::mounts`] over its root.
    Bubblewrap(Setup, Bwrap),
    /// Add mounts to a sandbox whose command is running.
    Cover {
        /// The sandbox's mount namespace.
        namespace: Slot,
        /// Its root.
        root: Slot,
        /// What to do in that.
        mounts: Vec<Entry>,
        /// The held changes to show there first.
        held: Vec<HeldMount>,
    },
}

/// A sandbox, without its command.
#[derive(Default, Serialize, Deserialize)]
pub struct Setup {
    /// The session's user and network namespaces, if another of its commands keeps them.
    pub joined: Option<[Slot; 2]>,
    /// The session's process namespace, unless the command is to have its own. Only for [`Request::Native`].
    pub processes: Option<Processes>,
    /// The sockets to open, and the socket over which they are handed out.
    pub listeners: Option<(ListenerSpec, Slot)>,
    /// What to do in the root.
    pub mounts: Vec<Entry>,
    /// Control groups to remove at the end, each as its parent and its name. The supervisor may have been killed.
    pub control_groups: Vec<(Slot, CString)>,
}

/// The way into the process namespace that a session's commands share.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Processes {
    /// Make it. It lasts until this pipe has no writer left, or is written to.
    Begin(Slot),
    /// Join this one.
    Join(Slot),
}

/// The sockets at which a command reaches the proxy.
///
/// They are handed out with one byte, which says whether the third is there: the user namespace, the network
/// namespace, a raw socket that sees refused connections, the proxy's, the resolver's, and the direct ones.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListenerSpec {
    /// Where the proxy and the resolver listen.
    pub own_address: Ipv4Addr,
    /// The listed addresses, for programs that connect without a look-up.
    pub direct: Vec<SocketAddr>,
}

/// How bwrap is started.
#[derive(Serialize, Deserialize)]
pub struct Bwrap {
    /// Its file, which the supervisor has vetted.
    pub program: OsString,
    /// Its options.
    pub options: Vec<Word>,
    /// It stays in the supervisor's process group.
    pub shares_terminal: bool,
}

/// One word of bwrap's options.
#[derive(Clone, Serialize, Deserialize)]
pub enum Word {
    /// As it is.
    Text(OsString),
    /// The number under which bwrap inherits this descriptor.
    Descriptor(Slot),
}

/// From the supervisor, while the command runs.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Signal the command.
    Signal(i32),
    /// Signal everything in the sandbox.
    SignalAll(i32),
    /// Answer with [`Report::MountNamespace`].
    SendMountNamespace,
    /// Run this program with these arguments in the sandbox, but outside the command's Landlock domain. Comes with
    /// the socket that takes the [`Answer`](crate::shim::Answer).
    RunBeside(String, Vec<String>),
}

/// From `hexward-init`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The id of the first process of [`Request::Native`], outside its sandbox. Comes with its pidfd and, with
    /// [`Setup::processes`], its process and mount namespaces.
    Started(u32),
    /// A step has failed.
    Failed(Fault),
    /// bwrap made no sandbox, and said this.
    BwrapFailed(String),
    /// The command is confined. Comes with the sandbox's root and, under a broker, the filter's listener.
    Confined,
    /// The mounts of [`Request::Cover`] are in place. Comes with the overlays among its held ones.
    Covered,
    /// Comes with the namespace, which the supervisor cannot open itself: the first process is not dumpable.
    MountNamespace,
    /// The command has ended, with a status or, if negative, by a signal.
    Ended(i32),
    /// No process is left but the first.
    Empty,
}
