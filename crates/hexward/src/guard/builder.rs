//! Choosing what a guard is made from.

use std::path::PathBuf;
use std::sync::Arc;

use hexward_audit::{Actor, AuditLog, External};
use hexward_core::call::{SessionContext, SessionId};
use hexward_core::permission::{Decision, Mode};
use hexward_env::Places;
use hexward_settings::Settings;

use super::checker::Parts;
use super::{Answer, Asker, Checker, Guard};
use crate::hooks::HookSystem;
use crate::{Error, PermissionManager};

/// The choices for a [`Guard`]. Each has a safe default.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    places: Option<Places>,
    cwd: Option<PathBuf>,
    session: Option<SessionId>,
    mode: Mode,
    settings_files: Vec<PathBuf>,
    unsandboxed: bool,
    backend: Option<String>,
    actor: Option<Actor>,
    audit_storage: Option<External>,
    asker: Option<Asker>,
}

impl Builder {
    /// The project, the home folder and the environment. The default is this process's.
    pub fn places(self, places: Places) -> Self {
        Self { places: Some(places), ..self }
    }

    /// The folder in which the session starts, which decides the project and its settings.
    pub fn cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// Joins or resumes a session. The default is a new one.
    pub fn session(self, session: SessionId) -> Self {
        Self { session: Some(session), ..self }
    }

    /// The mode. The default inherits `permissions.defaultMode`.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Reads one more settings file.
    pub fn settings_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings_files.push(file.into());
        self
    }

    /// Whether shell commands will run in hexward's sandbox, as they do by default.
    /// Say no if you run permitted commands yourself: much less is then approved unasked.
    pub fn sandboxed(self, sandboxed: bool) -> Self {
        Self { unsandboxed: !sandboxed, ..self }
    }

    /// The sandbox's back end, by name. The default is `sandbox.backend`, or `native`.
    pub fn backend(self, name: impl Into<String>) -> Self {
        Self { backend: Some(name.into()), ..self }
    }

    /// Whom the records name. The default is the user of this process.
    pub fn actor(self, actor: Actor) -> Self {
        Self { actor: Some(actor), ..self }
    }

    /// Where the records go. The default is files in the state folder.
    pub fn audit_storage(self, storage: External) -> Self {
        Self { audit_storage: Some(storage), ..self }
    }

    /// How a person is asked. Without this, an ask is a refusal.
    pub fn asker(self, ask: impl Fn(&Decision) -> Answer + Send + Sync + 'static) -> Self {
        Self { asker: Some(Arc::new(ask)), ..self }
    }

    /// Reads the settings and opens the session's audit log.
    pub fn open(self) -> Result<Guard, Error> {
        let (settings, session) = self.load()?;
        // The project's hosts are noted before an agent can add one. Without the note, none is granted.
        let _ = hexward_sandbox::network::note_project(settings.places());
        let actor = self.actor.clone().unwrap_or_else(Actor::local);
        let log = AuditLog::open_in(
            self.audit_storage.as_ref(),
            settings.places(),
            session.id(),
            actor,
            &settings,
        )?;
        Guard::new(self.assemble(settings, session, Some(log.clone()))?, log, self.asker)
    }

    /// Reads the settings, for decisions that are neither run nor recorded.
    pub fn permissions(self) -> Result<PermissionManager, Error> {
        Ok(PermissionManager { checker: self.checker()? })
    }

    /// The same, with all that goes into a decision.
    pub fn checker(self) -> Result<Checker, Error> {
        let (settings, session) = self.load()?;
        self.assemble(settings, session, None)
    }

    fn assemble(
        &self,
        settings: Settings,
        session: SessionContext,
        log: Option<AuditLog>,
    ) -> Result<Checker, Error> {
        let hooks = HookSystem::from_settings(&settings, log.clone())?;
        let has_history = log.is_some() || self.session.is_some();
        Checker::new(settings, Parts { session, has_history, hooks, log, backend: self.backend.clone() })
    }

    fn load(&self) -> Result<(Settings, SessionContext), Error> {
        let places = match (&self.places, &self.cwd) {
            (Some(places), None) => places.clone(),
            (Some(places), Some(cwd)) => places.starting_in(cwd)?,
            (None, None) => Places::current()?,
            (None, Some(cwd)) => Places::new(cwd, std::env::vars_os())?,
        };
        let id = self.session.clone().map_or_else(new_session, Ok)?;
        let session =
            SessionContext::new(id, places.cwd()).with_mode(self.mode).with_sandbox(!self.unsandboxed);
        Ok((Settings::load(&places, &self.settings_files)?, session))
    }
}

/// The time comes first, so that sessions sort by age.
fn new_session() -> Result<SessionId, Error> {
    let named = getrandom::u64().map_err(std::io::Error::other).and_then(|random| {
        format!("{}-{:012x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random >> 16)
            .parse()
            .map_err(std::io::Error::other)
    });
    named.map_err(Error::file("the system's random numbers"))
}
