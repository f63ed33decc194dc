//! What the host and the agent say about one command. A connection carries exactly one.
//!
//! The host dials the agent over a Unix socket or vsock. [`mux`] carries these messages, the command's streams and
//! its network connections on that one connection.

pub mod monitor;
pub mod mounts;
pub mod mux;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Raised when a message changes, since a guest can outlast an upgrade.
pub const VERSION: u32 = 1;

/// Where every guest's `resolv.conf` points.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

/// The folder in which the agent puts the files and sockets that come with a command.
pub const OWN_FOLDER: &str = "/run/hexward";

/// Holds hexward's wrappers for programs. If it leads a command's `PATH`, it leads an image's too.
pub const WRAPPER_FOLDER: &str = "/run/hexward/bin";

/// Names a stream of bytes on the connection.
///
/// 0 to 2 are the standard streams. Above [`TERMINAL`], the agent opens the even ones and the host the odd.
pub type Channel = u32;

/// The channel of the command's terminal.
pub const TERMINAL: Channel = 3;

/// From the host.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The first message.
    Start(Box<Start>),
    /// Signals the command's process group.
    Signal(i32),
    /// Signals all its processes.
    SignalAll(i32),
    /// The terminal has another size.
    Resize(Size),
    /// Opens a listener at the address that the resolver is about to give for a name.
    Listen(SocketAddr),
    /// The resolver's answer.
    Answer {
        /// Who asked.
        to: SocketAddr,
        /// A DNS message.
        packet: Vec<u8>,
    },
    /// Somebody on the host has connected to an exposed port.
    Visit {
        /// Carries the connection.
        channel: Channel,
        /// The port of the guest's loopback.
        port: u16,
    },
}

/// From the agent. A command may have taken the agent over, so none of it is to be trusted.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A program has connected to a listener.
    Connection {
        /// Carries the connection.
        channel: Channel,
        /// Where it came in.
        #[serde(rename = "door")]
        kind: ListenerKind,
    },
    /// A program looks a name up.
    Query {
        /// Who asks.
        from: SocketAddr,
        /// A DNS message.
        packet: Vec<u8>,
    },
    /// A connection to this address found nobody listening.
    Refused(SocketAddr),
    /// A connection had no route, and its address is not known.
    Unroutable,
    /// The command has ended, and all that it wrote has been sent.
    Ended {
        /// Its status, or a signal if negative.
        status: i32,
        /// The limits that it ran into.
        reached: Vec<Limit>,
    },
    /// The command never started.
    Failed(Failure),
    /// None of its processes is left. The last message.
    Gone,
}

/// A place at which the agent accepts connections for the host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ListenerKind {
    /// [`Listeners::proxy`].
    Proxy,
    /// A listed address, or one that the resolver gave.
    Direct(SocketAddr),
    /// One of [`Listeners::sockets`], by its position.
    Socket(usize),
}

/// Why a command never started.
#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    /// `execve` failed with this error number.
    Program(i32),
    /// Anything before that, in words that follow "cannot".
    Preparation(String),
}

/// A limit of which the guest's kernel tells when it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// A process was killed for want of memory.
    Memory,
    /// A fork was refused.
    Processes,
}

/// One command.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Start {
    /// [`VERSION`].
    pub version: u32,
    /// How its process is made.
    pub process: Process,
    /// The channel of each standard stream. Output and errors may share one.
    pub streams: [Channel; 3],
    /// The terminal, if a stream is on [`TERMINAL`].
    pub terminal: Option<Terminal>,
    /// Whether its other processes may outlive the first.
    pub keeps_background: bool,
    /// Names in [`OWN_FOLDER`], and their content.
    pub files: Vec<(String, String)>,
    /// Its ways to the host.
    #[serde(rename = "doors")]
    pub listeners: Listeners,
    /// Limits for a control group of its own. The agent must be root, with cgroup2 at `/sys/fs/cgroup`.
    pub group: Option<GroupLimits>,
}

/// A command's first process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// The program and its arguments.
    pub arguments: Vec<OsString>,
    /// Its variables.
    pub environment: Vec<(OsString, OsString)>,
    /// With these, it also gets the agent's own variables, which are an image's. They yield to those.
    pub defaults: Option<Vec<(OsString, OsString)>>,
    /// Its working folder.
    pub folder: OsString,
    /// Its file mode mask.
    pub umask: u32,
    /// The user and group that it changes to.
    pub user: Option<(u32, u32)>,
    /// Processor time for each process.
    pub cpu_seconds: Option<u64>,
    /// `RLIMIT_DATA`, in bytes.
    pub data_limit: Option<u64>,
    /// `RLIMIT_NPROC`.
    pub process_limit: Option<u64>,
}

/// Ceilings for all of a command's processes together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GroupLimits {
    /// In bytes.
    pub memory: Option<u64>,
    /// Processes and threads.
    pub processes: Option<u64>,
}

/// Where the agent listens for one command, besides the resolver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listeners {
    /// What the proxy variables name.
    pub proxy: Option<SocketAddr>,
    /// The listed addresses.
    pub direct: Vec<SocketAddr>,
    /// Unix sockets in [`OWN_FOLDER`].
    pub sockets: Vec<PathBuf>,
}

/// How a command's terminal starts out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terminal {
    /// Its size.
    pub size: Size,
    /// Whether it turns line feeds into new lines. If not, the host's terminal does.
    pub processes_output: bool,
}

/// The size of a terminal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Size {
    /// In lines.
    pub rows: u16,
    /// In characters.
    pub columns: u16,
}
