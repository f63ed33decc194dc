//! Sending a file's bytes. It is a `Read`: decided and recorded as one, and with no secret that one would hide.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use axum::http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_RANGE, RANGE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use hexward::Permit;
use hexward::hooks::Event;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{BYTES, Transfer};
use super::files::{self, MAX_JUDGED, MAX_TRANSFER};
use crate::problem::Problem;
use crate::service::{AskOptions, CallScope, JSON, Reply, Request, Scan, SessionOptions, to_json, version};

const REDACTED: HeaderName = HeaderName::from_static("hexward-redacted");

#[derive(Deserialize, JsonSchema)]
pub(super) struct DownloadQuery {
    /// Absolute, or from `cwd`. `/tmp` is the session's own.
    file_path: String,
    #[serde(flatten)]
    session_options: SessionOptions,
    // Not flattened, since serde would then take `false` in a query for text.
    /// Whether the request waits for a person, if the call asks. If not, it is answered with 202.
    wait: Option<bool>,
    /// The id from such an answer.
    approval: Option<String>,
}

/// What the agent may see of a file.
struct Download {
    source: Source,
    size: u64,
    is_redacted: bool,
    version: String,
}

enum Source {
    /// With the name under which the scan is remembered.
    Scanned(File, Arc<Scan>, String),
    /// As the hooks have left it.
    Judged(Vec<u8>),
}

pub(super) fn download(request: &Request, query: DownloadQuery, transfer: Transfer) -> Result<(), Problem> {
    let DownloadQuery { file_path, session_options, wait, approval } = query;
    let mut scope = request.service.scope(&request.caller, &session_options)?;
    let _slot = request.take_transfer_slot()?;
    let input = json!({ "file_path": file_path });
    let permit = files::permit(request, &mut scope, "Read", input, &AskOptions { wait, approval })?;
    let record = |output: Value| scope.guard.finish(permit.call(), output, &scope.context);
    let download = match open(request, &scope, &permit, &file_path) {
        Ok(download) => download,
        Err(problem) => {
            record(json!({ "error": problem.message() }))?;
            return Err(problem);
        }
    };
    let range = download.range(&transfer.head.headers);
    if matches!(download.source, Source::Scanned(..)) {
        let sent = range.clone().map(|range| range.unwrap_or(0..download.size)).unwrap_or_default();
        let file =
            json!({ "filePath": file_path, "bytes": download.size, "from": sent.start, "to": sent.end });
        record(json!({ "type": "download", "file": file, "redacted": download.is_redacted }))?;
    }
    match range {
        Some(range) => download.send(request, &scope, range),
        None => {
            let error = format!(
                "the file has {} bytes; ask for a range within them, as bytes=FIRST-LAST",
                download.size
            );
            let problem = Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, "bad_range", error);
            let mut reply = Reply::whole(problem.status, JSON, to_json(&problem)?);
            reply.headers.push((CONTENT_RANGE, format!("bytes */{}", download.size)));
            request.reply(reply);
        }
    }
    Ok(())
}

fn open(request: &Request, scope: &CallScope, permit: &Permit, name: &str) -> Result<Download, Problem> {
    let Request { service, caller, .. } = request;
    let failed = |error: io::Error| files::failed(name, &error);
    let file = scope.guard.open_judged(permit).map_err(|error| files::problem(name, error))?;
    let found = file.metadata().map_err(failed)?;
    let (size, version) = (found.len(), version(&found));
    if scope.guard.hooks().wants_tool(Event::PostToolUse, "Read") {
        if size > MAX_JUDGED {
            return Err(files::too_large_for_hooks("PostToolUse", "Read"));
        }
        let mut content = Vec::new();
        file.take(MAX_JUDGED).read_to_end(&mut content).map_err(failed)?;
        return through_hooks(scope, permit, content);
    }
    if size > MAX_TRANSFER {
        return Err(files::too_large());
    }
    // Which values are secret depends on the tenant.
    let known_as = format!("{} {} {version}", caller.tenant.name, caller.revision);
    let search = || Scan::of(&file, size, &scope.guard.places().redactor(), || !request.is_disconnected());
    let scan = service.scans.get_or_make(&known_as, search).map_err(failed)?;
    if scan.is_binary && scan.has_secret {
        return Err(binary_secret());
    }
    let (size, is_redacted) = (scan.redacted_size, scan.has_secret);
    Ok(Download { source: Source::Scanned(file, scan, known_as), size, is_redacted, version })
}

