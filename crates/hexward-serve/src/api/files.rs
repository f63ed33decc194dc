//! The guarded file tools.

use std::io::ErrorKind;

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::HookNotes;
use crate::problem::Problem;
use crate::service::{AskOptions, Request, SessionOptions, Settled, settle};

/// A call of a file tool.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FileCall {
    /// Absolute, or from `cwd`. `/tmp` is the session's own.
    file_path: String,
    #[serde(flatten)]
    session_options: SessionOptions,
    #[serde(flatten)]
    ask_options: AskOptions,
}

/// A file, and all that it should hold.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FileWrite {
    #[serde(flatten)]
    target: FileCall,
    content: String,
}

/// A file, and a text to replace in it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FileEdit {
    #[serde(flatten)]
    target: FileCall,
    old_string: String,
    new_string: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileResult {
    /// Of a file that was read, with secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    /// If a write has destroyed work that git cannot bring back, one line that says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<String>,
    #[serde(flatten)]
    notes: HookNotes,
}

pub(super) fn read(request: &Request, target: FileCall) -> Result<FileResult, Problem> {
    let (output, notes) = perform(request, &target, "Read", json!({ "file_path": target.file_path }))?;
    let content = output.pointer("/file/content").unwrap_or(&output).as_str().unwrap_or_default();
    Ok(FileResult { content: Some(content.to_owned()), notice: None, notes })
}

pub(super) fn write(
    request: &Request,
    FileWrite { target, content }: FileWrite,
) -> Result<FileResult, Problem> {
    let input = json!({ "file_path": target.file_path, "content": content });
    perform(request, &target, "Write", input).map(written)
}

pub(super) fn edit(
    request: &Request,
    FileEdit { target, old_string, new_string }: FileEdit,
) -> Result<FileResult, Problem> {
    let input = json!({ "file_path": target.file_path, "old_string": old_string, "new_string": new_string });
    perform(request, &target, "Edit", input).map(written)
}

fn written((output, notes): (Value, HookNotes)) -> FileResult {
    FileResult {
        content: None,
        notice: output.get("notice").and_then(Value::as_str).map(str::to_owned),
        notes,
    }
}

fn perform(
    request: &Request,
    target: &FileCall,
    tool: &str,
    input: Value,
) -> Result<(Value, HookNotes), Problem> {
    let mut scope = request.service.scope(&request.caller, &target.session_options)?;
    let call = scope.guard.file_call(tool, input);
    let Settled { decision, permit, .. } = settle(request, &mut scope, &call, &target.ask_options)?;
    let permit = permit.map_err(|why| Problem::refused(decision, why))?;
    match scope.guard.perform(permit, &scope.context) {
        Ok(outcome) => Ok((outcome.output, outcome.notes.into())),
        Err(hexward::Error::File { source, .. }) => {
            let (status, code) = match source.kind() {
                ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
                _ => (StatusCode::CONFLICT, "file_failed"),
            };
            Err(Problem::new(status, code, format!("{}: {source}", target.file_path)))
        }
        Err(error) => Err(error.into()),
    }
}
