//! What an approval adds to one call's network.
//!
//! A person's yes grants what the analysis named. Any other approval grants it only where it is the project's
//! own: a remote or package host that was there before an agent could have put it there.

use hexward_audit::Permit;
use hexward_core::analysis::{Effect, Reach};
use hexward_core::net::{Endpoint, HostName, Login, NetworkPolicy};
use hexward_core::permission::Approver;
use hexward_env::Places;

use super::project::{self, Own, Remote, packages};

#[derive(Default)]
pub(super) struct Grants {
    pub policy: NetworkPolicy,
    /// Remotes for which the user's login is brokered.
    pub remotes: Vec<Remote>,
    /// Whether those logins serve a push as well as a fetch.
    pub may_push: bool,
    /// The service for which a token is brokered, and its hosts.
    pub forge: Vec<Endpoint>,
    /// The programs whose token that is.
    pub clients: Vec<Login>,
    /// What the call names but was not granted, as it is new to the project.
    pub new: Vec<Endpoint>,
}

impl Grants {
    /// `by_person`: a yes covers it, now or kept from an earlier call.
    /// `listed` is what every command can reach. `host_ports` lists the ports on which the host has a server.
    pub fn of(
        permit: &Permit,
        by_person: bool,
        places: &Places,
        listed: &NetworkPolicy,
        host_ports: fn() -> Vec<u16>,
    ) -> Self {
        let mut grants = Self::default();
        // The classifier found these within what settings list. Where that is less than the whole host, it stays so.
        let is_left_as_listed = |reach: &Reach| {
            permit.approver() == Approver::Classifier
                && permit.needs().unruled.contains(reach)
                && !is_listed_whole(places, listed, reach)
        };
        let reaches: Vec<_> =
            permit.needs().reaches.iter().filter(|reach| !is_left_as_listed(reach)).collect();
        if reaches.is_empty() {
            return grants;
        }
        grants.may_push = permit.analysis().steps.iter().any(|step| step.has(Effect::Publishes));
        let own = Own::read(places);
        let remotes = project::remotes(places, permit.cwd());
        let trusted = |remote: &Remote| by_person || own.has_remote(remote);
        // A granted port is taken inside. With no server of the host's on it, the call means one of its own.
        let is_sessions = |at: &Endpoint| at.host().is_loopback() && !host_ports().contains(&at.port());
        let why = |what: &str| {
            format!("{what}, granted by {}", if by_person { "a person's yes" } else { "the approval" })
        };

        for reach in reaches {
            let named = match reach {
                Reach::GitRemote(Some(name)) => {
                    remotes.iter().filter(|remote| remote.name == *name).cloned().collect()
                }
                Reach::GitRemote(None) | Reach::Forge => remotes.clone(),
                Reach::Host { host, port } => {
                    remotes_spelled_out(permit, places, super::endpoint(host, *port))
                }
                _ => Vec::new(),
            };
            for remote in named {
                if grants.add(trusted(&remote), &remote.endpoint, why("a git remote"))
                    && !grants.remotes.contains(&remote)
                {
                    grants.remotes.push(remote);
                }
            }
            match reach {
                Reach::Host { host, port } => {
                    if let Some(endpoint) =
                        super::endpoint(host, *port).filter(|at| by_person || own.has_package_host(at))
                        && !is_sessions(&endpoint)
                    {
                        grants.add(true, &endpoint, why("a host that the call names"));
                    }
                }
                Reach::Forge => {
                    grants.forge = forge(places, remotes.iter().find(|remote| trusted(remote)), by_person);
                    let steps = permit.analysis().steps.iter().filter(|step| step.reaches.contains(reach));
                    let client = |name| if name == Some("glab") { Login::Glab } else { Login::Gh };
                    grants.clients = steps.map(|step| client(step.program.base_name())).collect();
                    for endpoint in grants.forge.clone() {
                        grants.add(true, &endpoint, why("the repository's service"));
                    }
                }
                Reach::Packages(manager) => {
                    for host in packages::hosts(places, permit.cwd(), manager, true) {
                        let granted = by_person || !host.in_project || own.has_package_host(host.endpoint());
                        grants.add(
                            granted,
                            host.endpoint(),
                            why(&format!("a package host from {}", host.origin())),
                        );
                    }
                }
                _ => {}
            }
        }
        grants
    }

    fn add(&mut self, granted: bool, endpoint: &Endpoint, why: String) -> bool {
        if !granted {
            self.new.push(endpoint.clone());
        } else if !self.policy.judge(endpoint).is_allowed() {
            self.policy.allow(endpoint.clone().into(), why);
        }
        granted
    }
}

/// Whether the policy lets anything through to every host that a reach stands for.
pub(super) fn is_listed_whole(places: &Places, policy: &NetworkPolicy, reach: &Reach) -> bool {
    if policy.allowed().is_empty() {
        return false;
    }
    let endpoints = endpoints(places, reach);
    !endpoints.is_empty() && endpoints.iter().all(|endpoint| policy.judge(endpoint).is_allowed())
}

/// Every endpoint that a reach stands for, as far as files tell.
fn endpoints(places: &Places, reach: &Reach) -> Vec<Endpoint> {
    let remotes = || project::remotes(places, places.cwd()).into_iter();
    match reach {
        Reach::Host { host, port } => super::endpoint(host, *port).into_iter().collect(),
        Reach::GitRemote(name) => {
            let meant = remotes().filter(|remote| name.as_ref().is_none_or(|name| *name == remote.name));
            meant.map(|remote| remote.endpoint).collect()
        }
        Reach::Packages(manager) => packages::hosts(places, places.cwd(), manager, false)
            .iter()
            .map(|host| host.endpoint().clone())
            .collect(),
        // `gh` is no use without the token, which only an approval brings.
        _ => Vec::new(),
    }
}

/// The URLs that the call hands to git, as in `git clone URL`, which lead to this endpoint.
fn remotes_spelled_out(permit: &Permit, places: &Places, endpoint: Option<Endpoint>) -> Vec<Remote> {
    let steps = permit.analysis().steps.iter().filter(|step| step.program.base_name() == Some("git"));
    let urls = steps
        .flat_map(|step| &step.args)
        .filter(|arg| arg.known && Endpoint::from_git_url(&arg.text) == endpoint);
    urls.filter_map(|arg| Remote::new(places, "", &arg.text)).collect()
}

/// The service behind a remote, and the hosts beside it on which `gh` finds its API.
fn forge(places: &Places, remote: Option<&Remote>, by_person: bool) -> Vec<Endpoint> {
    let service = match remote {
        Some(remote) => Some(remote.site()),
        None if by_person => signed_in_host(places).map(|host| Endpoint::new(host, 443)),
        None => None,
    };
    let Some(service) = service else { return Vec::new() };
    let beside = ["api", "uploads"]
        .map(|part| super::endpoint(&format!("{part}.{}", service.host().domain()?), service.port()));
    std::iter::once(service).chain(beside.into_iter().flatten()).collect()
}

fn signed_in_host(places: &Places) -> Option<HostName> {
    if let Some(host) = places.var("GH_HOST") {
        return HostName::parse(host.to_str()?).ok();
    }
    let logins = hexward_env::files::read_text(&places.config_dir().with_file_name("gh").join("hosts.yml"))?;
    logins.lines().find_map(|line| HostName::parse(line.strip_suffix(':')?).ok())
}
