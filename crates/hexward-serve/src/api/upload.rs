//! Receiving a file's bytes. They are staged until they are whole, and only then decided and written as a `Write`. So a
//! decision is about the very content, and an upload that breaks off leaves the old file.

use std::io::{self, Read, Seek, Write};

use axum::http::StatusCode;
use axum::http::header::CONTENT_RANGE;
use hexward::Permit;
use hexward::hooks::Event;
use hexward_core::redact::REDACTED;
use hexward_env::Sha256;
use http_content_range::ContentRange;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::body::Transfer;
use super::files::{self, FileResult, MAX_JUDGED, MAX_TRANSFER};
use super::input::replay;
use crate::model::new_id;
use crate::problem::Problem;
use crate::service::{AskOptions, CallScope, Request, Scan, SessionOptions, Staged};

/// Up to this size, an approver is shown even binary content.
const MAX_SHOWN: u64 = 64 << 10;
/// What is shown of more.
const START: usize = 4 << 10;

#[derive(Deserialize, JsonSchema)]
pub(super) struct UploadQuery {
    /// Absolute, or from `cwd`. `/tmp` is the session's own.
    file_path: String,
    /// Of the whole file, in hex. Nothing is written unless it fits. An upload in parts needs it.
    sha256: Option<String>,
    #[serde(flatten)]
    session_options: SessionOptions,
    // Not flattened, since serde would then take `false` in a query for text.
    /// Whether the request waits for a person, if the call asks. If not, it is answered with 202.
    wait: Option<bool>,
    /// The id from such an answer.
    approval: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Uploaded {
    /// Whether the file is written. If not, send the bytes from `received` on.
    complete: bool,
    received: u64,
    /// Of the file that was written.
    sha256: Option<String>,
    #[serde(flatten)]
    result: FileResult,
}

/// What one reading of an upload has found.
struct Survey {
    size: u64,
    sha256: String,
    has_placeholder: bool,
    /// All of it, if it is small enough to be judged whole.
    start: Vec<u8>,
}

pub(super) fn upload(
    request: &Request,
    query: UploadQuery,
    mut transfer: Transfer,
) -> Result<Uploaded, Problem> {
    let Request { service, caller, .. } = request;
    let UploadQuery { file_path, sha256: promised, session_options, wait, approval } = query;
    let promised = promised.map(|digest| digest.to_ascii_lowercase());
    if promised.is_some() && replay(request, &transfer.head, || Value::Null)? {
        return Ok(Uploaded::default());
    }
    let scope = service.scope(caller, &session_options)?;
    let (mut staged, total) = receive(request, &mut transfer, promised.as_deref())?;
    if staged.size()? < total {
        return Ok(Uploaded { received: staged.size()?, ..Uploaded::default() });
    }
    let is_in_parts = std::mem::take(&mut staged.is_kept);
    let survey = Survey::of(&staged).map_err(staged.failed())?;
    match promised {
        Some(promised) if promised != survey.sha256 => {
            let found = survey.sha256;
            return Err(Problem::bad_request(format!(
                "what arrived has the SHA-256 {found}, so nothing was written; send it again"
            )));
        }
        None if replay(request, &transfer.head, || json!(survey.sha256))? => return Ok(Uploaded::default()),
        _ => {}
    }
    let result = write(request, &scope, &file_path, &staged, &survey, &AskOptions { wait, approval });
    // After an ask or a passing failure, the parts need not be sent again.
    staged.is_kept = is_in_parts
        && result.as_ref().is_err_and(|problem| matches!(problem.status.as_u16(), 202 | 429 | 503));
    Ok(Uploaded { complete: true, received: total, sha256: Some(survey.sha256), result: result? })
}

/// Stages the body. Returns the size that the whole file will have.
fn receive(
    request: &Request,
    transfer: &mut Transfer,
    sha256: Option<&str>,
) -> Result<(Staged, u64), Problem> {
    let Request { service, caller, .. } = request;
    let Some(range) = transfer.head.headers.get(CONTENT_RANGE) else {
        let staged = service.stage(&caller.tenant, &new_id()?, false)?;
        let size = append(request, transfer, &staged, MAX_TRANSFER)?.ok_or_else(files::too_large)?;
        return Ok((staged, size));
    };
    let (part, total) = match (ContentRange::parse_bytes(range.as_bytes()), sha256) {
        (Some(ContentRange::Bytes(part)), Some(_)) => (Some(part), part.complete_length),
        (Some(ContentRange::Unsatisfied(question)), Some(_)) => (None, question.complete_length),
        _ => {
            return Err(Problem::bad_request(
                "a part needs `Content-Range: bytes FIRST-LAST/TOTAL`, and the whole file's `sha256` in the query",
            ));
        }
    };
    if total > MAX_TRANSFER {
        return Err(files::too_large());
    }
    let name = hexward_env::sha256(json!([caller.token.user, sha256, total]).to_string());
    let staged = service.stage(&caller.tenant, &name, true)?;
    let received = staged.size()?;
    let (first, length) =
        part.map_or((received, 0), |part| (part.first_byte, part.last_byte - part.first_byte + 1));
    if first > received {
        let error =
            format!("this replica has {received} bytes of the upload; send the part that starts there");
        return Err(Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, "bad_range", error));
    }
    staged.file.set_len(first).map_err(staged.failed())?;
    if append(request, transfer, &staged, length)? != Some(length) {
        staged.file.set_len(first).map_err(staged.failed())?;
        return Err(Problem::bad_request(format!(
            "by its Content-Range the body has {length} bytes; send just those"
        )));
    }
    Ok((staged, total))
}

