//! What a command's supervisor and the session's host process say to each other.
//!
//! The host process reads no settings and writes no log: each command brings its terms, and is sent the
//! reports.

mod outcome;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use hexward_core::net::{Endpoint, HostName, HostPattern, Login, NetworkPolicy, UpstreamProxies};
pub use outcome::{CredentialOutcome, NetworkOutcome};
use serde::{Deserialize, Serialize};

pub use crate::address::OWN_ADDRESS;

/// Raised when a message changes, since a session can outlast an upgrade.
pub const VERSION: u32 = 5;

/// What the script that stands in for `ssh` asks the proxy to connect it to. It is no host's name.
pub const SSH_FETCH: &str = "git-fetch.invalid:22";

/// As [`OWN_ADDRESS`], for a guest, which may have no addresses but the loopback's.
pub const GUEST_NAMES: Ipv4Addr = Ipv4Addr::new(127, 18, 0, 1);

/// From the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first message.
    Open(Box<Terms>),
    /// Carries one socket for each listener, and then the user and network namespaces if they can be entered.
    #[serde(rename = "Doors")]
    Listeners {
        /// An ancestor of all the command's processes.
        pid: u32,
        /// What each socket is for.
        #[serde(rename = "doors")]
        listeners: Vec<ListenerKind>,
    },
    /// A direct connection to this address found nobody listening.
    Refused(SocketAddr),
    /// A person's answer to [`Report::Ask`].
    Answer {
        /// What was asked about.
        endpoint: Endpoint,
        /// Whether they said yes.
        allowed: bool,
    },
    /// Open a port of the sandbox as this one of the host's loopback, or close it. [`Report::Exposed`] answers.
    Expose(u16, Option<u16>),
    /// The command has ended.
    Finish,
}

/// A socket by which a sandbox reaches the host process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListenerKind {
    /// Speaks HTTP and SOCKS5.
    Proxy,
    /// All the listeners of a guest, whose network cannot be entered: packets of [`FromGuest`] and [`ToGuest`].
    Guest,
    /// Answers name look-ups.
    Dns,
    /// Stands at a listed address, and leads to that address outside.
    Direct,
}

/// What a guest's agent has carried out of it.
#[derive(Serialize, Deserialize)]
pub enum FromGuest {
    /// Comes with a socket.
    Connection {
        /// Its name in [`ToGuest::Reset`].
        id: u32,
        /// The address that it was made to, unless that is the proxy's.
        to: Option<SocketAddr>,
    },
    /// A DNS message, and who sent it.
    Query(SocketAddr, Vec<u8>),
}

/// What a guest's agent is to do.
#[derive(Serialize, Deserialize)]
pub enum ToGuest {
    /// Open a listener at this address.
    Listen(SocketAddr),
    /// Give the sender of a query this answer.
    Answer(SocketAddr, Vec<u8>),
    /// Break off a connection that has been refused.
    Reset(u32),
    /// Connect the socket that comes with this to a port of the guest's loopback.
    Visit(u16),
}

/// What one command may do.
#[derive(Default, Serialize, Deserialize)]
pub struct Terms {
    /// [`VERSION`].
    pub version: u32,
    /// Whether other commands may share the network namespace.
    pub shared: bool,
    /// What every command of the session may reach.
    pub policy: NetworkPolicy,
    /// What this command alone may reach.
    pub grants: NetworkPolicy,
    /// Names that settings resolve.
    pub hosts: BTreeMap<HostName, Vec<IpAddr>>,
    /// The proxies through which public hosts are reached.
    pub parent: UpstreamProxies,
    /// Whether an unlisted host is a question for a person.
    pub can_ask: bool,
    /// Ports of the sandbox to open on the host's loopback.
    pub expose: Vec<u16>,
    /// The command's stand-ins.
    pub credentials: Vec<Binding>,
    /// Where to offer the user's SSH agent.
    pub ssh_agent: Option<AgentRelay>,
    /// The SSH remotes that it may fetch from.
    pub ssh_fetches: Vec<SshFetch>,
    /// The file that keeps the certificate authority, if the command must trust that before the proxy runs.
    pub authority: Option<PathBuf>,
    /// Files of certificates that the user trusts besides the system's.
    pub roots: Vec<PathBuf>,
    /// The user's environment, for the sources of credentials.
    pub environment: BTreeMap<String, String>,
    /// Where their programs may not come from.
    pub writable: WritableFolders,
}

