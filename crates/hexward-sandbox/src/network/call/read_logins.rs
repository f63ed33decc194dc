//! Lends logins to a call that only reads, and keeps the project's own programs out of that call.

use hexward_core::net::Login;
use hexward_env::program::host_variables;
use hexward_protocol::proxy::Terms;

use super::broker::Scope;
use super::{Injected, OWN_FOLDER};
use crate::network::grants::Grants;
use crate::network::project::Remote;
use crate::network::reads::ReadLogins;
use crate::network::{Network, NetworkError};

/// A project can choose git's hooks, and they would inherit the stand-ins.
const QUIET_GIT: [(&str, &str); 2] = [("core.hooksPath", "/dev/null"), ("core.fsmonitor", "false")];
const QUIET_PROGRAMS: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("GLAB_PAGER", "cat"),
    ("BROWSER", "false"),
    ("GH_BROWSER", "false"),
    ("GLAB_BROWSER", "false"),
    ("GIT_ASKPASS", "false"),
];

impl Network {
    /// An approval's logins are wider, and come first.
    pub(super) fn inject_read_logins(
        &self,
        mut logins: ReadLogins,
        grants: &Grants,
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        let has_agent = grants.remotes.iter().any(|remote| remote.ssh.is_some());
        logins
            .remotes
            .retain(|remote| !(grants.remotes.contains(remote) || has_agent && remote.ssh.is_some()));
        logins.forges.retain(|forge| grants.forge.is_empty() || !grants.clients.contains(&forge.client));
        if logins.remotes.is_empty() && logins.forges.is_empty() {
            return Ok(());
        }
        let (by_ssh, others): (Vec<_>, Vec<_>) =
            logins.remotes.iter().partition(|remote| remote.ssh.is_some());
        self.inject_git_passwords(&others, Scope::ListedReads, terms, injected)?;
        self.inject_ssh_fetches(&by_ssh, terms, injected)?;
        for client in [Login::Gh, Login::Glab] {
            if let Some(forge) = logins.forges.iter().find(|forge| forge.client == client) {
                self.inject_forge_token(
                    client,
                    &[forge.site.clone(), forge.api()],
                    Scope::ListedReads,
                    terms,
                    injected,
                )?;
            }
        }
        QUIET_GIT.into_iter().for_each(|(key, value)| injected.git_config(key, value));
        QUIET_PROGRAMS.into_iter().for_each(|(name, value)| injected.set(name, value));
        // Without the folders that commands can write, `jq` is the program that the analysis took it for.
        let path = host_variables(&self.places).remove(std::ffi::OsStr::new("PATH")).unwrap_or_default();
        injected.set("PATH", path.to_string_lossy());
        Ok(())
    }

    fn inject_ssh_fetches(
        &self,
        remotes: &[&Remote],
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        for fetch in remotes.iter().filter_map(|remote| remote.ssh_fetch(&self.places)) {
            if self.is_cleared("SSH login", &[fetch.endpoint.to_string()], injected)? {
                terms.ssh_fetches.push(fetch);
            }
        }
        if !terms.ssh_fetches.is_empty() {
            let script = format!("{OWN_FOLDER}/ssh-fetch");
            injected
                .set("GIT_SSH_COMMAND", format!("exec bash {script} {}", hexward_protocol::proxy::SSH_FETCH));
            injected.set("GIT_SSH_VARIANT", "ssh");
            injected.write(script, include_str!("ssh_fetch.sh"));
        }
        Ok(())
    }
}
