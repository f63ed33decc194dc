//! Lends credentials to one command: those that settings name, and the user's logins for git and `gh`.

use std::path::PathBuf;

use hexward_core::net::{Endpoint, NetworkPolicy};
use hexward_env::files;
use hexward_protocol::proxy::{AgentRelay, Binding, Source, Terms};

use super::{Content, ExtraFile, Injected, OWN_FOLDER};
use crate::network::credential::{CredentialHandle, Delivery};
use crate::network::grants::Grants;
use crate::network::project::Remote;
use crate::network::{Network, NetworkError, credential};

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
        self.inject_git_passwords(&others, grants.may_push, terms, injected)?;
        if !by_ssh.is_empty() {
            self.inject_ssh_agent(&by_ssh, terms, injected)?;
        }
        self.inject_forge_token(&grants.forge, terms, injected)
    }

    /// Git asks a helper only when a server wants a login. This one answers with a stand-in.
    fn inject_git_passwords(
        &self,
        remotes: &[&Remote],
        may_push: bool,
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        let mut config = Vec::new();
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
                may_push,
            };
            let mut binding =
                binding(format!("git login for {url}"), std::slice::from_ref(&remote.endpoint), source)?;
            // The remote's own URL says that its password travels in the clear.
            binding.plaintext = url.scheme() == "http";
            if self.is_cleared(&binding.name, &[remote.endpoint.to_string()], injected)? {
                let key = format!("credential.{url}.helper");
                let helper =
                    format!("!f() {{ echo username=hexward; echo password={}; }}; f", binding.stand_in);
                // An empty value drops the helpers before it, which could not run here.
                config.extend([(key.clone(), String::new()), (key, helper)]);
                terms.credentials.push(binding);
            }
        }
        if !config.is_empty() {
            injected.set("GIT_CONFIG_COUNT", config.len().to_string());
        }
        for (index, (key, value)) in config.into_iter().enumerate() {
            injected.set(format!("GIT_CONFIG_KEY_{index}"), key);
            injected.set(format!("GIT_CONFIG_VALUE_{index}"), value);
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

    fn inject_forge_token(
        &self,
        forge: &[Endpoint],
        terms: &mut Terms,
        injected: &mut Injected,
    ) -> Result<(), NetworkError> {
        const VARIABLES: [&str; 2] = ["GH_TOKEN", "GH_ENTERPRISE_TOKEN"];
        let Some(service) = forge.first() else { return Ok(()) };
        let host = if service.port() == 443 { service.host().to_string() } else { service.to_string() };
        injected.set("GH_HOST", &host);
        // Settings that name the token have the say on it.
        let is_token = |name: &String| VARIABLES.contains(&name.as_str()) || name == "GITHUB_TOKEN";
        if self.config.withheld.iter().any(is_token) {
            return Ok(());
        }
        let binding = binding(format!("gh login for {host}"), forge, Source::Forge(host))?;
        let hosts: Vec<_> = forge.iter().map(ToString::to_string).collect();
        if self.is_cleared(&binding.name, &hosts, injected)? {
            VARIABLES.into_iter().for_each(|name| injected.set(name, &binding.stand_in));
            terms.credentials.push(binding);
        }
        Ok(())
    }

    /// A hook's refusal leaves the command without the credential, and it is told so.
    fn is_cleared(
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
    Ok(Binding { name, stand_in: credential::stand_in()?, hosts, plaintext: false, body: false, source })
}
