//! Gemini CLI's tools.

use std::path::{Path, PathBuf};

use hexward_core::call::ToolCall;
use hexward_core::text::printable;
use serde_json::{Value, json};

use crate::payload::Payload;
use crate::tools::{Renames, Translation, mcp_spelling, text};

const FOLDER: Renames = &[("dir_path", "path")];

/// Tools that differ from Claude Code's in names only.
const RENAMED: &[(&str, &str, Renames)] = &[
    ("run_shell_command", "Bash", &[("is_background", "run_in_background")]),
    ("read_file", "Read", &[]),
    ("write_file", "Write", &[]),
    ("replace", "Edit", &[("allow_multiple", "replace_all")]),
    ("glob", "Glob", FOLDER),
    ("list_directory", "Glob", FOLDER),
    ("grep_search", "Grep", &[("dir_path", "path"), ("include_pattern", "glob")]),
    ("search_file_content", "Grep", &[("dir_path", "path"), ("include_pattern", "glob")]),
    ("google_web_search", "WebSearch", &[]),
    ("invoke_agent", "Agent", &[("agent_name", "subagent_type")]),
    ("activate_skill", "Skill", &[("name", "skill")]),
    ("write_todos", "TodoWrite", &[]),
    ("ask_user", "AskUserQuestion", &[]),
    ("enter_plan_mode", "EnterPlanMode", &[]),
    ("exit_plan_mode", "ExitPlanMode", &[]),
];

pub(super) fn translate(name: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
    let cwd = &payload.cwd;
    if let Some(context) = payload.fields.get("mcp_context").filter(|context| !context.is_null()) {
        let name = format!(
            "mcp__{}__{}",
            mcp_spelling(text(context, "server_name")?),
            mcp_spelling(text(context, "tool_name")?)
        );
        return Ok(Translation::one(&name, input, &[], cwd));
    }
    if let Some(rest) = name.strip_prefix("mcp_") {
        // The name alone does not say where the server's ends, so every reading has to pass.
        let halves =
            rest.match_indices('_').filter_map(|(at, _)| Some((rest.get(..at)?, rest.get(at + 1..)?)));
        let mut names: Vec<String> = halves.map(|(server, tool)| format!("mcp__{server}__{tool}")).collect();
        if names.is_empty() {
            names.push(format!("mcp__{rest}__{rest}"));
        }
        return Ok(Translation::several(
            names.into_iter().map(|name| ToolCall::new(name, input.clone())).collect(),
            cwd,
        ));
    }
    match RENAMED.iter().find(|(theirs, ..)| *theirs == name) {
        Some(&(_, ours, renames)) => with_paths(Translation::one(ours, input, renames, cwd)),
        None if name == "web_fetch" => Ok(Translation::several(fetches(&input)?, cwd)),
        None if name == "read_many_files" => Ok(Translation::several(reads(&input, cwd)?, cwd)),
        None => Ok(Translation::one(name, input, &[], cwd)),
    }
}

/// Follows Gemini to the folder and the file that it will really use.
fn with_paths(mut translation: Translation) -> Result<Translation, String> {
    let Some(call) = translation.calls.first() else { return Ok(translation) };
    let key = match call.tool_name() {
        "Bash" => {
            if let Some(folder) = call.field("dir_path") {
                translation.cwd = path_as_used(folder, &translation.cwd);
            }
            return Ok(translation);
        }
        "Read" | "Write" | "Edit" => "file_path",
        "Glob" | "Grep" => "path",
        _ => return Ok(translation),
    };
    let Some(written) = call.field(key) else { return Ok(translation) };
    let used = path_as_used(written, &translation.cwd);
    if call.field("old_string").is_some_and(|old| !old.is_empty())
        && !written.starts_with('/')
        && !used.exists()
    {
        return Err(format!(
            "there is no file {}, and Gemini CLI would edit any file whose path ends so; give the whole path",
            printable(written)
        ));
    }
    let with_path = |path: &Path| {
        let mut input = call.tool_input().clone();
        if let Some(field) = input.get_mut(key) {
            *field = path.to_string_lossy().into();
        }
        ToolCall::new(call.tool_name(), input)
    };
    let literal = translation.cwd.join(written.replace('\0', ""));
    if used == literal {
        translation.calls = vec![with_path(&used)];
        Ok(translation)
    } else {
        Ok(Translation::several(vec![with_path(&used), with_path(&literal)], &translation.cwd))
    }
}

/// Gemini drops NULs and a leading `@`, decodes `%xx`, and settles `..` before it follows links.
fn path_as_used(written: &str, cwd: &Path) -> PathBuf {
    let written = written.replace('\0', "");
    let path = match written.strip_prefix('@') {
        Some(rest) if !cwd.join(written.split('/').next().unwrap_or_default()).exists() => {
            rest.trim_start_matches(['/', '\\'])
        }
        _ => &written,
    };
    let path = without_parents(&cwd.join(path));
    let decoded = path.to_str().and_then(percent_decoded);
    decoded.map_or(path, |decoded| without_parents(Path::new(&decoded)))
}

fn without_parents(path: &Path) -> PathBuf {
    hexward_core::path::tidied(Path::new(""), path)
}

/// As JavaScript's `decodeURIComponent`, which gives up on any `%` that starts no escape.
fn percent_decoded(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

/// The addresses stand among the words of the prompt.
fn fetches(input: &Value) -> Result<Vec<ToolCall>, String> {
    let prompt = text(input, "prompt").unwrap_or_default();
    let words = prompt.split(|c: char| c.is_whitespace() || c == '\u{feff}');
    let addresses = words.filter(|word| word.contains("://")).chain(text(input, "url"));
    let calls: Vec<_> =
        addresses.map(|url| ToolCall::new("WebFetch", json!({"url": url, "prompt": prompt}))).collect();
    if calls.is_empty() { Err("the prompt of web_fetch holds no address".into()) } else { Ok(calls) }
}

/// A named file is read. A folder or a glob is read as a search reads it.
fn reads(input: &Value, cwd: &Path) -> Result<Vec<ToolCall>, String> {
    let entries =
        input.get("include").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let call = |entry: &str| {
        let path = without_parents(&cwd.join(entry));
        let is_glob =
            |part: &std::ffi::OsStr| part.to_string_lossy().contains(['*', '?', '[', '{', '(', '\\']);
        let folder: PathBuf = path.iter().take_while(|part| !is_glob(part)).collect();
        match path.strip_prefix(&folder) {
            Ok(glob) if !glob.as_os_str().is_empty() => {
                ToolCall::new("Grep", json!({"pattern": "", "path": folder, "glob": glob}))
            }
            _ if path.is_dir() => ToolCall::new("Grep", json!({"pattern": "", "path": path})),
            _ => ToolCall::new("Read", json!({"file_path": path})),
        }
    };
    let calls: Vec<_> = entries.map(call).collect();
    if calls.is_empty() { Err("read_many_files names no file in `include`".into()) } else { Ok(calls) }
}
