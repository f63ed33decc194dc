//! The guarded file tools, and what transfers share with them.

use std::io::{self, ErrorKind};

use axum::http::StatusCode;
use hexward::Permit;
use hexward::hooks::PostOutcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::HookNotes;
use crate::problem::Problem;
use crate::service::{AskOptions, CallScope, Request, SessionOptions, Settled, settle};

pub(super) const MAX_TRANSFER: u64 = 16 << 30;
/// The most of a transfer that is held in memory, for rules and hooks to see.
pub(super) const MAX_JUDGED: u64 = 8 << 20;
/// The file tools refuse a larger file unread.
const MAX_READ: u64 = 64 << 20;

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

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct FileResult {
    /// Of a file that was read, with secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    /// If a write has destroyed work that git cannot bring back, one line that says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<String>,
    /// What has failed in the service after the call was carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
    #[serde(flatten)]
    notes: HookNotes,
}

pub(super) fn read(request: &Request, target: FileCall) -> Result<FileResult, Problem> {
    let mut scope = request.service.scope(&request.caller, &target.session_options)?;
    let permit =
        permit(request, &mut scope, "Read", json!({ "file_path": target.file_path }), &target.ask_options)?;
    wait_for_memory(request, &scope, &permit)?;
    let outcome =
        scope.guard.perform(permit, &scope.context).map_err(|error| problem(&target.file_path, error))?;
    let content = Some(content_of(&outcome.output).to_owned());
    Ok(FileResult { content, notice: None, warning: scope.warning(), notes: outcome.notes.into() })
}

pub(super) fn write(
    request: &Request,
    FileWrite { target, content }: FileWrite,
) -> Result<FileResult, Problem> {
    perform(request, &target, "Write", json!({ "file_path": target.file_path, "content": content }))
}

pub(super) fn edit(
    request: &Request,
    FileEdit { target, old_string, new_string }: FileEdit,
) -> Result<FileResult, Problem> {
    let input = json!({ "file_path": target.file_path, "old_string": old_string, "new_string": new_string });
    perform(request, &target, "Edit", input)
}

fn perform(request: &Request, target: &FileCall, tool: &str, input: Value) -> Result<FileResult, Problem> {
    let mut scope = request.service.scope(&request.caller, &target.session_options)?;
    let added = input.get("content").or(input.get("new_string")).and_then(Value::as_str).map_or(0, str::len);
    // Before anybody is asked, so that no yes is spent on a write that finds no room.
    let _room = request.service.reserve_disk(&request.caller, added as u64)?;
    let permit = permit(request, &mut scope, tool, input, &target.ask_options)?;
    if tool == "Edit" {
        wait_for_memory(request, &scope, &permit)?;
    }
    change(request, &scope, &target.file_path, || scope.guard.perform(permit, &scope.context))
}

/// For a tool that reads its file whole.
fn wait_for_memory(request: &Request, scope: &CallScope, permit: &Permit) -> Result<(), Problem> {
    let found = scope.guard.open_judged(permit).ok().and_then(|file| file.metadata().ok());
    request.wait_for_memory(found.map_or(0, |found| found.len()).min(MAX_READ))
}

pub(super) fn permit(
    request: &Request,
    scope: &mut CallScope,
    tool: &str,
    input: Value,
    ask_options: &AskOptions,
) -> Result<Permit, Problem> {
    let call = scope.guard.file_call(tool, input);
    let Settled { decision, permit, .. } = settle(request, scope, &call, ask_options)?;
    permit.map_err(|why| Problem::refused(decision, why))
}

/// Has a permitted change made, at most once for each `Idempotency-Key`.
pub(super) fn change(
    request: &Request,
    scope: &CallScope,
    name: &str,
    make: impl FnOnce() -> Result<PostOutcome, hexward::Error>,
) -> Result<FileResult, Problem> {
    request.spend_key()?;
    let outcome = make().map_err(|error| match error {
        hexward::Error::File { source, .. } => failed(name, &source),
        error => Problem::unfinished("the file may have been written", error),
    })?;
    let notice = outcome.output.get("notice").and_then(Value::as_str).map(str::to_owned);
    Ok(FileResult { content: None, notice, warning: scope.warning(), notes: outcome.notes.into() })
}

/// Of a `Read`, whose output a hook may have replaced with plain text.
pub(super) fn content_of(output: &Value) -> &str {
    output.pointer("/file/content").unwrap_or(output).as_str().unwrap_or_default()
}

pub(super) fn problem(name: &str, error: hexward::Error) -> Problem {
    match error {
        hexward::Error::File { source, .. } => failed(name, &source),
        error => error.into(),
    }
}

pub(super) fn failed(name: &str, error: &io::Error) -> Problem {
    let (status, code) = match error.kind() {
        ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
        _ => (StatusCode::CONFLICT, "file_failed"),
    };
    Problem::new(status, code, format!("{name}: {error}"))
}

pub(super) fn too_large() -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "the file is above 16 GB; split it")
}

pub(super) fn too_large_for_hooks(event: &str, tool: &str) -> Problem {
    let error =
        format!("a {event} hook has to see all content of a {tool}, which it can up to 8 MB; split the file");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error)
}
