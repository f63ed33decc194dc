//! A host's tool call in Claude Code's names, in which rules and hooks are written.

pub(crate) mod patch;

use std::path::{Path, PathBuf};

use hexward_core::call::ToolCall;
use serde_json::{Map, Value};

/// A host's field and its name in Claude Code.
pub(crate) type Renames = &'static [(&'static str, &'static str)];

/// One call of a host's tool, as the calls that it amounts to.
pub(crate) struct Translation {
    /// Never empty. All must pass.
    pub calls: Vec<ToolCall>,
    pub cwd: PathBuf,
    /// Present if there is one call, whose input can be written back in the host's terms.
    renames: Option<Renames>,
}

impl Translation {
    pub fn one(name: &str, input: Value, renames: Renames, cwd: &Path) -> Self {
        let call = ToolCall::new(name, rename(input, renames.iter().copied()));
        Self { calls: vec![call], cwd: cwd.to_owned(), renames: Some(renames) }
    }

    pub fn several(calls: Vec<ToolCall>, cwd: &Path) -> Self {
        Self { calls, cwd: cwd.to_owned(), renames: None }
    }

    /// A rewritten call's input in the host's terms, if it has any.
    pub fn host_input(&self, rewritten: &ToolCall) -> Option<Value> {
        let back = self.renames?.iter().map(|&(theirs, ours)| (ours, theirs));
        Some(rename(rewritten.tool_input().clone(), back))
    }
}

/// Whatever stood under a new name is dropped: the host would ignore it, so it must not be judged.
fn rename(mut input: Value, renames: impl Iterator<Item = (&'static str, &'static str)>) -> Value {
    if let Some(fields) = input.as_object_mut() {
        renames.for_each(|(from, to)| rename_field(fields, from, to));
    }
    input
}

fn rename_field(fields: &mut Map<String, Value>, from: &str, to: &str) {
    fields.shift_remove(to);
    if let Some(value) = fields.shift_remove(from) {
        fields.insert(to.to_owned(), value);
    }
}

/// An MCP server's or tool's name as rules and hosts write it, with an underscore for every unusual character.
pub(crate) fn mcp_spelling(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A text field that the tool must have.
pub(crate) fn text<'a>(input: &'a Value, name: &str) -> Result<&'a str, String> {
    input.get(name).and_then(Value::as_str).ok_or_else(|| format!("the tool's input has no text in `{name}`"))
}
