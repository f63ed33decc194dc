//! OpenCode's tools.

use std::path::Path;

use hexward_core::path::tidied;
use serde_json::Value;

use crate::payload::Payload;
use crate::tools::{Renames, Translation, patch, text};

const FILE: Renames = &[("filePath", "file_path")];
const EDIT: Renames = &[
    ("filePath", "file_path"),
    ("oldString", "old_string"),
    ("newString", "new_string"),
    ("replaceAll", "replace_all"),
];

/// Tools that differ from Claude Code's in names only.
const RENAMED: &[(&str, &str, Renames)] = &[
    ("read", "Read", FILE),
    ("write", "Write", FILE),
    ("edit", "Edit", EDIT),
    ("glob", "Glob", &[]),
    ("list", "Glob", &[]),
    ("grep", "Grep", &[("include", "glob")]),
    ("lsp", "LSP", &[]),
    ("webfetch", "WebFetch", &[]),
    ("websearch", "WebSearch", &[]),
    ("codesearch", "WebSearch", &[]),
    ("task", "Agent", &[]),
    ("skill", "Skill", &[("name", "skill")]),
    ("todowrite", "TodoWrite", &[]),
    ("question", "AskUserQuestion", &[]),
    ("plan_enter", "EnterPlanMode", &[]),
    ("plan_exit", "ExitPlanMode", &[]),
    ("list_mcp_resources", "ListMcpResourcesTool", &[]),
    ("list_mcp_resource_templates", "ListMcpResourcesTool", &[]),
    ("read_mcp_resource", "ReadMcpResourceTool", &[]),
];

pub(super) fn translate(name: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
    let cwd = &payload.cwd;
    let translation = match (name, RENAMED.iter().find(|(theirs, ..)| *theirs == name)) {
        (_, Some(&(_, ours, renames))) => Translation::one(ours, input, renames, cwd).listing_a_folder(),
        ("bash", _) => {
            let folder = tidied(Path::new(""), &cwd.join(text(&input, "workdir").unwrap_or_default()));
            Translation::one("Bash", input, &[], &folder)
        }
        ("apply_patch", _) => Translation::several(patch::calls(text(&input, "patchText")?, cwd)?, cwd),
        _ => {
            let servers = payload.fields.get("mcp_servers").and_then(Value::as_array).into_iter().flatten();
            Translation::of_joined_mcp_name(name, '_', servers.filter_map(Value::as_str), input, cwd)
        }
    };
    Ok(translation.with_javascript_paths())
}
