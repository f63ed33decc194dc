//! Running, listing and killing commands.

use std::time::Duration;

use hexward::ToolCall;
use hexward::hooks::Event;
use hexward::sandbox::RunOptions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::HookNotes;
use super::route::NoInput;
use crate::model::{DecisionJson, Run};
use crate::problem::Problem;
use crate::service::{
    AskOptions, Request, RunOutput, Runner, SessionOptions, Settled, Shutdown, Stream, settle,
};

const REFUSED: u8 = 126;

/// A shell command to run.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Command {
    /// For bash.
    command: String,
    /// Answer with lines of JSON while it runs.
    #[serde(default)]
    stream: bool,
    /// It can lower `sandbox.limits.timeoutSeconds`, and never raise it.
    timeout_seconds: Option<u32>,
    #[serde(flatten)]
    session_options: SessionOptions,
    #[serde(flatten)]
    ask_options: AskOptions,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RunResult {
    /// The command's own, or 124 at the time limit and 126 if it was refused.
    exit_code: u8,
    /// With secrets redacted. Empty if it was streamed.
    stdout: String,
    /// Likewise, with the reason for a refusal.
    stderr: String,
    /// Whether one of the two was cut at 8 MB.
    truncated: bool,
    /// False if it never started, which tells a refusal from a command that exits with 126.
    ran: bool,
    decision: DecisionJson,
    #[serde(flatten)]
    notes: HookNotes,
}

/// One line of a streamed run.
#[derive(JsonSchema)]
#[schemars(tag = "event", rename_all = "lowercase")]
#[expect(dead_code, reason = "it describes the lines; they are written one field at a time")]
pub(super) enum RunEvent {
    /// `DELETE /v1/runs/{id}` kills it.
    Started {
        id: String,
    },
    Stdout {
        data: String,
    },
    Stderr {
        data: String,
    },
    /// The last line.
    Exit(Box<RunResult>),
    /// The last line, if the service failed meanwhile.
    Error(Problem),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Runs {
    runs: Vec<Run>,
}

pub(super) fn run(request: &Request, command: Command) -> Result<RunResult, Problem> {
    let Request { service, caller, .. } = request;
    let mut scope = service.scope(caller, &command.session_options)?;
    // Taken before anybody is asked, so that no yes is spent on a command that then finds no room.
    request.take_concurrency_slot()?;
    let Settled { decision, permit, .. } =
        settle(request, &mut scope, &ToolCall::bash(command.command), &command.ask_options)?;
    let call = decision.call().clone();
    let (stdout, stderr, notes) = Default::default();
    let mut result = RunResult {
        exit_code: REFUSED,
        stdout,
        stderr,
        truncated: false,
        ran: false,
        decision: DecisionJson(decision),
        notes,
    };
    if service.has_reached(Shutdown::Killing) {
        return Err(Problem::unavailable("the service is stopping; send the call again"));
    }
    let permit = match permit {
        Ok(permit) => permit,
        Err(why) => return Ok(result.refused(&why, command.stream.then(|| request.stream()).as_ref())),
    };

    let runner = Runner::register(request, &scope, call.field("command").unwrap_or_default())?;
    let stream = command.stream.then(|| request.stream());
    stream.iter().for_each(|stream| stream.send("started", json!({ "id": runner.id })));
    // A hook that may rewrite or withhold the output must see it before the agent does.
    let live = stream.as_ref().filter(|_| !scope.guard.hooks().wants(Event::PostToolUse));
    let limit = command.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let ran = match runner.run(permit, limit.into_iter().fold(RunOptions::new(), RunOptions::timeout), live) {
        Err(hexward::Error::Sandbox(error)) if error.exit_code() == REFUSED => {
            return Ok(result.refused(&error.to_string(), stream.as_ref()));
        }
        ran => ran?,
    };

    let outcome = scope.guard.finish(&call, tool_output(&ran), &scope.context)?;
    let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
    result = RunResult { exit_code: ran.exit.code(), ran: true, notes: outcome.notes.into(), ..result };
    if live.is_none() {
        result.stdout = text(outcome.output.get("stdout").or(Some(&outcome.output)));
        result.stderr = text(outcome.output.get("stderr"));
        result.truncated = ran.stdout.truncated || ran.stderr.truncated;
    }
    Ok(result.delivered(stream.as_ref()))
}

pub(super) fn list(Request { service, caller, .. }: &Request, _: NoInput) -> Result<Runs, Problem> {
    let mut runs = service.registry.store.list::<Run>(&caller.tenant.name)?;
    runs.retain(|run| run.is_alive() && caller.token.sees(&run.user));
    Ok(Runs { runs })
}

pub(super) fn kill(Request { service, caller, id, .. }: &Request, _: NoInput) -> Result<Run, Problem> {
    let killed_by = Some(format!("{} ({})", caller.token.user, caller.token.id));
    let marked = service.registry.store.update(&caller.tenant.name, id, |run: Run| {
        match caller.token.sees(&run.user) {
            true => Ok(Run { killed_by: killed_by.clone(), ..run }),
            false => Err(Problem::not_found("run")),
        }
    });
    marked?.ok_or_else(|| Problem::not_found("run"))
}

impl RunResult {
    fn refused(self, why: &str, stream: Option<&Stream>) -> Self {
        Self { stderr: format!("hexward: {why}\n"), ..self }.delivered(stream)
    }

    /// A client that streams finds all output in its own lines, however late it comes.
    fn delivered(mut self, stream: Option<&Stream>) -> Self {
        for (name, text) in [("stdout", &mut self.stdout), ("stderr", &mut self.stderr)] {
            if let Some(stream) = stream.filter(|_| !text.is_empty()) {
                stream.send(name, json!({ "data": std::mem::take(text) }));
            }
        }
        self
    }
}

fn tool_output(RunOutput { exit, stdout, stderr, killed }: &RunOutput) -> Value {
    json!({ "stdout": stdout.text, "stderr": stderr.text, "exit_code": exit.code(), "interrupted": *killed || exit.timed_out() })
}
