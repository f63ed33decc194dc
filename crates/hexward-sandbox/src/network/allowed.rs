//! Hosts that a person has allowed with `hexward allow`.
//!
//! They are kept in hexward's state, where no agent reaches, and so need no pin.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use hexward_core::net::HostPattern;
use hexward_env::{Places, files};
use serde::{Deserialize, Serialize};

use super::{NetworkError, project};

const FORMAT: u32 = 1;

/// One entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowedHost {
    pattern: HostPattern,
    project: Option<PathBuf>,
}

impl AllowedHost {
    /// The hosts and ports.
    pub fn pattern(&self) -> &HostPattern {
        &self.pattern
    }

    /// The project that it is for, unless it is for all.
    pub fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    hosts: Vec<AllowedHost>,
}

/// The user's list, as one project sees it.
#[derive(Debug)]
pub struct AllowedHosts {
    places: Places,
    file: PathBuf,
}

impl AllowedHosts {
    /// The list for the project at these places.
    pub fn of(places: &Places) -> Self {
        Self { places: places.clone(), file: folder(places).join("allowed.json") }
    }

    /// The entries that apply to this project.
    pub fn list(&self) -> Result<Vec<AllowedHost>, NetworkError> {
        let mut hosts = self.read().map_err(self.failed())?;
        if !hosts.is_empty() {
            let here = project::root(&self.places);
            hosts.retain(|host| host.project().is_none_or(|project| project == here));
        }
        Ok(hosts)
    }

    /// Allows hosts in this project, or in every project, from the next command on.
    pub fn add(&self, pattern: HostPattern, everywhere: bool) -> Result<(), NetworkError> {
        let host = AllowedHost { pattern, project: (!everywhere).then(|| project::root(&self.places)) };
        self.change(|hosts| {
            hosts.retain(|other| *other != host);
            hosts.push(host);
        })
    }

    /// Takes out the entries with this pattern that apply here, and says whether there were any.
    pub fn remove(&self, pattern: &HostPattern) -> Result<bool, NetworkError> {
        let mut listed = self.list()?;
        listed.retain(|host| host.pattern == *pattern);
        self.change(|hosts| hosts.retain(|host| !listed.contains(host)))?;
        Ok(!listed.is_empty())
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<AllowedHost>)) -> Result<(), NetworkError> {
        let changing = || {
            files::make_private_folder(&folder(&self.places))?;
            let lock = File::open(folder(&self.places))?;
            lock.lock()?;
            let mut hosts = self.read()?;
            edit(&mut hosts);
            files::replace(&self.file, &serde_json::to_vec_pretty(&Stored { version: FORMAT, hosts })?)
        };
        changing().map_err(self.failed())
    }

    fn read(&self) -> io::Result<Vec<AllowedHost>> {
        let Some(content) = files::read_if_present(&self.file)? else { return Ok(Vec::new()) };
        match serde_json::from_slice(&content) {
            Ok(Stored { version: FORMAT, hosts }) => Ok(hosts),
            _ => Err(io::Error::other("it is damaged, or from a newer hexward; remove it or upgrade")),
        }
    }

    fn failed(&self) -> impl FnOnce(io::Error) -> NetworkError {
        |error| NetworkError::at(format!("use {}", self.file.display()))(error)
    }
}

pub(super) fn folder(places: &Places) -> PathBuf {
    places.state_dir().join("network")
}
