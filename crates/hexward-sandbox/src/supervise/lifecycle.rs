//! The hook events and records that mark a command's start and end.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use hexward_audit::{AuditLog, Permit};
use hexward_core::call::SessionContext;
use hexward_core::sandbox::{Origin, Plan};
use serde_json::{Value, json};

use crate::context::Context;
use crate::error::REFUSED;
use crate::hooks::{HookEvent, HookReply, Hooks};
use crate::report::event;
use crate::{Exit, SandboxError};

#[derive(Clone)]
pub(super) struct Lifecycle {
    log: AuditLog,
    hooks: Arc<dyn Hooks>,
    session: SessionContext,
    command: String,
    backend: &'static str,
    /// The back end that took the first one's place.
    substitute: Arc<OnceLock<&'static str>>,
    /// Places on the host that an agent need not learn, and what stands for each.
    host_paths: [(PathBuf, &'static str); 3],
    began: Instant,
}

impl Lifecycle {
    pub(super) fn new(
        context: &Context,
        permit: &Permit,
        backend: &'static str,
    ) -> Result<Self, SandboxError> {
        let places = context.places();
        Ok(Self {
            log: context.log()?.clone(),
            hooks: context.hooks.clone(),
            session: context.session.clone().with_cwd(permit.cwd()),
            command: permit.call().field("command").unwrap_or_default().into(),
            backend,
            substitute: Arc::default(),
            host_paths: [
                (places.state_dir().into(), "<hexward's state>"),
                (places.cache_dir().into(), "<hexward's cache>"),
                (places.home().into(), "~"),
            ],
            began: Instant::now(),
        })
    }

    /// Lets the `PreSandboxExec` hooks refuse.
    pub(super) fn ask_hooks(&self) -> Result<(), SandboxError> {
        let outcome = self.raise(HookEvent::PreSandboxExec, json!({}))?;
        outcome.refusal.map_or(Ok(()), |reason| {
            Err(SandboxError::new(REFUSED, format_args!("refused by a PreSandboxExec hook: {reason}")))
        })
    }

    /// Records what the command gets. Outside the sandbox a command has no plan.
    pub(super) fn record_start(&self, plan: Option<&Plan>, withheld: &[String]) -> Result<(), SandboxError> {
        let mut context = json!({"event": "start", "backend": self.backend(), "command": self.command});
        if let (Some(plan), Value::Object(fields)) = (plan, &mut context) {
            let named = plan
                .fs_policy
                .grants()
                .filter(|(_, grant)| grant.exposure.writes_through() || grant.origin == Origin::Approval);
            let folders = named.map(|(path, grant)| {
                json!({"path": path.to_string_lossy(), "writable": grant.exposure.is_writable(), "by": grant.origin.to_string()})
            });
            fields.insert("folders".into(), folders.collect());
            fields.insert("profile".into(), json!(plan.profile));
            fields.insert("limits".into(), json!(plan.resource_limits));
            if !withheld.is_empty() {
                fields.insert("withheld_variables".into(), json!(withheld));
            }
        }
        Ok(self.log.append(event("start", context))?)
    }

    /// The start that was recorded has not come about, and this back end is given the same plan.
    pub(super) fn record_substitution(&self, backend: &'static str) -> Result<(), SandboxError> {
        let _ = self.substitute.set(backend);
        let context = json!({"event": "start", "backend": backend, "in_place_of": self.backend, "command": self.command});
        Ok(self.log.append(event("start", context))?)
    }

    fn backend(&self) -> &'static str {
        self.substitute.get().unwrap_or(&self.backend)
    }

    /// However the command ended, the call has failed if output was `lost`.
    pub(super) fn record_end(
        &self,
        ended: Result<Exit, SandboxError>,
        lost: Option<SandboxError>,
    ) -> Result<Exit, SandboxError> {
        let exit = ended.map_err(|error| self.record_error(error))?;
        let (exit_code, duration_ms) = (exit.code(), self.began.elapsed().as_millis() as u64);
        let context = json!({"event": "exit", "exit_code": exit_code, "signal": exit.signal(), "duration_ms": duration_ms});
        self.log.append_outcome(event("exit", context))?;
        self.raise(HookEvent::PostSandboxExec, json!({"exit_code": exit_code, "duration_ms": duration_ms}))?;
        lost.map_or(Ok(exit), |error| Err(self.record_error(error)))
    }

    /// Records the whole message, and returns the error as an agent may see it.
    pub(super) fn record_error(&self, error: SandboxError) -> SandboxError {
        let decision = if error.status == REFUSED { "deny" } else { "error" };
        // If the log is what failed, the error says so already.
        let _ = self.log.append_outcome(event(
            decision,
            json!({"event": "error", "backend": self.backend(), "reason": error.message}),
        ));
        let known = self.host_paths.iter().filter(|(path, _)| path.parent().is_some());
        let scrubbed = known
            .fold(error.message, |message, (path, name)| message.replace(&*path.to_string_lossy(), name));
        let outcome = self.raise(HookEvent::SandboxError, json!({"message": scrubbed})).ok();
        let rewritten = outcome.as_ref().and_then(|outcome| outcome.payload.get("message")?.as_str());
        SandboxError::new(error.status, hexward_core::text::printable(rewritten.unwrap_or(&scrubbed)))
    }

    fn raise(&self, event: HookEvent, mut payload: Value) -> Result<HookReply, SandboxError> {
        if let Value::Object(fields) = &mut payload {
            fields
                .extend([("command".into(), json!(self.command)), ("backend".into(), json!(self.backend()))]);
        }
        self.hooks.raise(event, payload, &self.session)
    }
}
