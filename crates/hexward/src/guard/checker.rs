//! Gathering the evidence for a decision.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hexward_audit::AuditLog;
use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::classifier::{Likeness, SecondOpinion};
use hexward_core::permission::{Action, Decision, Evidence, HookAnswer, PermissionManager, SourceKind};
use hexward_env::Places;
use hexward_env::facts::HostFacts;
use hexward_sandbox::SandboxManager;
use hexward_settings::{Notice, Settings};

use super::Builder;
use super::judged_file::JudgedFile;
use super::refusals::Refusals;
use crate::Error;
use crate::classifier::Endpoint;
use crate::hooks::{HookSystem, Notes};

/// A decision, with what the hooks did on the way to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ruling {
    /// The decision. Its call is the form that may run.
    pub decision: Decision,
    /// Whether a hook rewrote the call.
    pub rewritten: bool,
    /// The hooks' opinions.
    pub answers: Vec<HookAnswer>,
    /// What else they said.
    pub notes: Notes,
}

/// Decides calls as a [`Guard`](super::Guard) would, but neither runs nor records them.
pub struct Checker {
    settings: Arc<Settings>,
    permissions: Arc<PermissionManager>,
    notices: Vec<Notice>,
    second_opinion: Option<Endpoint>,
    parts: Parts,
    /// Made afresh when the rules have changed.
    sandbox: OnceLock<SandboxManager>,
}

/// What outlasts a reload of the settings.
#[derive(Clone)]
pub(super) struct Parts {
    pub(super) session: SessionContext,
    /// Whether the session can have a past. One that is made up for a check has none.
    pub(super) has_history: bool,
    pub(super) hooks: HookSystem,
    pub(super) log: Option<AuditLog>,
    pub(super) backend: Option<String>,
}

impl Checker {
    /// The choices for a checker.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn new(settings: Settings, parts: Parts) -> Result<Self, Error> {
        let (permissions, notices) = settings.policy(Some(parts.session.id()))?;
        let second_opinion = crate::classifier::from_settings(&settings)?;
        let (settings, permissions) = (Arc::new(settings), Arc::new(permissions));
        let checker =
            Self { settings, permissions, notices, second_opinion, parts, sandbox: OnceLock::new() };
        // A fault in the sandbox's settings shows at once, not at the first command.
        checker.sandbox()?;
        Ok(checker)
    }

    /// Runs the `PreToolUse` hooks and decides the call. If they rewrite it, it is denied if either form is.
    pub fn check(&self, call: &ToolCall, context: &SessionContext) -> Result<Ruling, Error> {
        let pre = self.hooks().execute_pre(call, context)?;
        let mut decision = self.judge(call, &pre.answers, context)?;
        let rewritten = pre.rewritten.filter(|_| decision.action() != Action::Deny);
        if let Some(rewritten) = &rewritten {
            decision = self.judge(rewritten, &pre.answers, context)?;
        }
        Ok(Ruling { decision, rewritten: rewritten.is_some(), answers: pre.answers, notes: pre.notes })
    }

    /// Decides the call with answers that the hooks have given already.
    pub fn judge(
        &self,
        call: &ToolCall,
        answers: &[HookAnswer],
        context: &SessionContext,
    ) -> Result<Decision, Error> {
        let refused = match call.is_shell() && self.parts.has_history {
            true => Refusals::of(self.places(), context.id()).read()?,
            false => Vec::new(),
        };
        let second_opinion = self.second_opinion.as_ref().map(|endpoint| endpoint as &dyn SecondOpinion);
        self.weigh(call, answers, &refused, second_opinion, context)
    }

    /// Decides a past call, given what had been `refused` before it. No hook and no second opinion hears of it.
    #[doc(hidden)]
    pub fn replay(
        &self,
        call: &ToolCall,
        answers: &[HookAnswer],
        refused: &[Likeness],
        context: &SessionContext,
    ) -> Result<Decision, Error> {
        self.weigh(call, answers, refused, None, context)
    }

    fn weigh(
        &self,
        call: &ToolCall,
        answers: &[HookAnswer],
        refused: &[Likeness],
        second_opinion: Option<&dyn SecondOpinion>,
        context: &SessionContext,
    ) -> Result<Decision, Error> {
        let facts = HostFacts::for_call(self.places(), self.permissions().folders(), call, context);
        let mut evidence = Evidence::new(&facts).with_hooks(answers);
        evidence.refused = refused;
        evidence.confinement = Some(self.sandbox()?);
        evidence.second_opinion = second_opinion;
        Ok(self.permissions.check_permission(call, context, &evidence))
    }

    /// For the service's diffs: what is at a judged path, which has no link in it.
    #[doc(hidden)]
    pub fn read_judged(real: &Path) -> io::Result<Vec<u8>> {
        JudgedFile::at(real, false)?.read()
    }

    /// Whether no hook and no second opinion hears of a check.
    pub fn decides_alone(&self) -> bool {
        self.second_opinion.is_none() && !self.hooks().wants(crate::hooks::Event::PreToolUse)
    }

    /// The session as it was opened. Adjust a clone for a call in another folder or mode.
    pub fn session(&self) -> &SessionContext {
        &self.parts.session
    }

    /// The project, the home folder and the environment.
    pub fn places(&self) -> &Places {
        self.settings.places()
    }

    /// The settings files.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The rules.
    pub fn permissions(&self) -> &PermissionManager {
        &self.permissions
    }

    /// The hooks.
    pub fn hooks(&self) -> &HookSystem {
        &self.parts.hooks
    }

    /// What the owner of the settings should know about them.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// The sandbox. A checker's answers questions, and runs nothing.
    pub fn sandbox(&self) -> Result<&SandboxManager, Error> {
        if let Some(sandbox) = self.sandbox.get() {
            return Ok(sandbox);
        }
        let Parts { session, hooks, log, backend, .. } = self.parts.clone();
        let (settings, permissions) = (Arc::clone(&self.settings), Arc::clone(&self.permissions));
        let hooks = Arc::new(crate::hooks::SandboxEvents(hooks));
        let made = SandboxManager::new(settings, permissions, session, log, hooks, backend.as_deref())?;
        Ok(self.sandbox.get_or_init(|| made))
    }

    pub(crate) fn shared_permissions(&self) -> &Arc<PermissionManager> {
        &self.permissions
    }

    /// The rules, to change them. Later commands get a sandbox built from the result.
    pub fn permissions_mut(&mut self) -> &mut PermissionManager {
        self.sandbox.take();
        Arc::make_mut(&mut self.permissions)
    }

    pub(super) fn reloaded(&self) -> Result<Self, Error> {
        let mut fresh =
            Self::new(Settings::load(self.places(), self.settings.extra_files())?, self.parts.clone())?;
        let facts = HostFacts::new(self.places());
        for rule in self.permissions.rules().filter(|rule| rule.source().kind() == SourceKind::Program) {
            fresh.permissions_mut().load_rule(rule.clone(), &facts);
        }
        fresh.hooks().reload(fresh.settings())?;
        Ok(fresh)
    }
}
