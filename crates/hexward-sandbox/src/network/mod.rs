//! The sandbox's network and credentials.
//!
//! A sandbox has a network namespace with nothing in it but a loopback and a few listening sockets. The session's
//! host process serves those sockets from outside, and is started only when a command touches one.

mod allowed;
#[cfg(target_os = "linux")]
mod call;
mod config;
mod credential;
mod grants;
mod kept;
mod project;
mod reads;
mod servers;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use allowed::{AllowedHost, AllowedHosts};
#[cfg(target_os = "linux")]
pub(crate) use call::{CallNetwork, CallOptions, Console, Content, GuestGateway, LiveNetwork, Transport};
use config::Config;
pub use credential::CredentialHandle;
use credential::Entry;
use hexward_audit::{AuditError, AuditLog, Event, Layer};
use hexward_core::analysis::Reach;
use hexward_core::call::SessionContext;
use hexward_core::net::{Endpoint, HostName, Login, NetworkPolicy};
use hexward_core::permission::PermissionManager;
use hexward_core::redact::Redactor;
use hexward_env::Places;
use hexward_settings::{Settings, SettingsError};
pub use kept::keep_grant;
pub use project::{
    ProjectHost, ProjectReads, accept_project_hosts, note_project, project_hosts, project_reads,
};
use serde_json::{Value, json};
pub use servers::Server;

use crate::error::{FAILED, REFUSED, SandboxError};
use crate::hooks::{HookEvent, Hooks};

/// The sandbox's network or a credential cannot be provided.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NetworkError {
    /// A setting cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The audit log cannot be written.
    #[error(transparent)]
    Audit(#[from] AuditError),
    /// A credential is not configured, has no value, or was refused by a hook.
    #[error("the credential {name} is not available: {reason}")]
    #[non_exhaustive]
    Credential {
        /// Its name.
        name: String,
        /// Why not, and what to do.
        reason: String,
    },
    /// A step of the set-up failed.
    #[error("cannot {step}: {source}")]
    #[non_exhaustive]
    System {
        /// The step.
        step: String,
        /// What the system said.
        source: io::Error,
    },
}

impl NetworkError {
    fn at(step: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::System { step: step.into(), source }
    }
}

/// One session's network settings and credentials.
pub(crate) struct Network {
    places: Places,
    permissions: Arc<PermissionManager>,
    session: SessionContext,
    /// None where calls are only checked.
    audit: Option<AuditLog>,
    hooks: Arc<dyn Hooks>,
    config: Config,
}

impl Network {
    pub(crate) fn new(
        settings: &Settings,
        permissions: &Arc<PermissionManager>,
        session: SessionContext,
        audit: Option<AuditLog>,
        hooks: Arc<dyn Hooks>,
    ) -> Result<Self, NetworkError> {
        let mut config = Config::read(settings, permissions)?;
        reads::configure(settings, &mut config)?;
        Ok(Self {
            places: settings.places().clone(),
            permissions: permissions.clone(),
            session,
            audit,
            hooks,
            config,
        })
    }

    /// Adds the embedding program's own rules. An administrator may have kept the allow-list to themselves.
    pub(crate) fn add_policy(&mut self, policy: &NetworkPolicy) {
        let mut policy = policy.clone();
        policy.retain_allowed(|_| !self.config.managed_only);
        self.config.policy.merge(&policy);
    }

    /// Files that hold credentials, and that no command may read.
    pub(crate) fn hidden_files(&self) -> Vec<PathBuf> {
        let sources = self.config.credentials.iter().filter_map(Entry::source_file);
        self.config.denied_files.iter().cloned().chain(sources).collect()
    }

    /// Knows the user's secret variables as well as the usual shapes.
    pub(crate) fn redactor(&self) -> Redactor {
        let variables = self.places.vars().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let named = self.config.withheld.iter().filter_map(|name| self.places.var(name)?.to_str());
        Redactor::new().with_environment(variables).with_values(named)
    }

