//! A project's own hosts: its git remotes and its package hosts.
//!
//! No host is named in hexward itself. They are learnt from git, lock files and the package managers.

mod own;
pub(super) mod packages;
mod remotes;
mod starter;

use std::path::{Path, PathBuf};

use hexward_core::net::{Endpoint, HostPattern};
use hexward_env::Places;
use hexward_env::git::git;
use hexward_env::program::{HostProgram, host_variables, printed_by};
use hexward_settings::Settings;
#[cfg(target_os = "linux")]
pub(super) use own::note_login_wanted;
pub(super) use own::{Own, wants_login};
pub use own::{accept_project_hosts, note_project};
pub(super) use remotes::{Remote, remotes};
pub use starter::{ProjectReads, project_reads};

/// A host that a project fetches from or pushes to.
#[derive(Clone, Debug)]
pub struct ProjectHost {
    endpoint: Endpoint,
    origin: String,
    manager: Option<&'static str>,
    /// Learnt from a file that an agent can write.
    pub(super) in_project: bool,
    is_http: bool,
    /// Packages come from git repositories on it.
    serves_git: bool,
    /// The path of the registry on it, unless it only serves files.
    registry_path: Option<String>,
}

impl ProjectHost {
    /// The host and port.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// How `allowedDomains` would list it.
    pub fn pattern(&self) -> HostPattern {
        HostPattern::brief(self.endpoint.clone())
    }

    /// Where it was learnt: a file, a variable, a program or a git remote.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The package manager that uses it. None for a git remote.
    pub fn manager(&self) -> Option<&str> {
        self.manager
    }
}

/// Whether the repository's own configuration names a filter or a diff program, other than Git LFS. `git status` and
/// `git diff` start those, and they may be files of the project.
pub(super) fn has_git_drivers(places: &Places, folder: &Path) -> bool {
    const KEYS: &str = r"^(filter\..*\.(clean|smudge|process)|diff\.(.*\.)?(external|command|textconv))$";
    let Ok(mut git) = git(folder, places) else { return true };
    let settings = printed_by(git.args(["config", "--show-scope", "--get-regexp", KEYS])).unwrap_or_default();
    let is_own = |line: &&str| line.starts_with("local\t") || line.starts_with("worktree\t");
    settings
        .lines()
        .filter(is_own)
        .any(|line| !line.split_once(' ').is_some_and(|(_, program)| program.starts_with("git-lfs ")))
}

/// The project's git remotes, and the hosts of the package managers that it uses, each once.
///
/// Where files do not tell, a package manager is asked for its default, which can take a second.
pub fn project_hosts(settings: &Settings) -> Vec<ProjectHost> {
    let places = settings.places();
    let remotes = remotes(places, places.cwd()).into_iter().map(|remote| ProjectHost {
        origin: format!("the git remote {}", remote.name),
        is_http: remote.is_http(),
        serves_git: true,
        registry_path: None,
        endpoint: remote.endpoint,
        manager: None,
        in_project: true,
    });
    distinct(
        remotes.chain(
            packages::in_use(places).flat_map(|name| packages::hosts(places, places.cwd(), name, true)),
        ),
    )
}

fn distinct(hosts: impl IntoIterator<Item = ProjectHost>) -> Vec<ProjectHost> {
    let mut kept: Vec<ProjectHost> = Vec::new();
    for host in hosts {
        match kept.iter_mut().find(|first| first.endpoint == host.endpoint) {
            Some(first) => {
                first.serves_git |= host.serves_git;
                first.registry_path = first.registry_path.take().or(host.registry_path);
            }
            None => kept.push(host),
        }
    }
    kept
}

/// The folder by which a project is known. Linked worktrees share their repository's.
pub(super) fn root(places: &Places) -> PathBuf {
    match places.git_dirs() {
        Some((_, common)) if common.ends_with(".git") => common.parent().unwrap_or(&common).to_owned(),
        Some((_, common)) => common,
        None => places.worktree().to_owned(),
    }
}

/// What one of the user's programs prints, if it succeeds. It starts in `/`, where no project's files have a say.
fn ask(places: &Places, program: &str, arguments: &[&str]) -> Option<String> {
    printed_by(
        HostProgram::find(program, places).ok()?.command().args(arguments).envs(host_variables(places)),
    )
}
