//! The settings, rules, log and hooks from which a session's sandboxes are built.

use std::sync::Arc;

use hexward_audit::AuditLog;
use hexward_core::call::SessionContext;
use hexward_core::permission::{FileWalls, PermissionManager};
use hexward_env::Places;
use hexward_env::facts::HostFacts;
use hexward_settings::Settings;

use crate::error::SandboxError;
use crate::hooks::Hooks;
use crate::network::Network;
use crate::settings::Config;

/// What all commands of one session share.
pub(crate) struct Context {
    pub(crate) settings: Arc<Settings>,
    pub(crate) permissions: Arc<PermissionManager>,
    pub(crate) session: SessionContext,
    /// Without a log, questions are answered and nothing runs.
    pub(crate) log: Option<AuditLog>,
    pub(crate) hooks: Arc<dyn Hooks>,
    pub(crate) config: Config,
}

impl Context {
    pub(crate) fn places(&self) -> &Places {
        self.settings.places()
    }

    pub(crate) fn log(&self) -> Result<&AuditLog, SandboxError> {
        self.log
            .as_ref()
            .ok_or_else(|| SandboxError::failed("nothing may run without an audit log; open a Guard"))
    }

    pub(crate) fn network(&self) -> Result<Network, SandboxError> {
        let (session, hooks) = (self.session.clone(), self.hooks.clone());
        Ok(Network::new(&self.settings, &self.permissions, session, self.log.clone(), hooks)?)
    }

    /// The built-in denies and the path denies, with those of the sandbox's own settings.
    pub(crate) fn walls(&self) -> FileWalls {
        if self.config.denies.is_empty() {
            return self.permissions.walls();
        }
        let (mut with_denies, facts) =
            (PermissionManager::clone(&self.permissions), HostFacts::new(self.places()));
        self.config.denies.iter().for_each(|rule| with_denies.load_rule(rule.clone(), &facts));
        with_denies.walls()
    }
}