    /// Whether every command can reach this, without an approval.
    pub(crate) fn grants_reach(&self, reach: &Reach) -> bool {
        let Ok(policy) = self.policy() else { return false };
        match reach {
            Reach::Packages(manager) if policy.request_rules().next().is_some() => {
                self.grants_downloads(&policy, manager)
            }
            _ => grants::is_listed_whole(&self.places, &policy, reach) || self.stays_inside(reach),
        }
    }

    /// Whether this is a port of the session's own loopback. If the host has a server on it, the call may mean that.
    #[cfg(target_os = "linux")]
    fn stays_inside(&self, reach: &Reach) -> bool {
        let Reach::Host { host, port } = reach else { return false };
        let leads_in = |server: &Server| {
            server.exposed_as == Some(*port) && server.session == self.session.id().as_str()
        };
        endpoint(host, *port).is_some_and(|endpoint| endpoint.host().is_loopback())
            && (self.config.expose.contains(port)
                || !call::host_ports().contains(port)
                || Server::all(&self.places).iter().any(leads_in))
    }

    #[cfg(not(target_os = "linux"))]
    fn stays_inside(&self, _: &Reach) -> bool {
        false
    }

    /// Settings that name a client's token have the say on it.
    fn names_token_of(&self, client: Login) -> bool {
        let names: &[&str] = match client {
            Login::Glab => &["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"],
            _ => &["GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_TOKEN"],
        };
        self.config.withheld.iter().any(|name| names.contains(&name.as_str()))
    }

    /// A stand-in for a configured credential, good for one command.
    pub(crate) fn credentials_request(&self, name: &str) -> Result<CredentialHandle, NetworkError> {
        let unavailable =
            |reason: &str| NetworkError::Credential { name: name.into(), reason: reason.into() };
        let entry = self.config.credentials.iter().find(|entry| entry.name == name);
        let entry =
            entry.ok_or_else(|| unavailable("add it to sandbox.credentials.envVars with the mode `mask`"))?;
        let handle =
            entry.issue(&self.places)?.ok_or_else(|| unavailable("its source has no value; set it"))?;
        self.clear(&handle.binding.name, &handle.hosts())?;
        Ok(handle)
    }

    /// The settings' rules, and what `hexward allow` has added by now.
    pub(crate) fn policy(&self) -> Result<NetworkPolicy, NetworkError> {
        let mut policy = self.config.policy.clone();
        if !self.config.managed_only {
            for host in AllowedHosts::of(&self.places).list()? {
                policy.allow(host.pattern().clone(), "hexward allow");
            }
        }
        Ok(policy)
    }

    fn log(&self) -> Result<&AuditLog, NetworkError> {
        let missing =
            || NetworkError::at("use the network")(io::Error::other("there is no audit log; open a Guard"));
        self.audit.as_ref().ok_or_else(missing)
    }

    /// Lets the hooks refuse a credential, and records the answer.
    pub(crate) fn clear(&self, name: &str, hosts: &[String]) -> Result<(), NetworkError> {
        let payload = json!({"name": name, "hosts": hosts});
        let refusal = match self.hooks.raise(HookEvent::CredentialRequest, payload, &self.session) {
            Ok(outcome) => outcome.refusal,
            Err(error) => Some(error.to_string()),
        };
        let context = json!({"kind": "credential", "outcome": "requested", "name": name, "hosts": hosts, "reason": refusal});
        record(self.log()?, refusal.is_none(), context)?;
        refusal.map_or(Ok(()), |reason| Err(NetworkError::Credential { name: name.into(), reason }))
    }
}

fn record(audit: &AuditLog, allowed: bool, context: Value) -> Result<(), AuditError> {
    let layer =
        if context.get("kind") == Some(&json!("credential")) { Layer::Credential } else { Layer::Network };
    audit.append(Event::new(layer, if allowed { "allow" } else { "deny" }, context))
}

fn endpoint(host: &str, port: u16) -> Option<Endpoint> {
    Some(Endpoint::new(HostName::parse(host).ok()?, port))
}

impl From<NetworkError> for SandboxError {
    fn from(error: NetworkError) -> Self {
        Self::new(if matches!(error, NetworkError::Credential { .. }) { REFUSED } else { FAILED }, error)
    }
}
