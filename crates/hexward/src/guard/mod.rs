//! The six layers, joined.

mod alerts;
mod builder;
mod call;
mod checker;
mod file_tools;
mod judged_file;
mod lifecycle;
mod permission_manager;
mod records;
mod refusals;
mod shell_tool;
mod undo;

use std::fmt;
use std::sync::Arc;

use hexward_audit::{Alert, AlertKind, AuditLog};
use hexward_core::call::SessionContext;
use hexward_core::permission::{Answer, Decision};
use hexward_env::Places;
use hexward_sandbox::SandboxManager;
use hexward_settings::{Notice, NoticeKind, Settings};

pub use self::builder::Builder;
pub use self::checker::{Checker, Ruling};
pub use self::permission_manager::{PermissionManager, PermissionRule};
pub use self::shell_tool::BashOutput;
use crate::Error;
use crate::hooks::HookSystem;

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
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").field("session", self.session()).finish_non_exhaustive()
    }
}
