//! Lends credentials to one command: those that settings name, and the user's logins for git, `gh` and `glab`.

use std::path::PathBuf;

use hexward_core::net::{Endpoint, Login, NetworkPolicy};
use hexward_env::files;
use hexward_protocol::proxy::{AgentRelay, Binding, Source, Terms};

use super::{Content, ExtraFile, Injected, OWN_FOLDER};
use crate::network::credential::{CredentialHandle, Delivery};
use crate::network::grants::Grants;
use crate::network::project::Remote;
use crate::network::{Network, NetworkError, credential};

/// What a login is lent for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// The requests that settings list with it.
    ListedReads,
    /// What an approval grants. A push only if the call was approved as one that publishes.
    Approved { may_push: bool },
}

/// Their updates and telemetry would only be refused.
const QUIET_CLIENTS: [(&str, &str); 4] = [
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_TELEMETRY", "false"),
    ("GLAB_CHECK_UPDATE", "false"),
    ("GLAB_SEND_TELEMETRY", "false"),
];

impl Network {
    pub(super) fn inject_configured(
        &self,
        mut handles: Vec<CredentialHandle>,
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        for entry in &self.config.credentials {
            if handles.iter().any(|handle| handle.name() == entry.name) {
                continue;
            }
            let handle = if entry.on_request { None } else { entry.issue(&self.places)? };
            match (handle, entry.masks()) {
                (Some(handle), _) if self.is_cleared(handle.name(), &handle.hosts(), injected)? => {
                    handles.push(handle)
                }
                (_, Some(path)) if path.is_file() => injected.write(path, ""),
                _ => {}
            }
        }
        for CredentialHandle { binding, delivery } in handles {
            match delivery {
                Delivery::Variable => injected.set(&binding.name, &binding.stand_in),
                Delivery::File(path, content) => injected.write(path, content),
            }
            terms.credentials.push(binding);
        }
        Ok(())
    }

    pub(super) fn inject_logins(
        &self,
        grants: &Grants,
        reachable: &NetworkPolicy,
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        let remotes = grants.remotes.iter().filter(|remote| reachable.judge(&remote.endpoint).is_allowed());
        let (by_ssh, others): (Vec<_>, Vec<_>) = remotes.partition(|remote| remote.ssh.is_some());
        let scope = Scope::Approved { may_push: grants.may_push };
        self.inject_git_passwords(&others, scope, terms, injected)?;
        if !by_ssh.is_empty() {
            self.inject_ssh_agent(&by_ssh, terms, injected)?;
        }
        let mut clients =
            [Login::Gh, Login::Glab].into_iter().filter(|client| grants.clients.contains(client));
        clients.try_for_each(|client| self.inject_forge_token(client, &grants.forge, scope, terms, injected))
    }

    /// Git asks a helper only when a server wants a login. This one answers with a stand-in.
    pub(super) fn inject_git_passwords(
        &self,
        remotes: &[&Remote],
        scope: Scope,
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        for remote in remotes {
            let Ok(mut url) = url::Url::parse(&remote.url) else { continue };
            if !matches!(url.scheme(), "http" | "https")
                || url.password().is_some()
                || url.set_username("").is_err()
            {
                continue;
            }
            let source = Source::Git {
                url: remote.url.clone(),
                git_dir: self.places.git_dirs().map(|(own, _)| own),
                may_push: scope == Scope::Approved { may_push: true },
            };
            let mut binding =
                binding(format!("git login for {url}"), std::slice::from_ref(&remote.endpoint), source)?;
            binding.for_reads = (scope == Scope::ListedReads).then_some(Login::Git);
            // The remote's own URL says that its password travels in the clear.
            binding.plaintext = url.scheme() == "http";
            if self.is_cleared(&binding.name, &[remote.endpoint.to_string()], injected)? {
                let key = format!("credential.{url}.helper");
                let helper =
                    format!("!f() {{ echo username=hexward; echo password={}; }}; f", binding.stand_in);
                // An empty value drops the helpers before it, which could not run here.
                injected.git_config(&key, "");
                injected.git_config(&key, &helper);
                terms.credentials.push(binding);
            }
        }
        Ok(())
    }

