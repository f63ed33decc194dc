//! The one interface in front of every back end.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hexward_audit::{AuditLog, Permit};
use hexward_core::analysis::{Reach, Step};
use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::classifier::Confinement;
use hexward_core::path::{Access, ResolvedPath};
use hexward_core::permission::{Action, Evidence, PermissionManager};
use hexward_core::sandbox::{Exposure, FsPolicy, Obstacle, Origin, Profile, Secret, strict_words};
use hexward_env::facts::HostFacts;
use hexward_settings::keys::sandbox::DENY_READ;
use hexward_settings::{Settings, SettingsError};

#[cfg(target_os = "linux")]
use crate::backends::examine;
use crate::checkup::Checkup;
use crate::context::Context;
use crate::hooks::Hooks;
use crate::network::Network;
#[cfg(target_os = "linux")]
use crate::plan::planner::{add_project_caches, standing_policy};
use crate::settings::Config;
#[cfg(target_os = "linux")]
use crate::supervise::{end_session, run_in_foreground, start_in_thread};
#[cfg(not(target_os = "linux"))]
use crate::unsupported::{
    add_project_caches, end_session, examine, run_in_foreground, standing_policy, start_in_thread,
};
use crate::{CredentialHandle, Execution, Exit, RunOptions, SandboxError};

/// What the sandbox would do with a path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathValidation {
    /// Whether a command could do that there.
    pub allowed: bool,
    /// The path with `~`, links and `..` resolved.
    pub resolved_path: PathBuf,
    /// The rule that grants or refuses it.
    pub matched_rule: String,
}

/// What would become of a shell command in the sandbox.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CommandValidation {
    /// Whether it would run without anybody being asked. Hooks are not consulted.
    pub allowed: bool,
    /// The command as it was parsed, with plain quoting and without secrets.
    pub sanitized_command: String,
    /// From 0 to 1.
    pub risk_score: f32,
}

/// Builds a sandbox for each command of one session. A `Guard` has one.
pub struct SandboxManager {
    context: Context,
    /// The allow-list without any one call's grants, made when it is first asked about.
    standing: OnceLock<FsPolicy>,
    /// The same with the project's package caches.
    with_caches: OnceLock<FsPolicy>,
    standing_network: OnceLock<Option<Network>>,
    /// Only what the sandbox's own settings take away.
    withheld: OnceLock<FsPolicy>,
}

impl SandboxManager {
    /// Only reads settings. `backend` overrides theirs.
    pub fn new(
        settings: Arc<Settings>,
        permissions: Arc<PermissionManager>,
        session: SessionContext,
        log: Option<AuditLog>,
        hooks: Arc<dyn Hooks>,
        backend: Option<&str>,
    ) -> Result<Self, SettingsError> {
        let mut config =
            Config::read(&settings, permissions.folders().home(), &HostFacts::new(settings.places()))?;
        config.backend = backend.map(str::to_owned).or(config.backend);
        Ok(Self {
            context: Context { settings, permissions, session, log, hooks, config },
            standing: OnceLock::new(),
            with_caches: OnceLock::new(),
            standing_network: OnceLock::new(),
            withheld: OnceLock::new(),
        })
    }

    /// Whether a command could access a path, which may be relative to the session's folder.
    pub fn validate_path(&self, path: impl AsRef<Path>, access: Access) -> PathValidation {
        let (facts, from) = (self.facts_inside(), ResolvedPath::already_real(self.context.session.cwd()));
        let resolved = match path.as_ref().to_str() {
            Some(text) => from.join_with_home(text, self.context.permissions.folders().home(), &facts),
            None => from.join(path, &facts),
        };
        let policy = self.fs_policy();
        let by_other_name = resolved.spellings().find_map(|name| policy.walls().judge(name, access));
        let folders = self.context.permissions.folders();
        let verdict = by_other_name
            .or_else(|| policy.walls().judge_as_nested(&resolved, access, folders, &facts))
            .map_or_else(|| policy.judge(resolved.real(), access), |refusal| Err(refusal.into()));
        PathValidation {
            allowed: verdict.is_ok(),
            resolved_path: resolved.real().into(),
            matched_rule: verdict.map_or_else(|obstacle| obstacle.rule, |grant| grant.origin.to_string()),
        }
    }

    /// Decides a shell command as a sandboxed call, and neither runs nor records it.
    pub fn validate_command(&self, command: &str) -> CommandValidation {
        let facts = self.facts_inside();
        let mut evidence = Evidence::new(&facts);
        evidence.confinement = Some(self);
        let session = self.context.session.clone().with_sandbox(true);
        let decision =
            self.context.permissions.check_permission(&ToolCall::bash(command), &session, &evidence);
        let fits_profile = self.context.config.profile != Profile::Strict || strict_words(command).is_ok();
        let by_action = match decision.action() {
            Action::Allow => 0.0,
            Action::Ask => 0.5,
            Action::Deny => 1.0,
        };
        let plain = hexward_core::sandbox::plainly_quoted(command);
        CommandValidation {
            allowed: decision.action() == Action::Allow && fits_profile,
            sanitized_command: self
                .context
                .network()
                .map_or_else(|_| Default::default(), |network| network.redactor())
                .text(&plain)
                .into(),
            risk_score: decision.verdict().map_or(by_action, |verdict| verdict.risk_score()),
        }
    }

    /// Starts the permitted command. A thread of this process supervises it.
    pub fn wrap_execution(&self, permit: Permit, options: RunOptions) -> Result<Execution, SandboxError> {
        start_in_thread(&self.context, &permit, options)
    }

