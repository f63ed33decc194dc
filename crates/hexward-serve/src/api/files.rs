//! The guarded file tools.

use std::io::ErrorKind;

use hyper::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Request;
use super::calls::Remarks;
use crate::approvals::{Patience, Settled, settle};
use crate::problem::Problem;
use crate::sessions::Whereabouts;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Target {
    /// Absolute, or from `cwd`. `/tmp` is the session's own.
    file_path: String,
    #[serde(flatten)]
    at: Whereabouts,
    #[serde(flatten)]
    patience: Patience,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Writing {
    #[serde(flatten)]
    target: Target,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Editing {
    #[serde(flatten)]
    target: Target,
    old_string: String,
    new_string: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileResult {
    /// Of a file that was read, with secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(flatten)]
    remarks: Remarks,
}

pub(super) fn read(request: &Request, target: Target) -> Result<FileResult, Problem> {
    let (output, remarks) = perform(request, &target, "Read", json!({ "file_path": target.file_path }))?;
    let content = output.pointer("/file/content").unwrap_or(&output).as_str().unwrap_or_default();
    Ok(FileResult { content: Some(content.to_owned()), remarks })
}

pub(super) fn write(request: &Request, Writing { target, content }: Writing) -> Result<FileResult, Problem> {
    let input = json!({ "file_path": target.file_path, "content": content });
    perform(request, &target, "Write", input).map(|(_, remarks)| FileResult { content: None, remarks })
}

pub(super) fn edit(
    request: &Request,
    Editing { target, old_string, new_string }: Editing,
) -> Result<FileResult, Problem> {
    let input = json!({ "file_path": target.file_path, "old_string": old_string, "new_string": new_string });
    perform(request, &target, "Edit", input).map(|(_, remarks)| FileResult { content: None, remarks })
}

fn perform(
    request: &Request,
    target: &Target,
    tool: &str,
    input: Value,
) -> Result<(Value, Remarks), Problem> {
    let mut scene = request.service.scene(&request.caller, &target.at)?;
    let call = scene.guard.file_call(tool, input);
    let Settled { decision, permit } = settle(request, &mut scene, &call, &target.patience)?;
    let permit = permit.map_err(|why| Problem::refused(decision, why))?;
    match scene.guard.perform(permit, &scene.context) {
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
