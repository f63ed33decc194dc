//! The grants that stand for a person's yes to one call.

use std::collections::BTreeSet;
use std::path::Path;

use hexward::sandbox::Access;
use hexward::{Checker, Decision, Places};
use hexward_core::analysis::{Reach, RemoteRead, Step};
use hexward_core::classifier::Confinement;
use hexward_core::net::{Endpoint, HostName};
use hexward_settings::Grant;

pub(super) type Grants = BTreeSet<Grant>;

/// What lies there is the machine's own, or does not last.
const SYSTEM_FOLDERS: &[&str] = &["/tmp", "/proc", "/sys", "/dev", "/run", "/var/run", "/etc", "/boot"];

pub(super) fn rules(decision: &Decision) -> Grants {
    decision.suggested_rules().iter().cloned().map(Grant::Rule).collect()
}

/// The requests and paths that the yes let through the sandbox, since no allow rule opens those.
/// `None` if the call needs one that should not stand open.
pub(super) fn openings(decision: &Decision, sandboxed: bool, checker: &Checker) -> Option<Grants> {
    let (sandbox, mut grants) = (checker.sandbox().ok()?, Grants::new());
    let sandboxed = sandboxed && decision.call().is_shell();
    for step in &decision.analysis().steps {
        for reach in &step.reaches {
            let Reach::Host { host, .. } = reach else { continue };
            HostName::parse(host).ok().filter(|host| !host.is_inward())?;
            if sandboxed && !sandbox.grants_reach(reach) && !sandbox.grants_read(step, decision.analysis()) {
                grants.extend(requests(step)?);
            }
        }
    }
    for (path, access) in &decision.needs().paths {
        if sandboxed && sandbox.grants_path(path, *access) {
            continue;
        }
        let name = path.to_str().filter(|_| may_stand_open(path, *access, checker.places()))?.to_owned();
        if sandboxed {
            grants.insert(if access.changes() { Grant::Write(name) } else { Grant::Read(name) });
        }
    }
    Some(grants)
}

/// `None` unless the step only takes from its hosts. A whole host is never listed, since that would admit a push.
fn requests(step: &Step) -> Option<Vec<Grant>> {
    let (kind, urls) = match step.remote_read.as_ref()? {
        RemoteRead::Get(urls) => ("GET", urls.as_slice()),
        RemoteRead::Fetch { from: Some(url), .. } => ("git-fetch", std::slice::from_ref(url)),
        _ => return None,
    };
    let request = |url: &String| {
        let (_, rest) =
            url.split(['?', '#']).next()?.split_once("://").filter(|_| url.starts_with("http"))?;
        let path = rest.split_once('/').map_or("", |(_, path)| path);
        let host = Endpoint::from_url(url).filter(|_| !path.contains(['*', '{', '}', ' ']))?.to_string();
        Some(Grant::Request { host, request: format!("{kind} /{path}") })
    };
    urls.iter().map(request).collect()
}

/// Whether a path outside the project is narrow enough, and far enough from keys and from what a person runs.
pub(super) fn may_stand_open(path: &Path, access: Access, places: &Places) -> bool {
    let is_pattern = path.to_string_lossy().contains(|c: char| "*?[\\".contains(c) || c.is_control());
    let holds_much =
        places.home().starts_with(path) || places.worktree().starts_with(path) || path.iter().count() < 3;
    let in_home = path.strip_prefix(places.home()).ok();
    let is_systems = in_home.is_none() && SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    // Tools keep their settings and logins near the top of the home folder's hidden ones, and sources deep below.
    let is_a_tools = in_home
        .filter(|below| below.to_string_lossy().starts_with('.'))
        .is_some_and(|below| access.changes() || below.iter().count() < 4);
    let mut programs =
        std::env::split_paths(places.var("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute());
    let changes_programs =
        access.changes() && programs.any(|folder| folder.starts_with(path) || path.starts_with(&folder));
    !(is_pattern || holds_much || is_systems || is_a_tools || changes_programs)
}