    fn inject_ssh_agent(
        &self,
        remotes: &[&Remote],
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        let mut config: String = remotes.iter().filter_map(|remote| remote.ssh.as_deref()).collect();
        config += &format!("Host *\n  UserKnownHostsFile {OWN_FOLDER}/known_hosts\n  UpdateHostKeys no\n");
        injected.write(format!("{OWN_FOLDER}/ssh_config"), config);
        let known_hosts = files::read_text(&self.places.home().join(".ssh/known_hosts"));
        injected.write(format!("{OWN_FOLDER}/known_hosts"), known_hosts.unwrap_or_default());
        injected.set("GIT_SSH_COMMAND", format!("ssh -F {OWN_FOLDER}/ssh_config"));

        let Some(agent) = self.places.var("SSH_AUTH_SOCK").map(PathBuf::from) else {
            let advice = "no SSH agent is running, and keys stay outside the sandbox. \
                          A person can start ssh-agent and run `ssh-add` before starting the agent.";
            injected.notices.push(advice.into());
            return Ok(());
        };
        let hosts: Vec<_> = remotes.iter().map(|remote| remote.endpoint.to_string()).collect();
        if self.is_cleared("SSH agent", &hosts, injected)? {
            let folder = crate::network::allowed::folder(&self.places);
            files::make_private_folder(&folder)
                .map_err(NetworkError::at("make a folder for the SSH agent's socket"))?;
            let listen = folder.join(format!("agent-{}.sock", hex::encode(credential::random::<8>()?)));
            let inside = format!("{OWN_FOLDER}/ssh-agent.sock");
            injected.set("SSH_AUTH_SOCK", &inside);
            injected.files.push(ExtraFile { path: inside.into(), content: Content::Host(listen.clone()) });
            terms.ssh_agent = Some(AgentRelay { listen, agent });
        }
        Ok(())
    }

    /// The first of `forge` is the service's site.
    pub(super) fn inject_forge_token(
        &self,
        client: Login,
        forge: &[Endpoint],
        scope: Scope,
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        let Some(host) = forge.first().map(Endpoint::authority) else { return Ok(()) };
        let (program, host_variable, variables, source): (_, _, &[&str], _) = match client {
            Login::Glab => ("glab", "GITLAB_HOST", &["GITLAB_TOKEN"], Source::Gitlab(host.clone())),
            _ => ("gh", "GH_HOST", &["GH_TOKEN", "GH_ENTERPRISE_TOKEN"], Source::Forge(host.clone())),
        };
        injected.set(host_variable, &host);
        QUIET_CLIENTS.into_iter().for_each(|(name, value)| injected.set(name, value));
        if client == Login::Glab {
            // It does not start without a folder to write, and no earlier command may have filled that.
            injected
                .set("GLAB_CONFIG_DIR", format!("/tmp/.glab-{}", hex::encode(credential::random::<8>()?)));
        }
        if self.names_token_of(client) {
            return Ok(());
        }
        let mut binding = binding(format!("{program} login for {host}"), forge, source)?;
        binding.for_reads = (scope == Scope::ListedReads).then_some(client);
        let hosts: Vec<_> = forge.iter().map(ToString::to_string).collect();
        if self.is_cleared(&binding.name, &hosts, injected)? {
            variables.iter().for_each(|name| injected.set(*name, &binding.stand_in));
            terms.credentials.push(binding);
        }
        Ok(())
    }

    /// A hook's refusal leaves the command without the credential, and it is told so.
    pub(super) fn is_cleared(
        &self,
        name: &str,
        hosts: &[String],
        injected: &mut Injected,
    ) -> Result<bool, NetworkError> {
        match self.clear(name, hosts) {
            Err(refusal @ NetworkError::Credential { .. }) => {
                injected.notices.push(refusal.to_string());
                Ok(false)
            }
            cleared => cleared.map(|()| true),
        }
    }
}

fn binding(name: String, hosts: &[Endpoint], source: Source) -> Result<Binding, NetworkError> {
    let hosts = hosts.iter().cloned().map(Into::into).collect();
    Ok(Binding {
        name,
        stand_in: credential::stand_in()?,
        hosts,
        plaintext: false,
        body: false,
        for_reads: None,
        source,
    })
}
