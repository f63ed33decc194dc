//! A host's tool call in Claude Code's names, in which rules and hooks are written.

pub(crate) mod patch;
mod paths;

use std::path::{Path, PathBuf};

use hexward_core::call::ToolCall;
use serde_json::{Map, Value, json};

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

    /// For a host that joins a server's name and a tool's with a character that either may hold. Every reading has to
    /// pass, or, if some begin with one of the known `servers`, those.
    pub fn of_joined_mcp_name<'a>(
        name: &str,
        joint: char,
        servers: impl Iterator<Item = &'a str>,
        input: Value,
        cwd: &Path,
    ) -> Self {
        let servers: Vec<String> = servers.map(mcp_spelling).collect();
        let spelled = mcp_spelling(name);
        let halves = |(at, _)| Some((spelled.get(..at)?, spelled.get(at + 1..)?));
        let (known, unknown): (Vec<_>, Vec<_>) = (spelled.match_indices(joint).filter_map(halves))
            .partition(|(server, _)| servers.iter().any(|known| known == server));
        let readings = if known.is_empty() { unknown } else { known };
        let names: Vec<String> =
            readings.iter().map(|(server, tool)| format!("mcp__{server}__{tool}")).collect();
        match names.as_slice() {
            [] => Self::one(name, input, &[], cwd),
            [name] => Self::one(name, input, &[], cwd),
            _ => Self::several(names.iter().map(|name| ToolCall::new(name, input.clone())).collect(), cwd),
        }
    }

    /// For a host whose tool for reading lists a folder if it is given one.
    pub fn listing_a_folder(self) -> Self {
        let read = self.calls.first().filter(|call| call.tool_name() == "Read");
        match read
            .and_then(|call| call.field("file_path"))
            .filter(|path| is_plain_folder(&self.cwd.join(path)))
        {
            Some(path) => {
                Self::several(vec![ToolCall::new("Glob", json!({"pattern": "*", "path": path}))], &self.cwd)
            }
            None => self,
        }
    }

    /// A rewritten call's input in the host's terms, if it has any.
    pub fn host_input(&self, rewritten: &ToolCall) -> Option<Value> {
        let back = self.renames?.iter().map(|&(theirs, ours)| (ours, theirs));
        Some(rename(rewritten.tool_input().clone(), back))
    }
}

/// With a `..` in it, the path may be a file to the host.
fn is_plain_folder(path: &Path) -> bool {
    path.iter().all(|name| name != "..") && path.is_dir()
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
