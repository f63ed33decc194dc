//! Reads that `sandbox.network.allowedRequests` lists: whether they meet a step's needs, and the logins that go with them.

use std::cell::OnceCell;
use std::path::Path;

use hexward_core::analysis::{Analysis, RemoteRead, Step};
use hexward_core::net::{Endpoint, Forge, ForgeRead, KnownIds, Login, NetworkPolicy, Request};
use hexward_core::permission::SourceKind;
use hexward_settings::keys::network::ALLOWED_REQUESTS;
use hexward_settings::{Settings, SettingsError};

use super::Network;
use super::config::Config;
use super::project::{self, Own, Remote, packages};

/// The remotes that `gh` and `glab` prefer, when a command names no repository.
const PREFERRED_REMOTES: [&str; 4] = ["upstream", "github", "gitlab", "origin"];

/// The logins that a call's reads need.
#[derive(Default)]
pub(super) struct ReadLogins {
    pub remotes: Vec<Remote>,
    pub forges: Vec<Forge>,
}

pub(super) fn configure(settings: &Settings, config: &mut Config) -> Result<(), SettingsError> {
    for section in settings.sections(ALLOWED_REQUESTS)? {
        if config.managed_only && section.source().kind() != SourceKind::Managed {
            continue;
        }
        let file = section.source().file().map(|file| format!(" in {}", file.display())).unwrap_or_default();
        for rule in &section.value {
            if rule.login.is_some_and(|login| login != Login::Git) && Forge::of(rule).is_none() {
                let advice = format!(
                    "the entry for {} lends a client's login, so it needs one host and a `repository`",
                    rule.host
                );
                return Err(section.error("", advice));
            }
            config.policy.allow_requests(rule.clone(), format!("allowedRequests{file}"));
        }
    }
    Ok(())
}

impl Network {
    /// Whether the listed requests are all that a step of this call needs.
    pub(crate) fn grants_read(&self, step: &Step, call: &Analysis) -> bool {
        let reads = Reads::new(self, self.places.cwd(), call);
        step.remote_read.as_ref().is_some_and(|read| reads.serve(read, &mut ReadLogins::default()))
    }

    /// Nothing, unless the whole call only reads.
    pub(super) fn read_logins(&self, cwd: &Path, call: &Analysis) -> ReadLogins {
        let (reads, mut logins) = (Reads::new(self, cwd, call), ReadLogins::default());
        for read in call.steps.iter().filter_map(|step| step.remote_read.as_ref()) {
            if call.only_reads() {
                reads.serve(read, &mut logins);
            }
        }
        logins
    }

    /// Whether every host that a package manager is known to use is listed, at least for downloads.
    pub(super) fn grants_downloads(&self, policy: &NetworkPolicy, manager: &str) -> bool {
        let hosts = packages::hosts(&self.places, self.places.cwd(), manager, false);
        let is_listed = |at: &Endpoint| {
            policy.judge(at).is_allowed() || policy.request_rules_of(at).any(|rule| rule.downloads())
        };
        // Where no file names a host, the manager's default is meant. Asking for that would take too long.
        let has_default = || {
            let family = packages::family(manager);
            policy
                .request_rules()
                .any(|rule| rule.packages.as_deref().is_some_and(|name| Some(name) == family))
        };
        hosts.iter().all(|host| is_listed(host.endpoint())) && (!hosts.is_empty() || has_default())
    }
}

struct Reads<'a> {
    network: &'a Network,
    policy: &'a NetworkPolicy,
    cwd: &'a Path,
    call: &'a Analysis,
    remotes: OnceCell<Vec<Remote>>,
    may_lend: OnceCell<bool>,
}

impl<'a> Reads<'a> {
    fn new(network: &'a Network, cwd: &'a Path, call: &'a Analysis) -> Self {
        Self {
            network,
            policy: &network.config.policy,
            cwd,
            call,
            remotes: OnceCell::new(),
            may_lend: OnceCell::new(),
        }
    }

