//! Raises the sandbox's events.

use hexward_core::call::SessionContext;
use hexward_sandbox::{HookEvent, HookReply, Hooks, SandboxError};
use serde_json::Value;

use super::{Event, HookSystem};

pub(crate) struct SandboxEvents(pub(crate) HookSystem);

impl Hooks for SandboxEvents {
    fn raise(
        &self,
        event: HookEvent,
        payload: Value,
        session: &SessionContext,
    ) -> Result<HookReply, SandboxError> {
        let event = match event {
            HookEvent::PreSandboxExec => Event::PreSandboxExec,
            HookEvent::PostSandboxExec => Event::PostSandboxExec,
            HookEvent::SandboxError => Event::SandboxError,
            HookEvent::CredentialRequest => Event::CredentialRequest,
        };
        let outcome = self.0.raise(event, payload, session).map_err(SandboxError::failed)?;
        Ok(HookReply { refusal: outcome.refusal, payload: outcome.payload })
    }
}
