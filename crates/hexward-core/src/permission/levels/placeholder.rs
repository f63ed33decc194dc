//! Level 1: a write that would save `[REDACTED]` over the secret it stood for.

use serde_json::Value;

use crate::call::ToolCall;
use crate::call::tool::ToolKind;
use crate::path::Access;
use crate::permission::request::Request;
use crate::permission::{Action, ChainStep, Level};
use crate::redact::{Extent, REDACTED, Redactor};

const RULE: &str = "redaction:placeholder";

pub(super) fn refusal(request: &Request<'_>) -> Option<ChainStep> {
    if !matches!(request.kind, ToolKind::Edit | ToolKind::Shell)
        || !has_placeholder(request.call.tool_input())
    {
        return None;
    }
    let redactor = request.facts.redactor();
    let written = request.files().filter(|file| file.access == Access::Write);
    let (path, line) = written.filter_map(|file| file.named()).find_map(|path| {
        let old = request.facts.text(path.real())?;
        Some((path, overwritten_line(request.call, &old, &redactor)?))
    })?;
    let reason = format!(
        "Writing {REDACTED} over the secret in {path} ({line}) is denied by {RULE}: the file holds the real \
         value, which was only hidden from you, and it would be lost. Edit the text around it and leave it out of \
         the edit. To remove the secret, put something else in its place."
    );
    Some(ChainStep::says(Level::Deny, Action::Deny, reason).by(RULE))
}

fn has_placeholder(input: &Value) -> bool {
    let is_in = |fields: &Value| {
        let mut texts = fields.as_object().into_iter().flatten().filter_map(|(_, field)| field.as_str());
        texts.any(|text| text.contains(REDACTED))
    };
    is_in(input) || edits(input).iter().any(is_in)
}

/// Where the secret stands that the call would lose, as in "line 3".
fn overwritten_line(call: &ToolCall, old: &str, redactor: &Redactor) -> Option<String> {
    let line =
        |old: &str, new: &str, extent| Some(format!("line {}", redactor.overwritten_line(old, new, extent)?));
    match call.tool_name() {
        "Write" => line(old, call.field("content")?, Extent::Whole),
        "NotebookEdit" => {
            let cell = replaced_cell(call, old)?;
            line(&cell, call.field("new_source")?, Extent::Whole).map(|line| line + " of the cell")
        }
        "Edit" | "MultiEdit" => match edited(old, edits(call.tool_input())) {
            Some(new) => line(old, &new, Extent::Whole),
            // Some hosts match loosely, and the hunks of a patch lie apart.
            None => edits(call.tool_input())
                .iter()
                .find_map(|edit| line(old, text(edit, "new_string"), Extent::Part)),
        },
        // What a command writes, by a heredoc, `echo` or `sed`, stands in its text.
        _ => line(old, call.field("command")?, Extent::Part),
    }
}

/// Those of a `MultiEdit`, or else the input itself.
fn edits(input: &Value) -> &[Value] {
    input.get("edits").and_then(Value::as_array).map_or(std::slice::from_ref(input), Vec::as_slice)
}

/// The file after the edits, if each finds its text and the result is of a size worth working out.
fn edited(old: &str, edits: &[Value]) -> Option<String> {
    const MOST_WORK: usize = 256 << 20;
    let mut work: usize = 0;
    edits.iter().try_fold(old.to_owned(), |content, edit| {
        let (from, to) = (text(edit, "old_string"), text(edit, "new_string"));
        if from.is_empty() {
            return Some(to.to_owned());
        }
        let is_for_all = edit.get("replace_all").is_some_and(|all| all == true);
        let count = content.matches(from).take(if is_for_all { usize::MAX } else { 1 }).count();
        work = work.saturating_add(content.len()).saturating_add(count.saturating_mul(to.len()));
        (count > 0 && work <= MOST_WORK).then(|| content.replacen(from, to, count))
    })
}

/// The source of the cell that a `NotebookEdit` replaces. It is named by its id, or by its place as `cell-N`.
fn replaced_cell(call: &ToolCall, notebook: &str) -> Option<String> {
    if call.field("edit_mode").is_some_and(|mode| mode != "replace") {
        return None;
    }
    let notebook: Value = serde_json::from_str(notebook).ok()?;
    let (cells, id) = (notebook.get("cells")?.as_array()?, call.field("cell_id").unwrap_or("cell-0"));
    let by_place = || cells.get(id.trim_start_matches("cell-").parse::<usize>().ok()?);
    match cells.iter().find(|cell| text(cell, "id") == id).or_else(by_place)?.get("source")? {
        Value::Array(lines) => Some(lines.iter().filter_map(Value::as_str).collect()),
        source => source.as_str().map(str::to_owned),
    }
}

fn text<'a>(fields: &'a Value, name: &str) -> &'a str {
    fields.get(name).and_then(Value::as_str).unwrap_or_default()
}
