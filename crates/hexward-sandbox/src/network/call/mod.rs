//! One command's network, from before its launch until it has ended.

mod broker;
mod certificates;
mod guest;
mod link;
mod listeners;
mod loopback;
mod read_logins;
mod refusals;
mod reporter;
mod servers;
mod watch;

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use guest::GuestGateway;
use guest::GuestSockets;
use hexward_audit::Permit;
use hexward_core::net::NetworkPolicy;
use hexward_env::program::host_variables;
use hexward_protocol::init::{ListenerSpec, PROXY_PORT};
use hexward_protocol::proxy::Terms;
use link::{Link, Origin};
use listeners::{Reach, Sockets};
use loopback::Loopback;
pub(super) use refusals::host_ports;
use reporter::Reporter;
use servers::{Notes, Servers};
pub(crate) use watch::LiveNetwork;

use super::credential::{self, CredentialHandle};
use super::grants::Grants;
use super::{Network, NetworkError, config, project};

/// Where the sandbox shows the files that are hexward's own.
const OWN_FOLDER: &str = hexward_protocol::guest::OWN_FOLDER;

/// How a back end's commands come to the proxy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    /// By sockets that `hexward-init` makes in a network namespace of this kernel.
    Namespace,
    /// Carried by the agent in a container or VM.
    Guest,
    /// Not at all: they have no sockets.
    Absent,
}

pub(crate) struct CallOptions {
    /// Whether the session may have other commands running.
    pub shared: bool,
    pub credentials: Vec<CredentialHandle>,
    /// Whether a person is at a terminal.
    pub can_ask: bool,
    pub transport: Transport,
}

/// The way to the person who watches a command.
pub(crate) trait Console: Send + Sync {
    /// Writes one line to the command's standard error.
    fn tell(&self, line: &str);

    /// The line that the person types.
    fn ask(&self, question: &str) -> Option<String>;
}

/// A file that the sandbox shows, read-only.
pub(crate) struct ExtraFile {
    pub path: PathBuf,
    pub content: Content,
}

pub(crate) enum Content {
    Bytes(Vec<u8>),
    /// A file or socket of the host.
    Host(PathBuf),
}

/// What a command is given.
#[derive(Default)]
struct Injected {
    env: Vec<(String, String)>,
    files: Vec<ExtraFile>,
    /// To be said on its standard error when it starts.
    notices: Vec<String>,
    git_settings: usize,
}

impl Injected {
    fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.env.push((name.into(), value.into()));
    }

    /// A setting of git's that outranks its files.
    fn git_config(&mut self, key: &str, value: &str) {
        self.set(format!("GIT_CONFIG_KEY_{}", self.git_settings), key);
        self.set(format!("GIT_CONFIG_VALUE_{}", self.git_settings), value);
        self.git_settings += 1;
        self.env.retain(|(name, _)| name != "GIT_CONFIG_COUNT");
        self.set("GIT_CONFIG_COUNT", self.git_settings.to_string());
    }

    fn write(&mut self, path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) {
        self.files.push(ExtraFile { path: path.into(), content: Content::Bytes(content.into()) });
    }

    /// Points the usual variables and the resolver at the command's own listener.
    fn point_at(&mut self, own_address: Ipv4Addr, resolver: Ipv4Addr) {
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"] {
            self.set(name, format!("http://{own_address}:{PROXY_PORT}"));
        }
        for name in ["NO_PROXY", "no_proxy"] {
            self.set(name, "localhost,127.0.0.1,::1,0.0.0.0");
        }
        let machine = rustix::system::uname();
        let machine = machine.nodename().to_string_lossy();
        self.write("/etc/hosts", format!("127.0.0.1 localhost {machine}\n::1 localhost\n"));
        // Without the last line the resolver would also try each name below the machine's domain.
        self.write("/etc/resolv.conf", format!("nameserver {resolver}\nsearch .\n"));
    }
}

/// A command's network, ready for its launch.
pub(crate) struct CallNetwork {
    injected: Injected,
    withheld: Vec<String>,
    loopback: Loopback,
    listeners: Option<ListenerSpec>,
    /// Ours, and the one on which `hexward-init` hands the listeners out.
    channel: (UnixStream, UnixStream),
    transport: Transport,
    guest: Option<GuestSockets>,
    link: Link,
    reporter: Reporter,
    /// Where its listening sockets can be seen, and a person is near.
    servers: Option<Servers>,
    /// It is lent one of the user's logins for git, `gh` or `glab`.
    pub(crate) has_login: bool,
}

