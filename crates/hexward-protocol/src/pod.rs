//! What hexward, its program `hexward-kubernetes` and a session's pod agree on.
//!
//! A pod has two containers. Commands run in [`SANDBOX`], under the agent. Nothing of theirs reaches [`GATEWAY`],
//! which serves files and leases, and passes connections on to the agent. `hexward-kubernetes` keeps one `exec`
//! stream to the gateway, and carries every connection to its own [`SOCKET`] on that, as a channel of a
//! [multiplexer](crate::guest::mux). A connection's first byte says what it is for: [`AGENT`], [`FILES`], [`LEDGER`],
//! or a lease, which is asked for and returned as at a [monitor](crate::guest::monitor).

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::guest::Channel;

/// Raised when anything here changes, since an image can be of another version.
pub const VERSION: u32 = 1;

/// The container of the commands.
pub const SANDBOX: &str = "sandbox";
/// The container that hexward talks to.
pub const GATEWAY: &str = "gateway";
/// Where both containers have the agent's program.
pub const PROGRAM: &str = "/.hexward-pod/program/hexward-guest";
/// The gateway's socket, in a volume of that container alone.
pub const GATEWAY_SOCKET: &str = "/.hexward-pod/gateway/socket";
/// Where the pod's first container has the volume of which the others get parts. A path's part has the same path.
pub const VOLUME: &str = "/.hexward-pod/files";

/// The socket of `hexward-kubernetes`, in its working folder. It appears when the pod is ready.
pub const SOCKET: &str = "pod.sock";
/// Runs a command.
pub const AGENT: u8 = b'a';
/// Exchanges files, as [`wire`](crate::vm::wire) describes.
pub const FILES: u8 = b'f';
/// Borrows the record of which files the pod has. See [`send_ledger`].
pub const LEDGER: u8 = b'd';

/// All that `hexward-kubernetes` says if [`PodSpec::most_pods`] leaves no room.
pub const NO_ROOM: &str = "the tenant has all the pods that it may have";

/// How often the pod is asked whether it is still there.
pub const PING_EVERY: Duration = Duration::from_secs(10);
/// After this long a silence, either side takes the other for dead.
pub const SILENCE: Duration = Duration::from_secs(90);

/// The length of a ledger's digest.
pub const DIGEST: usize = 32;
const LONGEST_LEDGER: u64 = 128 << 20;

/// What `hexward-kubernetes` is to do. It comes as the second argument, after `--request`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Finds or makes the pod, and serves [`SOCKET`] until its standard input ends.
    Attach(PodSpec),
    /// Checks that such a pod could be made and used, and prints which cluster and namespace that is in.
    Examine(PodSpec),
    /// Deletes a session's pods.
    Remove(Session),
}

/// Whose pods, and where.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// The kubeconfig files. Without any, the cluster is the one that hexward runs in.
    pub kubeconfigs: Vec<PathBuf>,
    /// If not the configuration's own.
    pub namespace: Option<String>,
    /// A label's value, which stands for the tenant or user.
    pub owner: String,
    /// A label's value, which stands for the session.
    pub id: String,
}

/// One pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodSpec {
    /// Whose it is.
    pub session: Session,
    /// All who would make the same pod for a session give it the same name.
    pub name: String,
    /// The user of all its processes.
    pub user: u32,
    /// That user's home folder.
    pub home: String,
    /// The image of the commands.
    pub image: String,
    /// The image that has the agent.
    pub agent_image: String,
    /// The runtime class.
    pub runtime_class: Option<String>,
    /// The only places at which its containers can write.
    pub mounts: Vec<Mount>,
    /// The memory of its commands.
    pub memory_mb: u64,
    /// The room for its files.
    pub disk_mb: u64,
    /// The processor time of its commands.
    pub milli_cpus: Option<u64>,
    /// Their share of a busy node, of which 100 is the usual one.
    pub cpu_weight: u32,
    /// How many pods its owner may have.
    pub most_pods: Option<u64>,
    /// How long it lasts without a lease. With none, it is one command's alone.
    pub keep_warm: Duration,
    /// How long it may take to start.
    pub start_timeout: Duration,
}

/// A part of the pod's volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// Where the containers have it.
    pub path: String,
    /// Its path in the volume. That differs where the mount takes a link's place.
    pub part: String,
    /// Whether it is a file, and not a folder.
    pub is_file: bool,
}

/// From `hexward-kubernetes` to the gateway.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// A new connection.
    Open(Channel),
    /// Asks for a [`Report::Pong`].
    Ping,
    /// The pod is to end, unless somebody else is attached.
    Leave,
}

/// From the gateway.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The first message, if commands are cut off from the network. It has the pod's [`VERSION`].
    Ready(u32),
    /// The first message otherwise: why they cannot be.
    Refused(String),
    /// It is still there.
    Pong,
    /// Answers [`Order::Leave`].
    Left {
        /// The pod ends.
        was_last: bool,
    },
}

/// Sends a ledger: its digest and then its content, or only the digest if the other side has it, or nothing if it is void.
///
/// The host sends the digest of its own copy. The gateway answers with the pod's ledger once nobody else has that, and
/// holds it void until the host sends one back.
pub fn send_ledger(ledger: &[u8], to: &mut impl Write) -> io::Result<()> {
    to.write_all(&(ledger.len() as u64).to_le_bytes())?;
    to.write_all(ledger)
}

/// Receives what [`send_ledger`] sent.
pub fn receive_ledger(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut ledger) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > LONGEST_LEDGER {
        return Err(io::Error::other("there are too many files to keep track of"));
    }
    if from.take(length).read_to_end(&mut ledger)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(ledger)
}
