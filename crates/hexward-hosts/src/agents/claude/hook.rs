//! What Claude Code's events need beyond those of other hosts: prompts, and the hand-over to the shell prefix.

use std::path::Path;

use hexward::permission::{Approver, Level};
use hexward::{Action, Decision, Ruling, ToolCall};
use hexward_core::text::printable;
use serde_json::{Value, json};

use super::flags::Flags;
use super::folders::Opened;
use super::{answers, doctor, environment, prefix, settings};
use crate::answer::{Answer, Effect, Opinion};
use crate::asks::grants;
use crate::doctor::Fault;
use crate::error::Error;
use crate::events;
use crate::install::own_program;
use crate::pasted;
use crate::payload::{HostEvent, Payload};
use crate::saving::{self, CallId};
use crate::session::Session;
use crate::tools::Translation;
use crate::wrapper::pending::{PendingCall, PendingCalls, Prompt};
use crate::wrapper::tmp;

/// Tools whose prompt is their purpose, so that an allow must not skip it.
const DIALOGUES: &[&str] = &["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"];

/// Rules are written in Claude Code's names already.
pub(super) fn translate(tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
    Ok(Translation::one(tool, input, &[], &payload.cwd))
}

pub(super) fn respond(session: &mut Session, payload: Payload) -> Result<Answer, Error> {
    let pending = PendingCalls::of(session.places(), &payload.session_id);
    let mut messages = Vec::new();
    match payload.event {
        HostEvent::BeforeTool => return before_tool(session, payload, &pending),
        HostEvent::PermissionRequest => return note_prompt(session, payload, &pending),
        HostEvent::SessionStart => messages = start(session, &payload, &pending)?,
        HostEvent::FolderAdded => {
            let folder = payload.text("directory").and_then(|folder| Path::new(folder).canonicalize().ok());
            folder.map_or(Ok(()), |folder| Opened::Added(folder).store(session.places()))?;
        }
        // The prefix does this for a command, before it runs.
        HostEvent::AfterTool => {
            if let Some((name, file)) = payload.text("tool_name").zip(file_of(&payload)) {
                answers::note_yes(
                    &session.guard,
                    &ToolCall::new(name, json!({"file_path": file})),
                    &session.context,
                    None,
                )?;
            }
        }
        _ => {}
    }
    let mut answer = events::respond(session, payload, &translate)?;
    answer.notes.messages.extend(messages);
    Ok(answer)
}

fn before_tool(session: &mut Session, mut payload: Payload, pending: &PendingCalls) -> Result<Answer, Error> {
    let (name, input) = payload.take_tool().map_err(Error::Input)?;
    let call = ToolCall::new(name, input);
    let flags = Flags::of_client(session.places().cwd());
    flags.apply(&mut session.guard);
    let has_sandbox = prefix::is_in_force(session.places(), &payload.session_id);
    if has_sandbox && call.tool_name() == "PowerShell" {
        let problem =
            "Claude Code runs its PowerShell tool outside the sandbox; use Bash, where `pwsh -Command` works";
        return Ok(Answer {
            effect: events::refuse(session, call.tool_name(), problem)?,
            ..Answer::default()
        });
    }
    let scratchpad = payload.text("scratchpad_dir");
    let moved =
        has_sandbox.then(|| tmp::redirect(&call, &session.guard, &session.context, scratchpad)).flatten();
    let call = moved.as_ref().map_or(call, |moved| moved.call.clone());
    let undecided = pending_call(session, &payload, &call, Prompt::None);
    let id = CallId::of(&payload);
    session.guard.hooks().set_host_fields(payload.fields);

    // A Monitor call that watches a WebSocket is the client's own work.
    let is_sandboxed = has_sandbox && (is_command(&call) || !call.is_shell());
    let context = session.context.clone().with_sandbox(is_sandboxed);
    let Ruling { decision, rewritten, answers, notes, .. } = session.guard.decide(&call, &context)?;
    let mut answer = Answer::default();
    answer.notes.context.extend(moved.iter().map(tmp::Moved::explanation));
    answer.notes.absorb(&notes);

    let runs_in_sandbox = has_sandbox && is_command(&call);
    let opinion = match decision.action() {
        Action::Deny => return Ok(Answer { effect: Effect::Deny(decision.to_string()), ..answer }),
        _ if moved.as_ref().is_some_and(|moved| moved.needs_no_prompt(&decision)) => {
            Some(Opinion::Allow("It lies in the session's own /tmp.".into()))
        }
        Action::Ask if events::opens_secret(&decision) => Some(Opinion::Ask(decision.to_string())),
        _ if decision.level() == Level::Fallback && pasted::is_read_by(&session.guard, decision.call()) => {
            Some(Opinion::Allow("A person has let the session read it.".into()))
        }
        // The client's own flow goes on.
        _ if decision.level() == Level::Fallback => None,
        Action::Allow => {
            may_skip_prompt(session, &decision, &flags).then(|| Opinion::Allow(decision.to_string()))
        }
        Action::Ask => {
            let grants = runs_in_sandbox.then(|| grants::of_a_yes(&decision)).flatten();
            Some(Opinion::Ask(format!("{decision}{}", grants.unwrap_or_default())))
        }
    };
    if let Some(reason) = saving::save(session, &id, call.tool_name(), std::slice::from_ref(&decision))? {
        return Ok(Answer { effect: Effect::Deny(reason), ..answer });
    }
    if runs_in_sandbox {
        pending.set_project(session.places().cwd())?;
        pending.add(&PendingCall {
            call: decision.call().clone(),
            answers: Some(answers),
            needs: Some(decision.needs().clone()),
            prompt: if matches!(opinion, Some(Opinion::Ask(_))) { Prompt::Requested } else { Prompt::None },
            ..undecided
        })?;
    }
    let input = (rewritten || moved.is_some()).then(|| decision.call().tool_input().clone());
    Ok(Answer { effect: Effect::Proceed(opinion, input), ..answer })
}