/// The hooks get what a `Read` would give them. If they and redaction leave that as it is, the exact bytes are sent.
fn through_hooks(scope: &CallScope, permit: &Permit, content: Vec<u8>) -> Result<Download, Problem> {
    let (call, text) = (permit.call(), String::from_utf8_lossy(&content).into_owned());
    let output = json!({ "type": "text", "file": { "filePath": call.field("file_path"), "content": text } });
    let outcome = scope.guard.finish(call, output, &scope.context)?;
    if let Some(why) = outcome.notes.halt {
        return Err(Problem::forbidden(format!("a PostToolUse hook has stopped the agent: {why}")));
    }
    let shown = files::content_of(&outcome.output);
    let is_redacted = shown != text;
    if is_redacted && (content.contains(&0) || content != text.as_bytes()) {
        return Err(binary_secret());
    }
    let content = if is_redacted { shown.as_bytes().to_vec() } else { content };
    let (size, version) = (content.len() as u64, hexward_env::sha256(&content));
    Ok(Download { source: Source::Judged(content), size, is_redacted, version })
}

fn binary_secret() -> Problem {
    let error = "the file holds a secret or something that a hook withholds, and is binary, so redacting it would \
                 damage it; make one without that, or read it as text with POST /v1/files/read";
    Problem::new(StatusCode::FORBIDDEN, "holds_secret", error)
}

impl Download {
    fn etag(&self) -> String {
        format!("\"{}\"", self.version)
    }

    /// `None` if what is asked for is not there, and `Some(None)` for the whole. So it is for several ranges too.
    fn range(&self, headers: &HeaderMap) -> Option<Option<Range<u64>>> {
        let is_current = headers.get(IF_RANGE).is_none_or(|known| *known == *self.etag());
        let Some(wanted) = headers.get(RANGE).filter(|_| is_current) else { return Some(None) };
        let ranges = http_range_header::parse_range_header(wanted.to_str().ok()?).ok()?;
        Some(match ranges.validate(self.size).ok()?.as_slice() {
            [one] => Some(*one.start()..one.end() + 1),
            _ => None,
        })
    }

    fn send(self, request: &Request, scope: &CallScope, part: Option<Range<u64>>) {
        let range = part.clone().unwrap_or(0..self.size);
        let mut headers = vec![
            (CONTENT_TYPE, BYTES.to_owned()),
            (CONTENT_LENGTH, (range.end - range.start).to_string()),
            (ACCEPT_RANGES, "bytes".to_owned()),
            (ETAG, self.etag()),
        ];
        headers.extend(self.is_redacted.then(|| (REDACTED, "true".to_owned())));
        headers.extend(
            part.iter()
                .map(|part| (CONTENT_RANGE, format!("bytes {}-{}/{}", part.start, part.end - 1, self.size))),
        );
        let body = request
            .begin_reply(if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK }, headers);
        match self.source {
            Source::Judged(content) => {
                body.write(
                    content.get(range.start as usize..range.end as usize).unwrap_or_default().to_vec(),
                );
            }
            // The client finds the body shorter than it was promised.
            Source::Scanned(file, scan, known_as) => {
                if scan
                    .send(&file, &scope.guard.places().redactor(), range, |piece| body.write(piece))
                    .is_err()
                {
                    request.service.scans.forget(&known_as);
                }
            }
        }
    }
}
