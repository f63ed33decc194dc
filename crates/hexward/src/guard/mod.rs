//! The six layers, joined.

mod alerts;
mod builder;
mod checker;
mod file_tools;
mod judged_file;
mod lifecycle;
mod permission_manager;
mod records;
mod refusals;
mod shell_tool;

use std::fmt;
use std::sync::Arc;

use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::permission::{Action, Answer, Approver, Decision};
use serde_json::{Value, json};

pub use builder::Builder;
pub use checker::{Checker, Ruling};
pub use permission_manager::{PermissionManager, PermissionRule};
use refusals::Refusals;
pub use shell_tool::BashOutput;

use crate::Error;
use crate::hooks::{Event, HookSystem, PostOutcome};
use hexward_audit::Permit;
use hexward_audit::{Alert, AlertKind, AuditLog};
use hexward_env::Places;
use hexward_sandbox::SandboxManager;
use hexward_settings::Settings;
use hexward_settings::{Notice, NoticeKind, save_allow_rules};

type Asker = Arc<dyn Fn(&Decision) -> Answer + Send + Sync>;

/// Decides, runs and records the tool calls of one session. It can be shared between threads.
pub struct Guard {
    permissions: PermissionManager,
    log: AuditLog,
    asker: Option<Asker>,
    news: Vec<Notice>,
    _alert_hooks: Arc<HookSystem>,
}