/// An allow passes whatever the client has been told to disregard, so it must not rest on any of that.
fn may_skip_prompt(session: &Session, decision: &Decision, flags: &Flags) -> bool {
    match decision.approver() {
        _ if DIALOGUES.contains(&decision.call().tool_name()) => false,
        Some(Approver::Rule) => !flags.skips_settings_files,
        Some(Approver::Hook) => !settings::allows_managed_hooks_only(session.places()),
        _ => true,
    }
}

/// The client is about to prompt. hexward does not answer, but notes that a person is asked.
fn note_prompt(session: &Session, mut payload: Payload, pending: &PendingCalls) -> Result<Answer, Error> {
    let (name, input) = payload.take_tool().map_err(Error::Input)?;
    let (call, places) = (ToolCall::new(name, input), session.places());
    if prefix::is_in_force(places, &payload.session_id) {
        let (program, flags) = (own_program()?, Flags::of_client(places.cwd()));
        let hook_may_answer = settings::file_that_may_answer_prompts(places, &program).is_some()
            || flags.settings.iter().any(|(_, given)| settings::may_answer_prompts(given, places, &program));
        let prompt = if hook_may_answer { Prompt::Requested } else { Prompt::Shown };
        if is_command(&call) {
            pending.note_prompt(pending_call(session, &payload, &call, prompt))?;
        }
        if prompt == Prompt::Shown {
            let suggestions = payload.take("permission_suggestions").unwrap_or_default();
            answers::note_prompt(
                &session.guard,
                &call,
                &session.context.clone().with_sandbox(true),
                &suggestions,
            )?;
        }
    }
    Ok(Answer::default())
}

/// Prepares the session's sandbox, and returns what the user should know.
fn start(session: &Session, payload: &Payload, pending: &PendingCalls) -> Result<Vec<String>, Error> {
    let places = session.places();
    let mut faults = Vec::new();
    if prefix::is_in_force(places, &payload.session_id) {
        pending.set_project(places.cwd())?;
        if let Some(scratchpad) = payload.text("scratchpad_dir") {
            tmp::make_scratchpad(&places.session_tmp(&payload.session_id), scratchpad);
        }
    } else {
        doctor::examine(places, &mut faults);
    }
    let faults = faults.iter().map(|Fault(message, _)| format!("{}: {}", session.host, printable(message)));
    Ok(faults.chain(environment::notices(places)).collect())
}

fn file_of(payload: &Payload) -> Option<&str> {
    payload.fields.get("tool_input")?.get("file_path")?.as_str()
}

/// Whether the client will start it through the prefix.
fn is_command(call: &ToolCall) -> bool {
    call.is_shell()
        && call.field("command").is_some()
        && call.tool_input().get("ws").is_none_or(Value::is_null)
}

fn pending_call(session: &Session, payload: &Payload, call: &ToolCall, prompt: Prompt) -> PendingCall {
    let transcript = payload.text("transcript_path").map(Path::new);
    PendingCall {
        call: call.clone(),
        cwd: session.context.cwd().to_owned(),
        mode: session.live_mode,
        answers: None,
        needs: None,
        prompt,
        agent: payload.text("agent_id").map(str::to_owned),
        tool_results: transcript.map(|file| file.with_extension("").join("tool-results")),
    }
}
