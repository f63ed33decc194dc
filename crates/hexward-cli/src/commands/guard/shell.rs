//! Seeing a permitted command through: passing on its output, and killing it when it is cancelled.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use hexward::audit::{self, Layer};
use hexward::capture::Captured;
use hexward::hooks::{Event, Notes, PostOutcome};
use hexward::sandbox::{Execution, Exit, RunOptions, SandboxError, Stream};
use hexward::{Error, Permit};
use serde_json::{Value, json};

use super::decisions::Decided;
use super::fault::Fault;
use super::server::Request;
use super::session::Session;
use crate::failure::REFUSED;

const POLL: Duration = Duration::from_millis(20);

pub struct Command {
    pub permit: Permit,
    pub timeout: Option<Duration>,
    pub is_streamed: bool,
}

/// The result's fields, and what the `PostToolUse` hooks said.
pub fn run(
    session: &Session,
    request: &Request,
    decided: &Decided,
    Command { permit, timeout, is_streamed }: Command,
) -> Result<(Value, Notes), Fault> {
    let (guard, call) = (session.guard(), permit.call().clone());
    let options = RunOptions::new().stdin(Stream::Null).stdout(Stream::Watched).stderr(Stream::Watched);
    let options = timeout.into_iter().fold(options, RunOptions::timeout);
    let mut execution =
        guard.sandbox()?.wrap_execution(permit, options).map_err(|error| match error.exit_code() {
            REFUSED => Fault::refused(decided.clone(), error),
            _ => Error::from(error).into(),
        })?;

    // The command waits while the client is behind.
    let pass_on = |stream: &str, text: &str| {
        if !request.is_cancelled() && !text.is_empty() {
            let piece = json!({ "id": request.id, "stream": stream, "text": text });
            let _ = session.client.call_back(piece, || request.is_cancelled().then(String::new));
        }
    };
    // A hook that may rewrite or withhold the output must see it before the agent does.
    let is_live = is_streamed && !guard.hooks().wants_tool(Event::PostToolUse, "Bash");
    let redactor = is_live.then(|| guard.places().redactor());
    let (ending, [stdout, stderr]) = thread::scope(|scope| {
        let (open, closed) = mpsc::channel::<()>();
        let pipes = [("stdout", execution.take_stdout()), ("stderr", execution.take_stderr())];
        let readers = pipes.map(|(name, pipe)| {
            let (open, pass_on) = (open.clone(), &pass_on);
            let live = redactor.as_ref().map(|redactor| (redactor, move |text: String| pass_on(name, &text)));
            scope.spawn(move || {
                let _open = open;
                pipe.map(|pipe| Captured::read(pipe, live)).unwrap_or_default()
            })
        });
        drop(open);
        (watch(&mut execution, &closed, request), readers.map(|reader| reader.join().unwrap_or_default()))
    });
    let (exit, was_killed) = ending.map_err(Error::from)?;

    if was_killed {
        let context = json!({ "kind": "kill", "tool": "Bash", "reason": "the call was cancelled" });
        guard
            .audit()
            .append_outcome(audit::Event::new(Layer::Sandbox, "killed", context))
            .map_err(Error::from)?;
    }
    let (exit_code, truncated) = (exit.code(), stdout.truncated || stderr.truncated);
    let output = json!({
        "stdout": stdout.text,
        "stderr": stderr.text,
        "exit_code": exit_code,
        "interrupted": was_killed || exit.timed_out(),
    });
    let PostOutcome { output, notes, .. } = guard.finish(&call, output, &decided.context)?;
    if was_killed {
        return Err(Fault::cancelled());
    }
    let [stdout, stderr] = [output.get("stdout").or(Some(&output)), output.get("stderr")]
        .map(|value| value.and_then(Value::as_str).unwrap_or_default());
    if is_streamed && !is_live {
        pass_on("stdout", stdout);
        pass_on("stderr", stderr);
    }
    Ok((json!({ "exit_code": exit_code, "stdout": stdout, "stderr": stderr, "truncated": truncated }), notes))
}

/// How it ended, and whether it was killed.
fn watch(
    execution: &mut Execution,
    closed: &Receiver<()>,
    request: &Request,
) -> Result<(Exit, bool), SandboxError> {
    // The end follows the pipes' closing within moments, unless the command has closed them itself.
    let mut pause = Duration::from_micros(50);
    loop {
        let is_quiet = closed.recv_timeout(POLL) == Err(RecvTimeoutError::Disconnected);
        if let Some(exit) = execution.try_wait()? {
            return Ok((exit, false));
        }
        if request.is_cancelled() {
            execution.kill();
            return Ok((execution.wait()?, true));
        }
        if is_quiet {
            pause = (pause * 2).min(POLL);
            thread::sleep(pause);
        }
    }
}
