//! Running, listing and killing commands.

use std::cmp::Reverse;
use std::time::Duration;

use axum::http::StatusCode;
use hexward::{Decision, Permit, ToolCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::calls::HookNotes;
use super::route::NoInput;
use crate::model::{Channel, DecisionJson, Run};
use crate::problem::Problem;
use crate::service::{
    AskOptions, CallScope, JSON, JSON_LINES, Ran, Request, Runner, SessionOptions, Settled, Sink, Terms,
    line, settle, to_json,
};

/// Of each stream, for a retry.
const MAX_REPLAYED: usize = 256 << 10;

/// A shell command to run.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Command {
    /// For bash.
    command: String,
    /// It can lower `sandbox.limits.timeoutSeconds`, and never raise it.
    timeout_seconds: Option<u32>,
    #[serde(flatten)]
    session_options: SessionOptions,
    #[serde(flatten)]
    ask_options: AskOptions,
}

/// A shell command to run and wait for.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AwaitedCommand {
    #[serde(flatten)]
    command: Command,
    /// Answer with lines of JSON while it runs.
    #[serde(default)]
    stream: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RunResult {
    /// The run's, if it ran.
    id: Option<String>,
    /// The command's own, or 124 at the time limit, 125 if the sandbox failed meanwhile, and 126 if it was refused.
    exit_code: u8,
    /// With secrets redacted. Empty if it was streamed.
    stdout: String,
    /// Likewise, with the reason for a refusal.
    stderr: String,
    /// Whether one of the two was cut: at 8 MB, or for a retry at 256 KB.
    truncated: bool,
    /// False if it never started, which tells a refusal from a command that exits with 126.
    ran: bool,
    decision: DecisionJson,
    /// What has failed in the service after the command ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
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
    /// The last line, after a fault in the service.
    Error(Problem),
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RunQuery {
    /// `running` by default.
    state: Option<RunState>,
    /// Only this session's.
    session: Option<String>,
    /// Of ended runs; 200 by default.
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RunState {
    Running,
    Ended,
    All,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Runs {
    runs: Vec<Run>,
}

/// A command that has been decided.
struct Decided {
    scope: CallScope,
    decision: Decision,
    permit: Result<Permit, String>,
    terms: Terms,
}

fn decide(request: &Request, command: Command, detached: bool) -> Result<Decided, Problem> {
    let mut scope = request.service.scope(&request.caller, &command.session_options)?;
    // Taken before anybody is asked, so that no yes is spent on a command that then finds no room.
    request.take_concurrency_slot()?;
    let Settled { decision, permit, approved_by, .. } =
        settle(request, &mut scope, &ToolCall::bash(command.command), &command.ask_options)?;
    let timeout = command.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()));
    Ok(Decided { scope, decision, permit, terms: Terms { detached, timeout, approved_by } })
}

pub(super) fn run(
    request: &Request,
    AwaitedCommand { command, stream }: AwaitedCommand,
) -> Result<RunResult, Problem> {
    let Decided { scope, decision, permit, terms } = decide(request, command, false)?;
    let started = match permit {
        Ok(permit) => Runner::start(request, &scope, permit, terms)?.map_err(|refusal| refusal.to_string()),
        Err(why) => Err(why),
    };
    let stream = stream.then(|| request.stream());
    let send = |channel: Channel, text: &str| {
        stream
            .iter()
            .filter(|_| !text.is_empty())
            .for_each(|to| to.send(channel.name(), json!({ "data": text })));
    };
    let (id, ran) = match started {
        Ok((runner, execution)) => {
            let id = runner.run.id.clone();
            stream.iter().for_each(|stream| stream.send("started", json!({ "id": id })));
            (Some(id), runner.see_through(execution, stream.as_ref().map(|_| &send as Sink<'_>)))
        }
        Err(why) => (None, Ran::refused(&why)),
    };
    let Ran { exit_code, stdout, stderr, truncated, is_passed_on, notes, warning } = ran;
    let (ran, decision, notes) = (id.is_some(), DecisionJson(decision), notes.into());
    let mut result = RunResult { id, exit_code, stdout, stderr, truncated, ran, decision, warning, notes };
    if !ran {
        request.give_key_back();
    } else if request.has_spent_key() {
        result.keep_for_retries(request, &scope, stream.is_some())?;
    }
    if stream.is_some() {
        // A client that streams finds all output in its own lines, however late it comes.
        for (channel, text) in [(Channel::Stdout, &mut result.stdout), (Channel::Stderr, &mut result.stderr)]
        {
            let text = std::mem::take(text);
            if !is_passed_on {
                send(channel, &text);
            }
        }
        result.truncated &= !is_passed_on;
    }
    Ok(result)
}

/// Answers once the command has started, and goes on until it has ended.
pub(super) fn start(request: &Request, command: Command) -> Result<Run, Problem> {
    let Decided { scope, decision, permit, terms } = decide(request, command, true)?;
    let refused = |why| Problem::refused(decision.clone(), why);
    let started = Runner::start(request, &scope, permit.map_err(refused)?, terms)?;
    let (runner, execution) = started.map_err(|refusal| refused(refusal.to_string()))?;
    let run = runner.run.clone();
    request.answer_early(&run)?;
    runner.see_through(execution, None);
    Ok(run)
}

pub(super) fn list(Request { service, caller, .. }: &Request, query: RunQuery) -> Result<Runs, Problem> {
    query.session.iter().try_for_each(|id| service.session(caller, id).map(drop))?;
    let stored = service.registry.store.list::<Run>(&caller.tenant.name)?.into_iter().map(Run::or_lost);
    let is_wanted = |run: &Run| {
        caller.token.sees(&run.user) && query.session.as_ref().is_none_or(|id| *id == run.session)
    };
    let mut runs: Vec<Run> = stored.filter(is_wanted).collect();
    runs.sort_by_key(|run| Reverse(run.started_at));
    let (state, mut ended) = (query.state.unwrap_or(RunState::Running), 0..query.limit.unwrap_or(200));
    runs.retain(|run| match run.is_alive() {
        true => state != RunState::Ended,
        false => state != RunState::Running && ended.next().is_some(),
    });
    Ok(Runs { runs })
}

pub(super) fn show(request: &Request, _: NoInput) -> Result<Run, Problem> {
    request.service.run(&request.caller, &request.id)
}

pub(super) fn kill(Request { service, caller, id, .. }: &Request, _: NoInput) -> Result<Run, Problem> {
    let killer = format!("{} ({})", caller.token.user, caller.token.id);
    service.run(caller, id)?;
    let marked = service.registry.store.update(&caller.tenant.name, id, |mut run: Run| {
        if run.end.is_none() {
            run.killed_by.get_or_insert_with(|| killer.clone());
        }
        Ok::<_, Problem>(run)
    });
    marked?.map(Run::or_lost).ok_or_else(|| Problem::not_found("run"))
}

impl RunResult {
    fn keep_for_retries(
        &self,
        request: &Request,
        scope: &CallScope,
        is_streamed: bool,
    ) -> Result<(), Problem> {
        let (mut kept, mut lines) = (json!(self), line("started", json!({ "id": self.id })));
        let Some(fields) = kept.as_object_mut() else { return Ok(()) };
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let (start, rest) = text.split_at(text.floor_char_boundary(MAX_REPLAYED));
            fields.extend((!rest.is_empty()).then(|| ("truncated".into(), true.into())));
            fields.insert(name.into(), if is_streamed { "" } else { start }.into());
            lines.extend(if start.is_empty() { Vec::new() } else { line(name, json!({ "data": start })) });
        }
        // Its reasons quote the command.
        fields
            .get_mut("decision")
            .into_iter()
            .for_each(|decision| scope.guard.places().redactor().value(decision));
        match is_streamed {
            true => request.keep_answer(StatusCode::OK, JSON_LINES, &[lines, line("exit", kept)].concat()),
            false => request.keep_answer(StatusCode::OK, JSON, &to_json(kept)?),
        }
        Ok(())
    }
}
