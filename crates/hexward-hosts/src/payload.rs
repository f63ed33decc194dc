//! What a host sends to its hook.

use std::io::Read;
use std::path::PathBuf;

use hexward_core::call::SessionId;
use hexward_core::text::with_whole_characters;
use serde_json::{Map, Value};

const MAX_BYTES: u64 = 64 << 20;

/// Room for the usual payload, so that one read takes it.
const USUAL_BYTES: usize = 8 << 10;

/// The events that hexward listens to, under one name for all hosts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HostEvent {
    BeforeTool,
    /// The host is about to ask a person.
    PermissionRequest,
    AfterTool,
    AfterFailedTool,
    Prompt,
    Notification,
    SubagentStart,
    SubagentStop,
    SessionStart,
    /// A person has opened a further folder in the host.
    FolderAdded,
    Stop,
    SessionEnd,
}

/// A host's names for its events, in the order in which they are installed.
pub(crate) type EventNames = &'static [(&'static str, HostEvent)];

/// The fields that all hosts have, and the rest under Claude Code's names.
pub(crate) struct Payload {
    pub event: HostEvent,
    /// The host's own name for the event.
    pub event_name: &'static str,
    pub session_id: SessionId,
    pub cwd: PathBuf,
    pub fields: Map<String, Value>,
}

/// Reads one JSON object.
pub(crate) fn read(input: impl Read) -> Result<Map<String, Value>, String> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    let read = input.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| format!("the host's payload cannot be read: {error}"))? as u64 > MAX_BYTES {
        return Err(format!("the host's payload is larger than {} MB", MAX_BYTES >> 20));
    }
    let text = with_whole_characters(str::from_utf8(&bytes).map_err(malformed)?);
    serde_json::from_str(&text).map_err(malformed)
}

impl Payload {
    /// From an object in Claude Code's shape. `None` if its event is not among those of the host called `title`.
    pub fn from_fields(
        mut fields: Map<String, Value>,
        events: EventNames,
        title: &str,
    ) -> Result<Option<Self>, String> {
        let mut take = |name| match fields.shift_remove(name) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(malformed(format_args!("it has no text in `{name}`"))),
        };
        let name = take("hook_event_name")?;
        let session_id = SessionId::try_from(take("session_id")?).map_err(malformed)?;
        let cwd = PathBuf::from(take("cwd")?);
        if cwd.is_relative() {
            return Err(malformed("`cwd` is not an absolute path"));
        }
        match events.iter().find(|(known, _)| *known == name) {
            Some(&(event_name, event)) => Ok(Some(Self { event, event_name, session_id, cwd, fields })),
            // Silence would let the call go ahead unchecked.
            None if ["pretooluse", "beforetool"].contains(&&*name.to_lowercase()) => {
                Err(format!("{title} has no event {name}; this hook was installed for another client"))
            }
            None => Ok(None),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.as_str()
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.fields.shift_remove(name)
    }

    /// Takes out the tool's name and input.
    pub fn take_tool(&mut self) -> Result<(String, Value), String> {
        match (self.take("tool_name"), self.take("tool_input")) {
            (Some(Value::String(name)), Some(input)) if !name.is_empty() => Ok((name, input)),
            _ => Err(malformed("it lacks `tool_name` or `tool_input`")),
        }
    }
}

fn malformed(problem: impl std::fmt::Display) -> String {
    format!("the host's payload is malformed: {problem}")
}

/// A string as it is, and any other value as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
