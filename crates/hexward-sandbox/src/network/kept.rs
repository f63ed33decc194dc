//! What a person's yes granted when they also said "don't ask again".
//!
//! The answer saves allow rules, and a rule by itself grants no folder and no new host. So the grant is kept beside
//! them, for the calls that they match, and for as long as they are in force.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use hexward_audit::Permit;
use hexward_core::analysis::Reach;
use hexward_core::path::Access;
use hexward_core::permission::{Action, Approver, Needs};
use hexward_env::facts::HostFacts;
use hexward_env::{Places, files};
use serde::{Deserialize, Serialize};

use super::Network;
use super::project::{self, packages};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    grants: Vec<Kept>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Kept {
    project: PathBuf,
    rules: Vec<String>,
    /// Resolved, since an agent can point a remote or a lock file elsewhere.
    destinations: Vec<String>,
    paths: Vec<(PathBuf, Access)>,
}

/// Keeps the `needs` of a call in `cwd` for the later calls that one of `rules` matches.
pub fn keep_grant(places: &Places, rules: &[String], cwd: &Path, needs: &Needs) -> io::Result<()> {
    let (destinations, paths) = (destinations(places, cwd, &needs.reaches), needs.paths.clone());
    if rules.is_empty() || (destinations.is_empty() && paths.is_empty()) || places.is_hosted() {
        return Ok(());
    }
    let kept = Kept { project: project::root(places), rules: rules.to_vec(), destinations, paths };
    files::make_private_folder(places.state_dir())?;
    let lock = File::create(file(places).with_extension("lock"))?;
    lock.lock()?;
    let mut grants = read(places)?;
    // A rule that is saved anew had been removed, and its earlier grant with it.
    grants.retain(|earlier| earlier.project != kept.project || earlier.rules != kept.rules);
    grants.push(kept);
    files::replace(&file(places), &serde_json::to_vec_pretty(&Stored { version: FORMAT, grants })?)
}

/// How much of what a call needs it gets, beyond what any approval grants.
#[derive(Default)]
pub(crate) struct Granted {
    pub(crate) paths: Vec<(PathBuf, Access)>,
    /// Every host and login.
    pub(crate) network: bool,
}

impl Network {
    /// All for a person's yes, and otherwise what earlier ones have kept.
    pub(crate) fn granted(&self, permit: &Permit) -> Granted {
        let (places, needs) = (&self.places, permit.needs());
        if permit.approver() == Approver::Person {
            return Granted { paths: needs.paths.clone(), network: true };
        }
        let has_needs = !(needs.paths.is_empty() && needs.reaches.is_empty());
        // A list that cannot be read grants nothing.
        let mut grants = has_needs.then(|| read(places).ok()).flatten().unwrap_or_default();
        if grants.is_empty() {
            return Granted::default();
        }
        let (facts, here) = (HostFacts::new(places), project::root(places));
        let session = self.session.clone().with_cwd(permit.cwd());
        let request = self.permissions.request(permit.call(), &session, &facts);
        let in_force = |pattern: &String| {
            self.permissions.rules().find(|rule| rule.action() == Action::Allow && rule.pattern() == pattern)
        };
        grants.retain(|kept| {
            kept.project == here && kept.rules.iter().filter_map(in_force).any(|rule| rule.matches(&request))
        });
        let has_path = |(path, access): &&(PathBuf, Access)| {
            let mut kept = grants.iter().flat_map(|kept| &kept.paths);
            kept.any(|(kept, granted)| granted == access && path == kept)
        };
        let has_destination = |one: &String| grants.iter().any(|kept| kept.destinations.contains(one));
        Granted {
            paths: needs.paths.iter().filter(has_path).cloned().collect(),
            network: !grants.is_empty()
                && destinations(places, permit.cwd(), &needs.reaches).iter().all(has_destination),
        }
    }
}

/// Where the reaches lead now. A remote is known by its digest, since its address may hold a password.
fn destinations(places: &Places, cwd: &Path, reaches: &[Reach]) -> Vec<String> {
    let remotes = |kind: &str, name: Option<&String>| {
        let named = project::remotes(places, cwd)
            .into_iter()
            .filter(|remote| name.is_none_or(|name| *name == remote.name));
        // With no remote, a service's client still has the one that it is signed in to.
        named
            .map(|remote| format!("{kind} {}", hexward_env::sha256(remote.url)))
            .chain([kind.into()])
            .collect()
    };
    let of = |reach: &Reach| match reach {
        Reach::Host { host, port } => vec![format!("{host}:{port}")],
        Reach::GitRemote(name) => remotes("remote", name.as_ref()),
        Reach::Forge => remotes("service", None),
        Reach::Packages(manager) => packages::hosts(places, cwd, manager, false)
            .iter()
            .map(|host| host.endpoint().to_string())
            .collect(),
        _ => Vec::new(),
    };
    reaches.iter().flat_map(of).collect()
}

fn file(places: &Places) -> PathBuf {
    places.state_dir().join("kept-grants.json")
}

fn read(places: &Places) -> io::Result<Vec<Kept>> {
    let Some(content) = files::read_if_present(&file(places))? else { return Ok(Vec::new()) };
    match serde_json::from_slice(&content) {
        Ok(Stored { version: FORMAT, grants }) => Ok(grants),
        _ => Err(io::Error::other(format!(
            "{} is damaged, or from a newer hexward; remove it or upgrade",
            file(places).display()
        ))),
    }
}
