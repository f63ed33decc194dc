//! Copilot's tools.

use std::path::Path;

use hexward::{Places, ToolCall};
use serde_json::Value;

use super::{install, shell};
use crate::install::{Scope, keys};
use crate::payload::Payload;
use crate::process::Process;
use crate::tools::{Renames, Translation, patch, text};

const FILE: Renames = &[("path", "file_path")];
const CREATE: Renames = &[("path", "file_path"), ("file_text", "content")];
const EDIT: Renames = &[("path", "file_path"), ("old_str", "old_string"), ("new_str", "new_string")];

/// Tools that differ from Claude Code's in names only.
const RENAMED: &[(&str, &str, Renames)] = &[
    ("view", "Read", FILE),
    ("create", "Write", CREATE),
    ("edit", "Edit", EDIT),
    ("str_replace", "Edit", EDIT),
    ("read_bash", "BashOutput", &[]),
    ("list_bash", "TaskList", &[]),
    ("stop_bash", "TaskStop", &[]),
    ("powershell", "PowerShell", &[]),
    ("web_fetch", "WebFetch", &[]),
    ("web_search", "WebSearch", &[]),
    ("task", "Agent", &[("agent_type", "subagent_type")]),
    ("read_agent", "TaskOutput", &[]),
    ("list_agents", "ListAgents", &[]),
    ("skill", "Skill", &[]),
    ("update_todo", "TodoWrite", &[]),
    ("ask_user", "AskUserQuestion", &[]),
    ("exit_plan_mode", "ExitPlanMode", &[]),
];

const BUILT_IN_SERVER: &str = "github-mcp-server";

pub(super) fn translate(name: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
    let cwd = &payload.cwd;
    let translation = match (name, RENAMED.iter().find(|(theirs, ..)| *theirs == name)) {
        (_, Some(&(_, ours, renames))) => Translation::one(ours, input, renames, cwd).listing_a_folder(),
        ("bash", _) => Translation::one("Bash", shell::from_host(input), &[], cwd),
        ("grep" | "rg", _) => Translation::several(searches("Grep", &input)?, cwd),
        ("glob", _) => Translation::several(searches("Glob", &input)?, cwd),
        ("apply_patch", _) => {
            let texts = [input.as_str(), text(&input, "input").ok(), text(&input, "patch").ok()];
            Translation::several(
                patch::calls(&Vec::from_iter(texts.into_iter().flatten()).join("\n"), cwd)?,
                cwd,
            )
        }
        ("str_replace_editor", _) => {
            let tool = match text(&input, "command")? {
                "view" => "view",
                "create" => "create",
                _ => "edit",
            };
            return translate(tool, input, payload);
        }
        // None of its own tools has a hyphen.
        _ if name.contains('-') => Translation::of_joined_mcp_name(
            name,
            '-',
            mcp_servers(cwd).iter().map(String::as_str),
            input,
            cwd,
        ),
        _ => Translation::one(name, input, &[], cwd),
    };
    Ok(translation.with_javascript_paths())
}

/// One search for each place. Releases differ in the field that they read, so both count.
fn searches(tool: &str, input: &Value) -> Result<Vec<ToolCall>, String> {
    let mut rest = input.as_object().ok_or("the tool's input is not an object")?.clone();
    let mut places = match rest.shift_remove("paths") {
        Some(Value::Array(paths)) => paths,
        Some(Value::Null) | None => Vec::new(),
        Some(path) => vec![path],
    };
    if places.is_empty() {
        places.push(".".into());
    }
    places.extend(rest.shift_remove("path").filter(Value::is_string));
    let search = |place: Value| {
        let place =
            place.is_string().then_some(("path".to_owned(), place)).ok_or("`paths` must hold text")?;
        Ok(ToolCall::new(tool, rest.clone().into_iter().chain([place]).collect::<Value>()))
    };
    places.into_iter().map(search).collect()
}

/// The servers that its files and its command line name.
fn mcp_servers(cwd: &Path) -> Vec<String> {
    let mut lists = Vec::new();
    if let Ok(places) = Places::new(cwd, std::env::vars_os()) {
        lists.push(keys::read(&install::folder(Scope::User, &places).join("mcp-config.json")));
        for folder in [cwd, places.worktree()] {
            lists.extend([".mcp.json", ".github/mcp.json"].map(|name| keys::read(&folder.join(name))));
        }
    }
    let arguments = Process::caller().beyond_shells().arguments();
    let flag = "--additional-mcp-config";
    for (before, word) in arguments.iter().zip(arguments.iter().skip(1)) {
        let joined = word.strip_prefix(flag).and_then(|rest| rest.strip_prefix('='));
        lists.extend(joined.or((before == flag).then_some(word)).map(|list| match list.strip_prefix('@') {
            Some(file) => keys::read(&cwd.join(file)),
            None => keys::value(list).unwrap_or_default(),
        }));
    }
    let servers = lists.iter().filter_map(|list| list.get("mcpServers").unwrap_or(list).as_object());
    servers.flat_map(|servers| servers.keys().cloned()).chain([BUILT_IN_SERVER.into()]).collect()
}
