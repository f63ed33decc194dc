//! Which of a project's hosts are its own.
//!
//! An agent can add a remote or edit a lock file, so what they say today proves nothing. They are noted when
//! hexward first sees the project, and again when a person says so.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hexward_core::net::Endpoint;
use hexward_env::{Places, files};
use hexward_settings::Settings;
use serde::{Deserialize, Serialize};

use super::{Remote, packages, remotes, root};
use crate::network::{NetworkError, allowed};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Own {
    version: u32,
    /// Digests of whole URLs: a URL may hold a password, and another repository on the same host is not ours.
    remotes: BTreeSet<String>,
    package_hosts: BTreeSet<Endpoint>,
}

impl Own {
    /// A note that cannot be read grants nothing.
    pub fn read(places: &Places) -> Self {
        let stored =
            files::read_text(&file(places, &root(places))).and_then(|text| serde_json::from_str(&text).ok());
        stored.filter(|own: &Self| own.version == FORMAT).unwrap_or_default()
    }

    pub fn has_remote(&self, remote: &Remote) -> bool {
        self.remotes.contains(&hexward_env::sha256(remote.url.as_bytes()))
    }

    pub fn has_package_host(&self, endpoint: &Endpoint) -> bool {
        self.package_hosts.contains(endpoint)
    }

    fn as_of_now(places: &Places) -> Self {
        let listed = remotes::listed(places, places.cwd());
        Self {
            version: FORMAT,
            remotes: listed.iter().map(|(_, url)| hexward_env::sha256(url.as_bytes())).collect(),
            package_hosts: packages::in_project(places).map(|host| host.endpoint).collect(),
        }
    }

    fn write(&self, file: &Path) -> Result<(), NetworkError> {
        let content = serde_json::to_vec(self).map_err(Into::into);
        content
            .and_then(|content| files::replace(file, &content))
            .map_err(NetworkError::at(format!("write {}", file.display())))
    }
}

/// Notes the project's hosts, unless that has been done. Call it before an agent can change the project.
pub fn note_project(places: &Places) -> Result<(), NetworkError> {
    let root = root(places);
    let note = file(places, &root);
    if note.exists() {
        return Ok(());
    }
    // A repository inside a known project may be an agent's work.
    let mut outer = root.ancestors().skip(1).filter(|folder| !places.home().starts_with(folder));
    match outer.any(|folder| file(places, folder).exists()) {
        true => Own { version: FORMAT, ..Own::default() }.write(&note),
        false => {
            let mut own = Own::as_of_now(places);
            // A clone brings its lock files along, and a stranger's must not open this machine's own ports.
            own.package_hosts.retain(|endpoint| !endpoint.host().is_inward());
            own.write(&note)
        }
    }
}

/// Takes the project's present remotes and package hosts as its own. Only a person may ask for this.
pub fn accept_project_hosts(settings: &Settings) -> Result<(), NetworkError> {
    let places = settings.places();
    Own::as_of_now(places).write(&file(places, &root(places)))
}

/// Notes that a git remote has turned away a fetch without a login.
pub(crate) fn note_login_wanted(places: &Places, remote: &Endpoint) -> std::io::Result<()> {
    files::replace(&login_note(places, remote), b"")
}

/// Whether a fetch without a login would plainly fail.
pub(crate) fn wants_login(places: &Places, remote: &Endpoint) -> bool {
    login_note(places, remote).exists()
}

fn login_note(places: &Places, remote: &Endpoint) -> PathBuf {
    let subject = [root(places).as_os_str().as_encoded_bytes(), remote.to_string().as_bytes()].join(&0);
    allowed::folder(places).join(format!("wants-login-{FORMAT}-{}", hexward_env::sha256(&subject)))
}

fn file(places: &Places, root: &Path) -> PathBuf {
    allowed::folder(places)
        .join(format!("project-{}.json", hexward_env::sha256(root.as_os_str().as_encoded_bytes())))
}