    /// Runs the permitted command to its end as if it were this process: signals and the terminal are its.
    ///
    /// This is for a command-line program that does nothing else and has started no thread.
    pub fn run_in_foreground(&self, permit: Permit, options: RunOptions) -> Result<Exit, SandboxError> {
        run_in_foreground(&self.context, &permit, options)
    }

    /// Whether the settings of the network and of credentials can be used. No command runs while they cannot.
    pub fn validate_network_settings(&self) -> Result<(), SandboxError> {
        self.context.network().map(drop)
    }

    /// A one-time stand-in for a configured credential, for [`RunOptions::credential`]. Never its value.
    pub fn credentials_request(&self, name: &str) -> Result<CredentialHandle, SandboxError> {
        Ok(self.context.network()?.credentials_request(name)?)
    }

    /// Ends the session's commands and background jobs, in whichever process, and removes its `/tmp`.
    pub fn end_session(&self) -> Result<(), SandboxError> {
        let ended = end_session(self.context.places(), self.context.session.id());
        #[cfg(target_os = "linux")]
        crate::backends::end_session_elsewhere(&self.context);
        ended
    }

    /// The files that every command of the session gets.
    pub fn fs_policy(&self) -> &FsPolicy {
        self.standing.get_or_init(|| standing_policy(&self.context))
    }

    /// What the back end can enforce on this machine, found by trying it.
    pub fn examine(&self) -> Vec<Checkup> {
        examine(&self.context)
    }

    fn withheld(&self) -> FsPolicy {
        let (config, folders, mut policy) =
            (&self.context.config, self.context.permissions.folders(), FsPolicy::new(self.context.walls()));
        for path in config.hidden.iter().flat_map(ResolvedPath::spellings) {
            policy.withhold(path, Secret::unless_named(DENY_READ.path));
        }
        for path in config.credential_files.iter().flat_map(ResolvedPath::spellings) {
            policy.withhold(path, Secret::always("sandbox.credentials"));
        }
        // A part of a `denyRead` path that is granted by name is open again.
        let allowed = [folders.worktree()].into_iter().chain(folders.further());
        for path in
            allowed.chain(config.granted.iter().map(|(path, ..)| path)).flat_map(ResolvedPath::spellings)
        {
            policy.grant(path, Exposure::Read, Origin::AllowedFolder);
        }
        policy
    }

    /// Whether a command can read the path in a package cache, as for the source of a dependency.
    fn shows_in_cache(&self, path: &Path, access: Access) -> bool {
        let policy = self.with_caches.get_or_init(|| {
            let mut policy = self.fs_policy().clone();
            add_project_caches(&self.context, &mut policy);
            policy
        });
        policy.judge(path, access).is_ok_and(|grant| grant.exposure.is_hosts())
    }

    fn facts_inside(&self) -> HostFacts {
        HostFacts::new(self.context.places())
            .in_sandbox(self.context.places().session_tmp(self.context.session.id()))
    }
}

impl Confinement for SandboxManager {
    fn grants_path(&self, path: &Path, access: Access) -> bool {
        self.fs_policy().judge(path, access).is_ok_and(|grant| {
            // A private folder stands in for the host's, so a command that means the host's would miss it.
            grant.exposure.writes_through() || (!access.changes() && !grant.exposure.is_private())
        }) || !access.changes() && self.shows_in_cache(path, access)
    }

    fn grants_reach(&self, reach: &Reach) -> bool {
        self.standing_network
            .get_or_init(|| self.context.network().ok())
            .as_ref()
            .is_some_and(|network| network.grants_reach(reach))
    }

    fn grants_read(&self, step: &Step, call: &hexward_core::analysis::Analysis) -> bool {
        let network = self.standing_network.get_or_init(|| self.context.network().ok());
        network.as_ref().is_some_and(|network| network.grants_read(step, call))
    }

    fn runs_outside(&self, step: &Step) -> bool {
        self.context.config.runs_outside(step)
    }

    fn saves_changes(&self) -> bool {
        hexward_undo::Config::from_settings(&self.context.settings).is_ok_and(|undo| undo.is_enabled)
    }

    fn withholds_files(&self) -> bool {
        self.context.config.withholds_files()
    }

    fn withholding(&self, path: &Path, access: Access) -> Option<Obstacle> {
        let obstacle = self.withheld.get_or_init(|| self.withheld()).barrier(path, access)?;
        let is_a_rules = self
            .context
            .permissions
            .rules()
            .any(|rule| rule.action() == Action::Deny && rule.pattern() == obstacle.rule);
        (obstacle.builtin.is_none() && !is_a_rules).then_some(obstacle)
    }
}

#[cfg(test)]
impl SandboxManager {
    /// With the settings of these places, no log and no hooks.
    pub(crate) fn for_tests(places: &hexward_env::Places) -> Self {
        struct NoHooks;
        impl Hooks for NoHooks {
            fn raise(
                &self,
                _: crate::HookEvent,
                payload: serde_json::Value,
                _: &SessionContext,
            ) -> Result<crate::HookReply, SandboxError> {
                Ok(crate::HookReply { refusal: None, payload })
            }
        }
        let settings = Settings::load(places, &[]).unwrap();
        let session = SessionContext::new(hexward_core::call::SessionId::unnamed(), places.cwd());
        let permissions = settings.policy(Some(session.id())).unwrap().0;
        Self::new(settings.into(), permissions.into(), session, None, Arc::new(NoHooks), None).unwrap()
    }
}