/// The folders that sandboxed commands can write.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WritableFolders {
    /// This session's.
    pub granted: Vec<PathBuf>,
    /// The folder that lists those of earlier sessions.
    pub register: PathBuf,
}

/// A stand-in and what it stands for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    /// The credential's name.
    pub name: String,
    /// What the command holds.
    pub stand_in: String,
    /// Where it is swapped.
    pub hosts: Vec<HostPattern>,
    /// Whether it is swapped without TLS too.
    pub plaintext: bool,
    /// Whether it is swapped in request bodies too.
    pub body: bool,
    /// If set, it is swapped only in requests that a rule lists with this login.
    pub for_reads: Option<Login>,
    /// Where the value comes from.
    pub source: Source,
}

/// Where a credential's value comes from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Source {
    /// The supervisor had it already.
    Value(String),
    /// The content of a file.
    File(PathBuf),
    /// What a shell command prints.
    Command(String),
    /// A field of a secret in Vault's KV v2 engine.
    Vault(VaultSecret),
    /// Git's credential helpers. It is swapped only in git's own requests for that repository.
    Git {
        /// The remote.
        url: String,
        /// The git folder whose configuration applies.
        git_dir: Option<PathBuf>,
        /// Whether the call was approved as one that publishes.
        may_push: bool,
    },
    /// The token that `gh` would use for this host.
    Forge(String),
    /// The token that `glab` would use for this host.
    Gitlab(String),
}

/// A fetch over SSH, which the proxy makes on a command's behalf.
#[derive(Clone, Serialize, Deserialize)]
pub struct SshFetch {
    /// Where it leads.
    pub endpoint: Endpoint,
    /// `[user@]host`, as git hands it to `ssh`.
    pub login: String,
    /// What git asks `ssh` to run.
    pub command: String,
    /// For `ssh`: the port and the user's configuration.
    pub options: Vec<String>,
}

/// A field of a secret in Vault's KV v2 engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaultSecret {
    /// The server; by default `VAULT_AGENT_ADDR`, or else `VAULT_ADDR`.
    pub address: Option<String>,
    /// Where the engine is mounted; by default `secret`.
    pub mount: Option<String>,
    /// The secret's path in the engine.
    pub path: String,
    /// The field that holds the value.
    pub field: String,
    /// How to get a token; by default it is the user's, if there is one.
    pub auth: Option<VaultAuth>,
}

/// How to get a token for Vault.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VaultAuth {
    /// The file that holds the token, or what is shown to get one.
    pub file: PathBuf,
    /// What to do with it.
    pub method: VaultMethod,
}

/// What the file of a [`VaultAuth`] holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum VaultMethod {
    /// The token itself.
    Token,
    /// An AppRole's secret id.
    AppRole {
        /// Where the method is mounted.
        mount: String,
        /// The role's id.
        role_id: String,
    },
    /// A Kubernetes service account's token.
    Kubernetes {
        /// Where the method is mounted.
        mount: String,
        /// The role in Vault.
        role: String,
    },
}

/// The two ends of an SSH agent's relay.
#[derive(Clone, Serialize, Deserialize)]
pub struct AgentRelay {
    /// The socket to make, which the sandbox mounts.
    pub listen: PathBuf,
    /// The user's agent.
    pub agent: PathBuf,
}

/// From the host process.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The answer to [`Order::Open`].
    Ready {
        /// The session's authority as PEM, if TLS may be opened.
        authority: Option<String>,
    },
    /// A look-up or connection was decided.
    Network {
        /// How it was asked for: `http`, `connect`, `socks5`, `direct`, `dns` or `exposed`.
        via: String,
        /// A name, or a host and port.
        destination: String,
        /// What became of it.
        outcome: NetworkOutcome,
    },
    /// A stand-in was seen, or the SSH agent was used.
    Credential {
        /// The credential's name.
        name: String,
        /// Where it was going.
        destination: String,
        /// What became of it.
        outcome: CredentialOutcome,
    },
    /// The answer to [`Order::Expose`]: why not, if not.
    Exposed(Option<String>),
    /// A person should decide on this endpoint.
    Ask(Endpoint),
    /// Something did not work, and the user should know.
    Trouble(String),
    /// The answer to [`Order::Finish`]; every report has been sent.
    Finished {
        /// Whether the host process is about to exit.
        last: bool,
    },
}
