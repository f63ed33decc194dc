//! What a host sends to its hook.

use std::io::Read;
use std::path::PathBuf;

use hexward_core::call::SessionId;
use hexward_core::text::with_whole_characters;
use serde_json::{Map, Value};

const MAX_BYTES: u64 = 64 << 20;

/// Room for the usual payload, so that one read takes it.
const USUAL_BYTES: usize = 8 << 10;

/// The fields that all hosts share, and the rest as they came.
pub struct Payload {
    pub hook_event_name: String,
    pub session_id: SessionId,
    pub cwd: PathBuf,
    pub fields: Map<String, Value>,
}

impl Payload {
    /// `None` if it comes from Cursor, which runs the hooks in Claude Code's settings without being that host.
    pub fn read(input: impl Read) -> Result<Option<Self>, String> {
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        let read = input.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        if read.map_err(|error| format!("the host's payload cannot be read: {error}"))? as u64 > MAX_BYTES {
            return Err(format!("the host's payload is larger than {} MB", MAX_BYTES >> 20));
        }
        let text = with_whole_characters(str::from_utf8(&bytes).map_err(malformed)?);
        let mut fields: Map<String, Value> = serde_json::from_str(&text).map_err(malformed)?;
        if fields.contains_key("cursor_version") {
            return Ok(None);
        }
        let mut take = |name| match fields.shift_remove(name) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(malformed(format_args!("it has no text in `{name}`"))),
        };
        let hook_event_name = take("hook_event_name")?;
        let session_id = SessionId::try_from(take("session_id")?).map_err(malformed)?;
        let cwd = PathBuf::from(take("cwd")?);
        if cwd.is_relative() {
            return Err(malformed("`cwd` is not an absolute path"));
        }
        Ok(Some(Self { hook_event_name, session_id, cwd, fields }))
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