impl Network {
    pub(crate) fn prepare(&self, permit: &Permit, options: CallOptions) -> Result<CallNetwork, NetworkError> {
        project::note_project(&self.places)?;
        if options.transport == Transport::Absent {
            return self.prepare_none(options);
        }
        let is_guest = options.transport == Transport::Guest;
        let policy = self.policy()?;
        let mut grants =
            Grants::of(permit, self.granted(permit).network, &self.places, &policy, refusals::host_ports);
        grants
            .policy
            .retain_allowed(|pattern| !self.config.managed_only && config::may_grant(&self.places, pattern));
        let mut terms = Terms {
            version: hexward_protocol::proxy::VERSION,
            shared: options.shared,
            policy,
            grants: grants.policy.clone(),
            hosts: self.config.hosts.clone(),
            parent: self.config.parent.clone(),
            can_ask: options.can_ask && !self.config.strict && !self.places.is_hosted(),
            expose: self.config.expose.clone(),
            ..Terms::default()
        };
        let mut reachable = terms.policy.clone();
        reachable.merge(&terms.grants);

        let mut injected = Injected::default();
        // Its own address on the session's loopback, so that commands need not agree on ports.
        let [high, middle, low] = credential::random()?;
        let own_address = Ipv4Addr::new(127, high | 128, middle, low & 254);
        injected
            .point_at(own_address, if is_guest { hexward_protocol::guest::RESOLVER } else { own_address });
        let has_handles = !options.credentials.is_empty();
        self.inject_configured(options.credentials, &mut terms, &mut injected)?;
        let configured = terms.credentials.len();
        self.inject_logins(&grants, &reachable, &mut terms, &mut injected)?;
        let logins = self.read_logins(permit.cwd(), permit.analysis());
        self.inject_read_logins(logins, &grants, &mut terms, &mut injected)?;
        let has_login = terms.credentials.len() > configured
            || terms.ssh_agent.is_some()
            || !terms.ssh_fetches.is_empty();
        let is_privileged = has_handles || has_login || !terms.grants.allowed().is_empty();
        if !terms.credentials.is_empty() || !terms.ssh_fetches.is_empty() {
            let variables = host_variables(&self.places).into_iter();
            terms.environment = variables
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect();
            let (granted, register) = self.places.writable_folders().clone().into_parts();
            terms.writable = hexward_protocol::proxy::WritableFolders { granted, register };
        }

        let addresses = direct_addresses(&reachable);
        terms.authority =
            reachable.request_rules().next().map(|_| certificates::authority_file(&self.places));
        let stored_authority = terms.authority.as_deref().and_then(certificates::read);
        // Otherwise the proxy answers all TLS itself, and copying the system's roots would only cost each call time.
        let meets_servers = terms.can_ask || !reachable.allowed().is_empty();
        let is_open = meets_servers || terms.authority.is_some();
        let roots = if is_open { certificates::users_own(&self.places) } else { Vec::new() };
        terms.roots.clone_from(&roots);
        // These must be in place before the command starts. Commands that share an address must all be
        // known to the host process, which tells their connections apart.
        let at_once = !terms.credentials.is_empty()
            || terms.ssh_agent.is_some()
            || (terms.authority.is_some() && stored_authority.is_none())
            || !terms.expose.is_empty()
            || (options.shared && !is_guest && !addresses.is_empty());
        let folder = options.shared.then(|| self.places.session_dir(self.session.id()));
        let mut link = Link::new(Origin { places: self.places.clone(), folder: folder.clone() }, terms);
        let authority = match at_once {
            true => {
                link.open(&mut injected.notices).map_err(NetworkError::at("start the sandbox's proxy"))?
            }
            false => stored_authority,
        };
        if authority.is_some() || !roots.is_empty() {
            certificates::provide(&roots, authority.as_deref(), meets_servers, &mut injected);
        }

        let guest =
            is_guest.then(|| GuestSockets::new((own_address, PROXY_PORT).into(), &addresses, is_privileged));
        let guest = guest.transpose().map_err(NetworkError::at("prepare the sandbox's network"))?;
        let folder = folder.filter(|_| !is_guest);
        let notes = Notes::of(folder.as_deref());
        let loopback = Loopback::find(folder).map_err(NetworkError::at("find the session's network"))?;
        injected.notices.extend(loopback.namespaces().into_iter().flat_map(|_| notes.take_hints()));
        Ok(CallNetwork {
            listeners: Some(ListenerSpec { own_address, direct: addresses }),
            channel: UnixStream::pair().map_err(NetworkError::at("prepare the sandbox's network"))?,
            withheld: self.config.withheld.clone(),
            reporter: Reporter::new(self, reachable, grants.new, notes.clone())?,
            servers: (!is_guest && !self.places.is_hosted()).then(|| Servers::new(self, notes)),
            has_login,
            injected,
            loopback,
            link,
            transport: options.transport,
            guest,
        })
    }