    fn remotes(&self) -> &[Remote] {
        self.remotes.get_or_init(|| project::remotes(&self.network.places, self.cwd))
    }

    /// Whether nothing runs in the call that could use a login for its own ends.
    fn may_lend(&self) -> bool {
        let shows_files = |step: &Step| step.program.base_name() == Some("git") && step.remote_read.is_none();
        *self.may_lend.get_or_init(|| {
            self.call.only_reads()
                && !(self.call.steps.iter().any(shows_files)
                    && project::has_git_drivers(&self.network.places, self.cwd))
        })
    }

    /// Whether the read will work. Adds the logins with which it will.
    fn serve(&self, read: &RemoteRead, logins: &mut ReadLogins) -> bool {
        match read {
            _ if self.policy.request_rules().next().is_none() => false,
            RemoteRead::Fetch { from, .. } => {
                let meant =
                    self.remotes().iter().filter(|it| from.as_ref().is_none_or(|name| *name == it.name));
                let spelled_out = from.as_ref().and_then(|url| Remote::new(&self.network.places, "", url));
                let served: Vec<_> =
                    meant.chain(&spelled_out).map(|it| self.serve_fetch(it, logins)).collect();
                !served.is_empty() && !served.contains(&false)
            }
            RemoteRead::Forge(read) => {
                let forge = self.forge_for(read);
                logins.forges.extend(forge.clone());
                forge.is_some()
            }
            RemoteRead::Get(urls) => urls.iter().all(|url| self.lists_anonymously(url) == Some(true)),
            _ => false,
        }
    }

    fn serve_fetch(&self, remote: &Remote, logins: &mut ReadLogins) -> bool {
        let places = &self.network.places;
        // One entry serves a team, whether its members use HTTPS or SSH.
        let web = Endpoint::new(remote.endpoint.host().clone(), 443);
        let at = [Some(&remote.endpoint), remote.ssh.is_some().then_some(&web)].into_iter().flatten();
        let rules: Vec<_> = at
            .flat_map(|at| self.policy.request_rules_of(at))
            .filter(|it| it.fetches(remote.path()))
            .collect();
        if rules.is_empty() || self.policy.denied().iter().any(|rule| rule.pattern().covers(&remote.endpoint))
        {
            return false;
        }
        let is_reachable = remote.is_http() || remote.ssh_fetch(places).is_some();
        let lends = is_reachable
            && rules.iter().any(|rule| rule.login == Some(Login::Git))
            && self.may_lend()
            && Own::read(places).has_remote(remote);
        if lends && !logins.remotes.iter().any(|lent| lent.url == remote.url) {
            logins.remotes.push(remote.clone());
        }
        lends || remote.is_http() && !project::wants_login(places, &remote.endpoint)
    }

    fn forge_for(&self, read: &ForgeRead) -> Option<Forge> {
        if !self.may_lend() || self.network.names_token_of(read.client) {
            return None;
        }
        let rank = |remote: &&Remote| {
            PREFERRED_REMOTES.iter().position(|name| *name == remote.name).unwrap_or(usize::MAX)
        };
        let is_default = |forge: &Forge| {
            let there = self.remotes().iter().filter(|remote| remote.site().host() == forge.site.host());
            there
                .min_by_key(rank)
                .is_some_and(|remote| remote.repository().eq_ignore_ascii_case(&forge.repository))
        };
        let mut forges = self.policy.request_rules().filter_map(Forge::of);
        forges.find(|forge| forge.is_meant_by(read, || is_default(forge)) && forge.lists(read, self.policy))
    }

    fn lists_anonymously(&self, address: &str) -> Option<bool> {
        let url = url::Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let request = Request::get(&url[url::Position::BeforePath..url::Position::AfterQuery]);
        Some(self.policy.judge_request(&Endpoint::from_url(address)?, &request, &KnownIds::new()).is_ok())
    }
}