/// Returns the body's size, unless it is above `most`.
fn append(
    request: &Request,
    transfer: &mut Transfer,
    staged: &Staged,
    most: u64,
) -> Result<Option<u64>, Problem> {
    if transfer.promised_size() > most {
        return Ok(None);
    }
    let mut size = 0;
    while let Some(piece) = transfer.next_piece()? {
        size += piece.len() as u64;
        if size > most {
            return Ok(None);
        }
        let _room = request.service.reserve_disk(&request.caller, piece.len() as u64)?;
        (&staged.file).write_all(&piece).map_err(staged.failed())?;
    }
    Ok(Some(size))
}

fn write(
    request: &Request,
    earlier: &CallScope,
    name: &str,
    staged: &Staged,
    survey: &Survey,
    ask_options: &AskOptions,
) -> Result<FileResult, Problem> {
    let Request { service, caller, .. } = request;
    // The body may have taken hours.
    if !service.is_admitted(&caller.tenant.name, earlier.context.id().as_str(), &caller.token.id)? {
        return Err(Problem::conflict(
            "the session has ended, or the token no longer holds, so nothing was written",
        ));
    }
    let mut scope = service.refreshed_scope(caller, earlier)?;
    // For a moment the file is there twice.
    let _room = service.reserve_disk(caller, survey.size)?;
    let is_whole = survey.size <= MAX_JUDGED;
    if let Some(text) = str::from_utf8(&survey.start).ok().filter(|text| is_whole && !text.contains('\0')) {
        let permit = files::permit(
            request,
            &mut scope,
            "Write",
            json!({ "file_path": name, "content": text }),
            ask_options,
        )?;
        return files::change(request, &scope, name, || scope.guard.perform(permit, &scope.context));
    }
    let is_for_hooks = scope.guard.hooks().wants_tool(Event::PreToolUse, "Write");
    if is_for_hooks && !is_whole {
        return Err(files::too_large_for_hooks("PreToolUse", "Write"));
    }
    let mut input = survey.described(is_for_hooks || survey.size <= MAX_SHOWN);
    let described = input.clone();
    input.shift_insert(0, "file_path".into(), name.into());
    let permit = files::permit(request, &mut scope, "Write", input.into(), ask_options)?;
    if ["content", "upload"]
        .iter()
        .any(|field| permit.call().tool_input().get(field) != described.get(*field))
    {
        return Err(Problem::conflict(
            "a hook has rewritten the content, which it can do only for text; nothing was written",
        ));
    }
    if survey.has_placeholder && replaces_secret(request, &scope, &permit) {
        let error = format!(
            "the upload holds {REDACTED} and the file holds a secret, which would be lost; change it with an edit or a command"
        );
        scope.guard.finish(permit.call(), json!({ "error": error }), &scope.context)?;
        return Err(Problem::new(StatusCode::FORBIDDEN, "holds_secret", error));
    }
    (&staged.file).rewind().map_err(staged.failed())?;
    files::change(request, &scope, name, || scope.guard.perform_from(permit, &staged.file, &scope.context))
}

/// The rule `redaction:placeholder` sees only content that is in the call.
fn replaces_secret(request: &Request, scope: &CallScope, permit: &Permit) -> bool {
    scope.guard.open_judged(permit).is_ok_and(|old| {
        let (redactor, is_wanted) = (scope.guard.places().redactor(), || !request.is_disconnected());
        let scan = old.metadata().and_then(|found| Scan::of(&old, found.len(), &redactor, is_wanted));
        !scan.is_ok_and(|scan| !scan.has_secret)
    })
}

impl Survey {
    fn of(Staged { file, .. }: &Staged) -> io::Result<Self> {
        let (mut file, size) = (file, file.metadata()?.len());
        let (mut digest, mut window, mut has_placeholder) = (Sha256::starting_with(b""), Vec::new(), false);
        file.rewind()?;
        loop {
            // Keeps what may be the start of a placeholder.
            window.drain(..window.len().saturating_sub(REDACTED.len()));
            let known = window.len();
            if file.take(256 << 10).read_to_end(&mut window)? == 0 {
                break;
            }
            digest.update(window.get(known..).unwrap_or_default());
            has_placeholder |= memchr::memmem::find(&window, REDACTED.as_bytes()).is_some();
        }
        let mut start = Vec::new();
        file.rewind()?;
        file.take(if size <= MAX_JUDGED { size } else { START as u64 }).read_to_end(&mut start)?;
        Ok(Self { size, sha256: hex::encode(digest.finish()), has_placeholder, start })
    }

    /// The fields of a call that stand for it. `content` is there only if it is complete.
    fn described(&self, with_content: bool) -> Map<String, Value> {
        let mut start = self.start.get(..START).unwrap_or(&self.start);
        if (start.len() as u64) < self.size {
            // Cut between words, since half a secret would not be recognised.
            start = start.split_at(start.iter().rposition(|byte| !byte.is_ascii_graphic()).unwrap_or(0)).0;
        }
        let upload =
            json!({ "bytes": self.size, "sha256": self.sha256, "start": String::from_utf8_lossy(start) });
        let content = with_content.then(|| ("content".into(), String::from_utf8_lossy(&self.start).into()));
        [("upload".into(), upload)].into_iter().chain(content).collect()
    }
}
