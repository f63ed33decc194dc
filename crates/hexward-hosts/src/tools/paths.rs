//! The file that a host written in JavaScript opens for a path.

use std::path::Path;

use hexward_core::call::ToolCall;
use hexward_core::path::tidied;
use serde_json::Value;

use super::Translation;

/// The fields in which Claude Code's tools name a file or a folder.
const FIELDS: [&str; 3] = ["file_path", "filePath", "path"];

impl Translation {
    /// For a host to which `~` is a name like any other, and which may settle `..` before it follows links. Where
    /// that makes a difference, both readings must pass.
    pub fn with_javascript_paths(self) -> Self {
        let calls: Vec<ToolCall> = self.calls.iter().flat_map(|call| readings(call, &self.cwd)).collect();
        if calls.len() == self.calls.len() { Self { calls, ..self } } else { Self::several(calls, &self.cwd) }
    }
}

fn readings(call: &ToolCall, cwd: &Path) -> Vec<ToolCall> {
    let is_file_tool = matches!(call.tool_name(), "Read" | "Write" | "Edit" | "Grep" | "Glob" | "LSP");
    let named = FIELDS.into_iter().filter_map(|field| Some((field, cwd.join(call.field(field)?))));
    let named: Vec<_> = named.filter(|_| is_file_tool).collect();
    let reading = |is_tidied: bool| {
        let mut input = call.tool_input().clone();
        for (field, path) in &named {
            let path = if is_tidied { tidied(Path::new(""), path) } else { path.clone() };
            input.get_mut(field).into_iter().for_each(|value| *value = Value::from(path.to_string_lossy()));
        }
        ToolCall::new(call.tool_name(), input)
    };
    let has_parent = named.iter().any(|(_, path)| path.iter().any(|name| name == ".."));
    [Some(reading(false)), has_parent.then(|| reading(true))].into_iter().flatten().collect()
}
