//! Runs the hooks of one event in order, each on the payload as the one before left it.

use std::sync::Arc;
use std::time::Instant;

use hexward_core::call::ToolCall;
use hexward_core::permission::{Action, HookAnswer};
use serde_json::{Value, json};

use super::{Event, Hook, HookInput, HookSystem, Notes, Reply};
use crate::Error;

/// What the hooks came to.
pub(super) struct Chain {
    pub(super) input: HookInput,
    pub(super) answers: Vec<HookAnswer>,
    pub(super) notes: Notes,
}

impl Chain {
    pub(super) fn run(system: &HookSystem, hooks: &[Arc<Hook>], input: HookInput) -> Result<Self, Error> {
        let mut chain = Self { input, answers: Vec::new(), notes: Notes::default() };
        // The number of hooks that had their turn before the last rewrite.
        let mut outdated = 0;
        for (position, hook) in hooks.iter().enumerate() {
            let Some(mut reply) = chain.consult(system, hook)? else { continue };
            if reply.rewrite.take().is_some_and(|value| chain.rewrite(value)) {
                outdated = position;
                // An approval is of the input that the hook saw.
                chain.answers.retain(|answer| answer.action != Action::Allow);
            }
            chain.take(hook, reply);
        }
        if chain.input.event == Event::PreToolUse {
            // No rewrite gets past a veto hook by coming after it.
            for hook in hooks.iter().take(outdated).filter(|hook| hook.veto) {
                if let Some(reply) = chain.consult(system, hook)? {
                    chain.count(hook, reply.action.filter(|&action| action != Action::Allow), reply.reason);
                }
            }
        }
        Ok(chain)
    }

    /// The hook's reply, if the payload is for it and it did not fail harmlessly.
    fn consult(&mut self, system: &HookSystem, hook: &Hook) -> Result<Option<Reply>, Error> {
        if !self.is_for(hook, system) {
            return Ok(None);
        }
        let event = self.input.event;
        let started = Instant::now();
        // Nobody chose what a failure says, and it can become the reason that a model is told.
        let redacted = |failure: String| system.shared.places().redactor().text(&failure).into_owned();
        let result = hook.call(&self.input, &system.shared).map_err(redacted);
        let (decision, reason) = match &result {
            Ok(Reply { action: Some(action), reason, .. }) => (action.as_str(), reason.as_deref()),
            Ok(_) => ("pass", None),
            Err(failure) => ("error", Some(failure.as_str())),
        };
        let context = json!({
            "kind": "hook",
            "event": event,
            "name": hook.name,
            "source": hook.file.as_deref().map(|file| file.to_string_lossy()),
            "tool": self.input.payload.get("tool_name"),
            "veto": hook.veto,
            "rewrote": result.as_ref().is_ok_and(|reply| reply.rewrite.is_some()),
            "reason": reason,
            "duration_ms": started.elapsed().as_secs_f32() * 1e3,
        });
        system.record(event, decision, context)?;
        Ok(match result {
            Ok(reply) => Some(reply),
            Err(failure) if hook.fails_closed && event.is_gate() => Some(Reply::deny(format!(
                "{failure}. Its failure counts as a refusal, so a person has to mend it."
            ))),
            Err(failure) => {
                let message = format!("The {event} hook `{}` was skipped: {failure}", hook.name);
                system.report_failure(&message);
                self.notes.failures.push(message.clone());
                self.notes.messages.push(message);
                None
            }
        })
    }

    fn is_for(&self, hook: &Hook, system: &HookSystem) -> bool {
        let payload = &self.input.payload;
        let text = |field| payload.get(field).and_then(Value::as_str).unwrap_or_default();
        let subject_fits = self.input.event.subject().is_none_or(|field| match (field, text(field)) {
            // Monitor runs a shell command, so whatever guards Bash has to see it.
            ("tool_name", "Monitor") if payload.pointer("/tool_input/command").is_some() => {
                hook.matcher.matches("Monitor") || hook.matcher.matches("Bash")
            }
            (_, subject) => hook.matcher.matches(subject),
        });
        subject_fits
            && hook.condition.as_ref().is_none_or(|condition| {
                payload.get("tool_input").is_some_and(|input| {
                    let call = ToolCall::new(text("tool_name"), input.clone());
                    condition.holds(&call, &self.input.context, &system.shared.places())
                })
            })
    }

    /// Whether that changed anything.
    fn rewrite(&mut self, value: Value) -> bool {
        let field = self.input.event.rewritable().map(|(field, _)| field);
        let (Some(field), Some(payload)) = (field, self.input.payload.as_object_mut()) else { return false };
        payload.get(field) != Some(&value) && {
            payload.insert(field.to_owned(), value);
            true
        }
    }

    fn take(&mut self, hook: &Hook, reply: Reply) {
        self.count(hook, reply.action, reply.reason);
        self.notes.context.extend(reply.context);
        self.notes.messages.extend(reply.message);
        self.notes.halt = self.notes.halt.take().or(reply.halt);
    }

    fn count(&mut self, hook: &Hook, action: Option<Action>, reason: Option<String>) {
        let answer = |action| HookAnswer::new(&hook.name, action, reason.unwrap_or_default(), hook.veto);
        self.answers.extend(action.map(answer));
    }

    /// Takes what the event is about out of the payload.
    pub(super) fn take_subject(&mut self) -> Value {
        let field = self.input.event.rewritable().and_then(|(field, _)| self.input.payload.get_mut(field));
        field.map(Value::take).unwrap_or_default()
    }

    pub(super) fn denials(&self) -> impl Iterator<Item = &HookAnswer> {
        self.answers.iter().filter(|answer| answer.action == Action::Deny)
    }
}
