//! Carrying out a call: by the guard's own tools, or by the client between `authorize` and `finish`.

use std::time::Duration;

use hexward::hooks::PostOutcome;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::decisions::{Call, Decided, Runner, Subject, is_built_in, settle};
use super::fault::{self, Fault};
use super::server::Request;
use super::session::{ForModel, Session};
use super::shell::{self, Command};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    subject: Subject,
    #[serde(default)]
    stream: bool,
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authorize {
    subject: Subject,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finish {
    call: Call,
    #[serde(default)]
    output: Value,
}

#[derive(Serialize)]
pub struct Done {
    #[serde(flatten)]
    fields: Value,
    #[serde(flatten)]
    notes: ForModel,
}

pub fn run(session: &Session, request: &Request, run: Run) -> Result<Done, Fault> {
    let timeout = run.timeout_seconds.map(Duration::try_from_secs_f64).transpose();
    let timeout =
        timeout.map_err(|error| Fault::bad_request(format_args!("that is no time limit: {error}")))?;
    let (permit, mut decided) = settle(session, run.subject, Runner::Guard)?;
    let tool = permit.call().tool_name();
    if !is_built_in(tool) || permit.call().is_own() {
        return Err(Fault::bad_request(format_args!(
            "the guard runs Bash, Read, Write and Edit; run {tool:?} yourself, between `authorize` and `finish`"
        )));
    }
    if request.is_cancelled() {
        return Err(Fault::cancelled());
    }
    let (fields, notes) = if tool == "Bash" {
        shell::run(session, request, &decided, Command { permit, timeout, is_streamed: run.stream })?
    } else {
        let is_read = tool == "Read";
        let performed = session.guard().perform(permit, &decided.context);
        let PostOutcome { output, notes, .. } = performed.map_err(fault::of_file_tool)?;
        let content =
            is_read.then(|| output.pointer("/file/content").unwrap_or(&output).as_str().unwrap_or_default());
        (json!({ "content": content, "notice": output.get("notice").and_then(Value::as_str) }), notes)
    };
    session.tell_user(&notes);
    decided.ruling.notes.absorb(&notes);
    Ok(Done { fields, notes: (&decided.ruling.notes).into() })
}

pub fn authorize(session: &Session, Authorize { subject }: Authorize) -> Result<Decided, Fault> {
    settle(session, subject, Runner::Client).map(|(_, decided)| decided)
}

pub fn finish(session: &Session, Finish { call, output }: Finish) -> Result<Done, Fault> {
    let guard = session.guard();
    let (call, context) = call.prepare(&guard, Runner::Client)?;
    let PostOutcome { output, changed, notes, .. } = guard.finish(&call, output, &context)?;
    session.tell_user(&notes);
    Ok(Done { fields: json!({ "output": output, "changed": changed }), notes: (&notes).into() })
}