    /// No listener is opened and no credential lent.
    fn prepare_none(&self, options: CallOptions) -> Result<CallNetwork, NetworkError> {
        Ok(CallNetwork {
            channel: UnixStream::pair().map_err(NetworkError::at("prepare the sandbox's network"))?,
            withheld: self.config.withheld.clone(),
            reporter: Reporter::new(self, NetworkPolicy::default(), Vec::new(), Notes::default())?,
            servers: None,
            has_login: false,
            injected: Injected::default(),
            listeners: None,
            loopback: Loopback::default(),
            link: Link::new(Origin { places: self.places.clone(), folder: None }, Terms::default()),
            transport: options.transport,
            guest: None,
        })
    }
}

/// The addresses at which a socket waits for programs that connect without a look-up.
fn direct_addresses(policy: &NetworkPolicy) -> Vec<SocketAddr> {
    let mut addresses = policy.listed_addresses();
    let local = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    // For `localhost:*`, the ports on which the host has a server now.
    if [1, u16::MAX].into_iter().all(|port| policy.judge(&local(port).into()).is_allowed()) {
        addresses.extend(refusals::host_ports().into_iter().map(local));
        addresses.sort_unstable();
        addresses.dedup();
    }
    addresses
}

impl CallNetwork {
    /// The user and network namespaces to join, if another command of the session keeps them.
    pub(crate) fn namespaces(&self) -> Option<(BorrowedFd<'_>, BorrowedFd<'_>)> {
        self.loopback.namespaces()
    }

    /// The listeners that `hexward-init` is to open, and the socket on which it hands them out.
    pub(crate) fn listeners(&self) -> Option<(&ListenerSpec, BorrowedFd<'_>)> {
        Some((self.listeners.as_ref()?, self.channel.1.as_fd()))
    }

    /// What the agent's connection is joined to, with [`Transport::Guest`].
    pub(crate) fn guest(&self) -> Option<&Arc<GuestGateway>> {
        self.guest.as_ref().map(|guest| &guest.gateway)
    }

    pub(crate) fn env(&self) -> &[(String, String)] {
        &self.injected.env
    }

    /// Variables that never pass from the host, whatever else allows them.
    pub(crate) fn withheld(&self) -> &[String] {
        &self.withheld
    }

    pub(crate) fn files(&self) -> &[ExtraFile] {
        &self.injected.files
    }

    /// Takes over the sockets that `hexward-init` has made. `pid` is an ancestor of all the command's processes.
    pub(crate) fn start(self, pid: u32, console: Arc<dyn Console>) -> Result<LiveNetwork, NetworkError> {
        let Self {
            injected,
            loopback,
            channel: (channel, theirs),
            link,
            reporter,
            transport,
            guest,
            servers,
            ..
        } = self;
        if transport == Transport::Absent {
            return Ok(LiveNetwork::default());
        }
        drop(theirs);
        let starting = || {
            let sockets =
                guest.map_or_else(|| Sockets::receive(&channel), |guest| Ok(guest.into_sockets()))?;
            let membership = match &sockets.reach {
                Reach::Namespaces { user, net } => loopback.keep(user, net)?,
                Reach::Guest { .. } => None,
            };
            let mut reporter = reporter.with_console(console);
            injected.notices.iter().for_each(|notice| reporter.tell(notice));
            LiveNetwork::start(pid, sockets, membership, link, reporter, servers)
        };
        starting().map_err(NetworkError::at("connect the sandbox's network"))
    }
}
