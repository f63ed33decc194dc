//! What all the hooks of one event came to.

use hexward_core::call::ToolCall;
use hexward_core::permission::HookAnswer;
use serde_json::Value;

/// What hooks said beside their decisions.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Notes {
    /// For the model.
    pub context: Vec<String>,
    /// For the user, the failures of hooks among them.
    pub messages: Vec<String>,
    /// Why the agent should stop altogether, if a hook said so.
    pub halt: Option<String>,
    pub(super) failures: Vec<String>,
}

impl Notes {
    /// The messages less the failures, which [`on_failure`](super::HookSystem::on_failure) has heard already.
    pub fn unreported(&self) -> impl Iterator<Item = &String> {
        self.messages.iter().filter(|message| !self.failures.contains(message))
    }

    /// Adds what the hooks of a later event said.
    pub fn absorb(&mut self, later: &Self) {
        self.context.extend_from_slice(&later.context);
        self.messages.extend_from_slice(&later.messages);
        self.failures.extend_from_slice(&later.failures);
        self.halt = self.halt.take().or_else(|| later.halt.clone());
    }
}

/// The result of the `PreToolUse` hooks.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PreOutcome {
    /// The call as the last hook left it, if that differs. Both forms have to be decided.
    pub rewritten: Option<ToolCall>,
    /// The opinions, for levels 1 to 4.
    pub answers: Vec<HookAnswer>,
    /// What else was said.
    pub notes: Notes,
}

/// The result of the `PostToolUse` hooks.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PostOutcome {
    /// What the agent may see: rewritten, redacted, and emptied if a veto hook refused or failed.
    pub output: Value,
    /// Whether that differs from what the tool gave.
    pub changed: bool,
    /// What else was said. A hook's objection to the output is context for the model.
    pub notes: Notes,
}

/// The result of the hooks of any other event.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub(super) payload: Value,
    pub(super) refusal: Option<String>,
    pub(super) notes: Notes,
}

impl Outcome {
    pub(crate) fn absorb(&mut self, later: &Notes) {
        self.notes.absorb(later);
    }

    /// Which hook refused and why, if the event can be refused and one did.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// The payload as the last hook left it.
    pub fn payload(&self) -> &Value {
        &self.payload
    }

    /// What else was said.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }
}