impl Guard {
    /// The choices for a guard.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn new(checker: Checker, log: AuditLog, asker: Option<Asker>) -> Result<Self, Error> {
        // The hooks hold the log, so the log must not keep them alive in turn.
        let alert_hooks = Arc::new(checker.hooks().clone());
        alerts::pass_on(&log, Arc::downgrade(&alert_hooks), checker.session().clone());
        let mut guard = Self {
            permissions: PermissionManager { checker },
            log,
            asker,
            news: Vec::new(),
            _alert_hooks: alert_hooks,
        };
        guard.gather_news()?;
        Ok(guard)
    }

    /// Runs the `PreToolUse` hooks, decides the call, and records the decision.
    pub fn decide(&self, call: &ToolCall, context: &SessionContext) -> Result<Ruling, Error> {
        let ruling = self.checker().check(call, context)?;
        let decision = &ruling.decision;
        self.log.record_decision(decision, ruling.rewritten.then_some(call), context.sandboxed())?;
        if decision.is_classifier_override() {
            self.announce(Event::YoloOverride, decision, Some(Approver::Classifier), context)?;
        }
        match decision.action() {
            Action::Allow => {
                self.announce(Event::PermissionGranted, decision, decision.approver(), context)?
            }
            Action::Deny => self.refuse(decision, true, context)?,
            Action::Ask => {}
        }
        Ok(ruling)
    }

    /// As [`decide`](Self::decide).
    pub fn decide_in_steps(
        &self,
        call: &ToolCall,
        context: &SessionContext,
    ) -> Result<impl FnOnce(&Self, &SessionContext) -> Result<Ruling, Error> + use<>, Error> {
        let ruling = self.decide(call, context)?;
        Ok(move |_: &Self, _: &SessionContext| Ok(ruling))
    }

    /// Turns a decision of [`decide`](Self::decide) into a permit. No answer lifts a deny. An allow needs none, so
    /// pass [`Answer::Nobody`] unless a person did say yes: that grants the call all that it needs.
    pub fn settle(
        &self,
        decision: &Decision,
        answer: Answer,
        context: &SessionContext,
    ) -> Result<Permit, Error> {
        let by_person = decision.approver_given(answer) == Some(Approver::Person);
        if by_person && answer == Answer::Always && !decision.suggested_rules().is_empty() {
            save_allow_rules(self.places(), decision.suggested_rules())?;
        }
        let permit = self.log.settle(decision, answer, context.sandboxed())?;
        // The hooks have heard of any other outcome when it was decided.
        if decision.action() == Action::Ask || by_person {
            match &permit {
                Some(permit) => {
                    self.announce(Event::PermissionGranted, decision, Some(permit.approver()), context)?
                }
                None => self.refuse(decision, answer == Answer::No, context)?,
            }
        }
        permit.ok_or_else(|| Error::Refused(Box::new(decision.clone())))
    }

    /// Decides the call, and puts an ask to the [`asker`](Builder::asker). Without one, an ask is a refusal.
    pub fn authorize(&self, call: &ToolCall, context: &SessionContext) -> Result<Permit, Error> {
        let decision = &self.decide(call, context)?.decision;
        let mut answer = Answer::Nobody;
        if let (Action::Ask, Some(ask)) = (decision.action(), &self.asker) {
            let payload = json!({ "notification_type": "permission_prompt", "message": decision.reason() });
            self.hooks().raise(Event::Notification, payload, context)?;
            answer = ask(decision);
        }
        self.settle(decision, answer, context)
    }

    /// Runs the `PostToolUse` hooks on a tool's output, redacts it, and records a summary.
    pub fn finish(
        &self,
        call: &ToolCall,
        output: Value,
        context: &SessionContext,
    ) -> Result<PostOutcome, Error> {
        let outcome = self.hooks().execute_post(call, output, context)?;
        self.log.append(records::result(call, &outcome.output))?;
        Ok(outcome)
    }

    /// Reads the settings again. Registered hooks and added rules stay. On an error, nothing changes.
    pub fn reload(&mut self) -> Result<(), Error> {
        self.permissions.checker = self.checker().reloaded()?;
        self.gather_news()
    }

    /// The notices about settings that the user has not been told yet. Show them.
    pub fn news(&self) -> &[Notice] {
        &self.news
    }

    /// The session as it was opened. Adjust a clone for a call in another folder or mode.
    pub fn session(&self) -> &SessionContext {
        self.checker().session()
    }

    /// The project, the home folder and the environment.
    pub fn places(&self) -> &Places {
        self.checker().places()
    }

    /// The settings files.
    pub fn settings(&self) -> &Settings {
        self.checker().settings()
    }

    /// The rules.
    pub fn permissions(&self) -> &PermissionManager {
        &self.permissions
    }

    /// The rules, to add or remove some. Later commands get a sandbox built from the result.
    pub fn permissions_mut(&mut self) -> &mut PermissionManager {
        &mut self.permissions
    }

    /// The hooks.
    pub fn hooks(&self) -> &HookSystem {
        self.checker().hooks()
    }

    /// The sandbox.
    pub fn sandbox(&self) -> Result<&SandboxManager, Error> {
        self.checker().sandbox()
    }

    /// The session's log.
    pub fn audit(&self) -> &AuditLog {
        &self.log
    }

    /// The part that only decides.
    pub fn checker(&self) -> &Checker {
        &self.permissions.checker
    }

    /// The same, to change its rules.
    pub fn checker_mut(&mut self) -> &mut Checker {
        &mut self.permissions.checker
    }

    fn gather_news(&mut self) -> Result<(), Error> {
        self.news = self
            .checker()
            .notices()
            .iter()
            .filter(|notice| notice.take_turn(self.places()))
            .cloned()
            .collect();
        for notice in self.news.iter().filter(|notice| notice.kind() == NoticeKind::Changed) {
            self.log.append(records::settings(notice))?;
            self.log.alert(Alert::new(AlertKind::SettingsChanged, notice.to_string()))?;
        }
        Ok(())
    }

    /// An ask that nobody could answer says nothing against a later try, so it is not `remembered`.
    fn refuse(&self, decision: &Decision, remembered: bool, context: &SessionContext) -> Result<(), Error> {
        if remembered {
            Refusals::of(self.places(), context.id()).add(decision.likenesses())?;
        }
        self.announce(Event::PermissionDenied, decision, None, context)
    }

    fn announce(
        &self,
        event: Event,
        decision: &Decision,
        by: Option<Approver>,
        context: &SessionContext,
    ) -> Result<(), Error> {
        if self.hooks().wants(event) {
            let payload = json!({
                "tool_name": decision.call().tool_name(),
                "tool_input": decision.call().tool_input(),
                "level": decision.level(),
                "matched_rule": decision.matched_rule(),
                "reason": decision.reason(),
                "approver": by,
                "classifier": decision.verdict(),
            });
            self.hooks().raise(event, payload, context)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").field("session", self.session()).finish_non_exhaustive()
    }
}
