//! The requests that a project needs to read from its remotes, their service and its package hosts.

use hexward_core::net::{Endpoint, Forge, HostError, HostPattern, Login, RequestPattern, RequestRule};
use hexward_env::{Places, files};
use hexward_settings::Settings;

use super::{ProjectHost, Remote, packages, remotes};

/// npm, Yarn and pnpm post their lock file's contents here, below the registry, to ask for advisories.
const NPM_AUDITS: &str = "/-/npm/v1/security/{advisories,audits}/**";

/// What `hexward init` proposes.
#[derive(Debug, Default)]
pub struct ProjectReads {
    /// Each with what it is for.
    pub rules: Vec<(RequestRule, String)>,
    /// Hosts whose requests cannot be checked, each with why not.
    pub unlisted: Vec<(HostPattern, String)>,
}

/// Where files do not tell, a package manager is asked for its default, which can take a second.
pub fn project_reads(settings: &Settings) -> ProjectReads {
    let (places, mut reads) = (settings.places(), ProjectReads::default());
    for remote in remotes(places, places.cwd()) {
        let (name, host) =
            (format!("the git remote {}", remote.name), HostPattern::brief(remote.endpoint.clone()));
        match fetching(&remote) {
            Ok(rule) if remote.is_http() || remote.ssh.is_some() => {
                reads.add(rule, format!("Fetching from {name}"))
            }
            _ => reads.unlisted.push((host, format!("{name}, whose protocol or path cannot be checked"))),
        }
        if let Some(Ok(rule)) = forge(places, &remote).map(|forge| forge.reads()) {
            reads.add(rule, format!("Reading the issues, pull requests and runs of {name}"));
        }
    }
    let managers = packages::for_starter(places).into_iter();
    for host in managers.flat_map(|name| packages::hosts(places, places.cwd(), name, true)) {
        let why = match (host.manager(), downloading(&host)) {
            (Some("maven"), _) => "Java does not let its requests be checked",
            (_, Ok(rule)) if host.is_http => {
                reads.add(rule, format!("Downloading packages; learnt from {}", host.origin()));
                continue;
            }
            _ => "its protocol cannot be checked",
        };
        reads.unlisted.push((host.pattern(), format!("from {}; {why}", host.origin())));
    }
    reads
}

impl ProjectReads {
    fn add(&mut self, rule: RequestRule, purpose: String) {
        if !self.rules.iter().any(|(known, _)| *known == rule) {
            self.rules.push((rule, purpose));
        }
    }
}

fn fetching(remote: &Remote) -> Result<RequestRule, HostError> {
    let host = match remote.endpoint.port() {
        22 if remote.ssh.is_some() => remote.endpoint.host().clone().into(),
        _ => HostPattern::brief(remote.endpoint.clone()),
    };
    Ok(RequestRule {
        login: Some(Login::Git),
        ..RequestRule::new(host, vec![RequestPattern::git_fetch(remote.path())?])
    })
}

fn downloading(host: &ProjectHost) -> Result<RequestRule, HostError> {
    let mut requests = vec!["GET /**".to_owned()];
    requests.extend(host.serves_git.then(|| "git-fetch /**".into()));
    if let (Some("npm"), Some(registry)) = (host.manager(), &host.registry_path) {
        requests.push(format!("POST {registry}{NPM_AUDITS}"));
    }
    let requests = requests.iter().map(|text| RequestPattern::parse(text)).collect::<Result<_, _>>()?;
    Ok(RequestRule { packages: host.manager().map(Into::into), ..RequestRule::new(host.pattern(), requests) })
}

/// The service behind a remote, by its name or by where the user's clients are signed in.
fn forge(places: &Places, remote: &Remote) -> Option<Forge> {
    let (site, repository) = (remote.site(), remote.repository());
    let name = site.host().to_string();
    let is_named = |word: &str| name.split(['.', '-']).any(|label| label == word);
    let client = if is_named("github")
        || name.ends_with(".ghe.com")
        || is_signed_in(places, &site, "GH_HOST", "gh/hosts.yml")
    {
        Some(Login::Gh).filter(|_| repository.matches('/').count() == 1)
    } else {
        let is_gitlab = is_named("gitlab")
            || is_signed_in(places, &site, "GITLAB_HOST", "glab-cli/config.yml")
            || places.worktree().join(".gitlab-ci.yml").exists();
        Some(Login::Glab).filter(|_| is_gitlab && repository.contains('/'))
    };
    let is_plain = repository.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    Some(Forge { client: client.filter(|_| is_plain)?, site, repository })
}

fn is_signed_in(places: &Places, site: &Endpoint, variable: &str, file: &str) -> bool {
    let site = site.authority();
    let named = places.var(variable).and_then(|host| host.to_str());
    let logins = || files::read_text(&places.config_dir().with_file_name(file)).unwrap_or_default();
    named.is_some_and(|host| host.trim_start_matches("https://").trim_end_matches('/') == site)
        || logins().lines().any(|line| line.trim().strip_suffix(':') == Some(&site))
}
