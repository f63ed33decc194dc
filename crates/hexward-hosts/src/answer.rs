//! What hexward has to say to a host, and the JSON shape that several hosts share.

use hexward::hooks::Notes;
use serde_json::{Map, Value};

/// An answer to any event, in no host's dialect.
#[derive(Default)]
pub(crate) struct Answer {
    pub effect: Effect,
    pub notes: Notes,
}

#[derive(Default)]
pub(crate) enum Effect {
    #[default]
    None,
    /// A tool call must not run, for this reason.
    Deny(String),
    /// A tool call may go on to the host's own checks, perhaps with a new input.
    Proceed(Option<Opinion>, Option<Value>),
    /// What the model sees in place of a tool's output.
    Output(Value),
    /// Refuses a prompt, or keeps the agent from stopping.
    Block(String),
}

/// For a host that lets a hook skip or force its prompt. Each has its reason.
pub(crate) enum Opinion {
    Allow(String),
    Ask(String),
}

/// An object with keys at the top and in `hookSpecificOutput`.
#[derive(Default)]
pub(crate) struct Reply {
    top: Map<String, Value>,
    specific: Map<String, Value>,
}

impl Reply {
    pub fn specific(&mut self, key: &str, value: impl Into<Value>) {
        self.specific.insert(key.to_owned(), value.into());
    }

    pub fn permission_decision(&mut self, word: &str, reason: &str) {
        self.specific("permissionDecision", word);
        self.specific("permissionDecisionReason", format!("hexward: {reason}"));
    }

    pub fn decision(&mut self, word: &str, reason: String) {
        self.top("decision", word);
        self.top("reason", reason);
    }

    /// The whole reply, or `None` if it is empty. A host rejects one that has context for an event that takes none.
    pub fn finish(mut self, notes: Notes, event_name: &str, events_with_context: &[&str]) -> Option<Value> {
        if !notes.context.is_empty() && events_with_context.contains(&event_name) {
            self.specific("additionalContext", notes.context.join("\n"));
        }
        if !notes.messages.is_empty() {
            self.top("systemMessage", format!("hexward: {}", notes.messages.join("\nhexward: ")));
        }
        if let Some(reason) = notes.halt {
            self.top("continue", false);
            self.top("stopReason", reason);
        }
        if !self.specific.is_empty() {
            self.specific.shift_insert(0, "hookEventName".into(), event_name.into());
            self.top.insert("hookSpecificOutput".into(), self.specific.into());
        }
        (!self.top.is_empty()).then(|| self.top.into())
    }

    fn top(&mut self, key: &str, value: impl Into<Value>) {
        self.top.insert(key.to_owned(), value.into());
    }
}

/// The part of an output that is meant for the model, for a host that can replace an output only by refusing it,
/// with the new text as the reason.
pub(crate) fn output_text(output: &Value) -> String {
    let text = match output {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(output_text).collect::<Vec<_>>().join("\n"),
        _ => match ["llmContent", "content", "text"].iter().find_map(|key| output.get(key)) {
            Some(inner) => output_text(inner),
            None => output.to_string(),
        },
    };
    // Without a reason the refusal would not count, and the old output would go through.
    if text.trim().is_empty() { "(no output)".into() } else { text }
}
