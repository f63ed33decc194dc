//! Git remotes, as git and ssh understand them.

use std::path::{Path, PathBuf};

use hexward_core::net::{Endpoint, HostName};
use hexward_env::Places;
use hexward_env::git::git;
use hexward_env::program::printed_by;
use hexward_protocol::proxy::SshFetch;

use super::ask;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Remote {
    pub name: String,
    /// After git's `insteadOf` rewriting.
    pub url: String,
    pub endpoint: Endpoint,
    /// For a remote that is reached by SSH: what ssh must be told, as a `Host` block.
    pub ssh: Option<String>,
}

/// The remotes that lead onto the network, `origin` first.
pub(crate) fn remotes(places: &Places, folder: &Path) -> Vec<Remote> {
    listed(places, folder).iter().filter_map(|(name, url)| Remote::new(places, name, url)).collect()
}

/// Each remote's name and URL; twice if it is pushed to elsewhere.
pub(super) fn listed(places: &Places, folder: &Path) -> Vec<(String, String)> {
    let listing = places
        .git_dirs()
        .and_then(|_| printed_by(git(folder, places).ok()?.args(["remote", "-v"])))
        .unwrap_or_default();
    let entry = |line: &str| {
        let (name, rest) = line.split_once('\t')?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    };
    let mut listed: Vec<_> = listing.lines().filter_map(entry).collect();
    listed.dedup();
    listed.sort_by_key(|(name, _)| name != "origin");
    listed
}

impl Remote {
    pub fn new(places: &Places, name: &str, url: &str) -> Option<Self> {
        let written = Endpoint::from_git_url(url)?;
        let by_ssh = url.split_once("://").is_none_or(|(scheme, _)| scheme.contains("ssh"));
        let (endpoint, ssh) = match by_ssh {
            true => through_ssh_config(places, &written).unwrap_or((written, Some(String::new()))),
            false => (written, None),
        };
        Some(Self { name: name.into(), url: url.into(), endpoint, ssh })
    }

    pub fn is_http(&self) -> bool {
        self.url.starts_with("https://") || self.url.starts_with("http://")
    }

    /// The repository's path on its host, as the URL has it.
    pub fn path(&self) -> &str {
        self.login_and_path().1
    }

    /// Its name on GitHub or GitLab, as in `me/app`.
    pub fn repository(&self) -> String {
        let path = self.path().trim_matches('/');
        path.strip_suffix(".git").unwrap_or(path).into()
    }

    /// Where the service that hosts it would have its web site.
    pub fn site(&self) -> Endpoint {
        if self.url.starts_with("https://") {
            return self.endpoint.clone();
        }
        // GitHub and GitLab offer SSH on port 443 under these names.
        let host = self.endpoint.host();
        let parent =
            host.domain().and_then(|name| name.strip_prefix("ssh.").or(name.strip_prefix("altssh.")));
        Endpoint::new(parent.and_then(|name| HostName::parse(name).ok()).unwrap_or_else(|| host.clone()), 443)
    }

    /// What git would have `ssh` do to fetch from it. A service does not log in with its own keys.
    pub fn ssh_fetch(&self, places: &Places) -> Option<SshFetch> {
        let (authority, path) = self.login_and_path();
        let is_plain =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@:/._~+-".contains(&byte));
        if self.ssh.is_none() || places.is_hosted() || !is_plain(authority) || !is_plain(path) {
            return None;
        }
        let (login, port) =
            authority.split_once(':').map_or((authority, None), |(login, port)| (login, Some(port)));
        let path = path.strip_prefix('/').filter(|path| path.starts_with('~')).unwrap_or(path);
        let config = ssh_config(places).map(|file| format!("-F{}", file.display()));
        Some(SshFetch {
            endpoint: self.endpoint.clone(),
            login: login.into(),
            command: format!("git-upload-pack '{path}'"),
            options: port.map(|port| format!("-p{port}")).into_iter().chain(config).collect(),
        })
    }

    fn login_and_path(&self) -> (&str, &str) {
        match self.url.split_once("://") {
            Some((_, rest)) => rest.split_at_checked(rest.find('/').unwrap_or(rest.len())),
            None => self.url.rsplit_once("]:").or_else(|| self.url.split_once(':')),
        }
        .unwrap_or_default()
    }
}

fn ssh_config(places: &Places) -> Option<PathBuf> {
    Some(places.home().join(".ssh/config")).filter(|file| file.is_file())
}

/// The host may be an alias in the user's SSH configuration, which the sandbox does not see.
fn through_ssh_config(places: &Places, written: &Endpoint) -> Option<(Endpoint, Option<String>)> {
    let file = ssh_config(places)?;
    let alias =
        written.host().address().map_or_else(|| written.host().to_string(), |address| address.to_string());
    let resolved = ask(places, "ssh", &["-F", file.to_str()?, "-G", &alias])?;
    let option = |name: &str| resolved.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    let port = if written.port() == 22 { option("port")?.parse().ok()? } else { written.port() };
    let endpoint = Endpoint::new(HostName::parse(option("hostname")?).ok()?, port);
    let kept = ["hostname", "port", "user", "hostkeyalias"].into_iter();
    let block: String = kept.filter_map(|name| Some(format!("  {name} {}\n", option(name)?))).collect();
    Some((endpoint, Some(format!("Host {alias}\n{block}"))))
}
