//! A host's tool call: before it runs, while the host asks about it, and after it has run.

use std::path::{Path, PathBuf};

use hexward::audit::{self, Layer};
use hexward::permission::Level;
use hexward::{Action, Decision, Error, Ruling, SessionContext, ToolCall};
use serde_json::{Value, json};

use super::answer::{Answer, Effect, Opinion};
use super::claude::ticket::{Attention, Ticket, Tickets};
use super::claude::{grants, prefix, settings, tmp};
use super::hook::{Occasion, Session};
use super::payload::Payload;
use super::tools::Translation;
use super::{Host, install};
use crate::failure::Failure;

/// Tools whose prompt is their purpose, so that an allow must not skip it.
const DIALOGUES: &[&str] = &["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"];

pub(super) fn before(session: &Session, mut payload: Payload) -> Result<Answer, Failure> {
    let (name, input) = payload.take_tool().map_err(Failure::new)?;
    let mut translation = match Translation::of(session.host, &name, input, &payload) {
        Ok(translation) => translation,
        Err(problem) => return refuse(session, &name, problem),
    };
    let has_sandbox =
        session.host == Host::Claude && prefix::is_in_force(session.places(), &payload.session_id);
    let mut answer = Answer::default();
    let mut moved = None;
    if let (true, [call]) = (has_sandbox, translation.calls.as_mut_slice()) {
        moved = tmp::redirect(call, &session.guard, &session.context, payload.text("scratchpad_dir"));
        if let Some(moved) = &moved {
            *call = moved.call.clone();
            answer.notes.context.push(moved.explanation());
        }
    }
    let caller = Caller::of(&payload);
    session.guard.hooks().set_host_fields(payload.fields);

    let (mut opinion, mut input) = (None, None);
    for call in &translation.calls {
        let context =
            session.context.clone().with_cwd(&translation.cwd).with_sandbox(has_sandbox && is_shell(call));
        let Ruling { decision, rewritten, answers, notes, .. } = session.guard.decide(call, &context)?;
        answer.notes.absorb(&notes);
        opinion = opinion_of(session, &decision, &context)?;
        if matches!(opinion, Some(Opinion::Deny(_))) {
            break;
        }
        if rewritten || moved.is_some() {
            input = translation.host_input(decision.call());
            if input.is_none() {
                return refuse(
                    session,
                    &name,
                    format!("a hook rewrote a part of this {name} call, which cannot be passed back"),
                );
            }
        }
        if moved.as_ref().is_some_and(|moved| moved.needs_no_prompt(&decision)) {
            opinion = Some(Opinion::Allow("It lies in the session's own /tmp.".into()));
        }
        if context.sandboxed() {
            let attention =
                if matches!(opinion, Some(Opinion::Ask(_))) { Attention::Asked } else { Attention::None };
            let tickets = Tickets::of(session.places(), context.id());
            tickets.set_project(session.places().cwd())?;
            let ticket = caller.ticket(session, decision.call(), attention);
            tickets.issue(&Ticket {
                answers: Some(answers),
                needs: Some(decision.needs().clone()),
                ..ticket
            })?;
        }
    }
    answer.effect = Effect::Gate(opinion, input);
    Ok(answer)
}

/// Nothing where only the fallback has spoken, so that the host's own flow goes on.
fn opinion_of(
    session: &Session,
    decision: &Decision,
    context: &SessionContext,
) -> Result<Option<Opinion>, Error> {
    Ok(match decision.action() {
        Action::Deny => Some(Opinion::Deny(decision.to_string())),
        _ if decision.level() == Level::Fallback => None,
        Action::Allow if DIALOGUES.contains(&decision.call().tool_name()) => None,
        Action::Allow => Some(Opinion::Allow(decision.to_string())),
        Action::Ask if session.host == Host::Claude => {
            let grants = context.sandboxed().then(|| grants::of_a_yes(decision)).flatten();
            Some(Opinion::Ask(format!("{decision}{}", grants.unwrap_or_default())))
        }
        // Codex has no ask. Gemini's overrides its own deny rules, and ends a headless run.
        Action::Ask => {
            match session.guard.settle(decision, hexward::Answer::Nobody, context) {
                Ok(_) | Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
            let host = session.host;
            Some(Opinion::Deny(format!(
                "{decision} {host} cannot ask on a hook's behalf, so the call is denied; a person can do it themselves."
            )))
        }
    })
}

/// Denies a call that cannot be put to the levels.
fn refuse(session: &Session, tool: &str, problem: String) -> Result<Answer, Failure> {
    let reason = format!("This call is denied, because {problem}.");
    let context = json!({"kind": "decision", "tool": tool, "cwd": session.context.cwd().to_string_lossy(), "reason": reason});
    session.guard.audit().append(audit::Event::new(Layer::Permission, "deny", context))?;
    Ok(Answer { effect: Effect::Gate(Some(Opinion::Deny(reason)), None), ..Answer::default() })
}

/// Claude Code is about to prompt. hexward does not answer, but notes that a person is asked.
pub(super) fn question(session: &Session, mut payload: Payload) -> Result<Answer, Failure> {
    let (name, input) = payload.take_tool().map_err(Failure::new)?;
    let call = ToolCall::new(name, input);
    if !is_shell(&call) || !prefix::is_in_force(session.places(), &payload.session_id) {
        return Ok(Answer::default());
    }
    let attention = match settings::file_that_may_answer_prompts(session.places(), &install::own_program()?) {
        Some(_) => Attention::Asked,
        None => Attention::Prompted,
    };
    let ticket = Caller::of(&payload).ticket(session, &call, attention);
    Tickets::of(session.places(), &payload.session_id).note_question(ticket)?;
    Ok(Answer::default())
}

pub(super) fn after(session: &Session, occasion: Occasion, mut payload: Payload) -> Result<Answer, Failure> {
    let (name, input) = payload.take_tool().map_err(Failure::new)?;
    let failed = occasion == Occasion::AfterFailure;
    let mut output = if failed {
        json!({"error": payload.take("error")})
    } else {
        payload.take("tool_response").unwrap_or_default()
    };
    let (calls, cwd) = match Translation::of(session.host, &name, input, &payload) {
        Ok(translation) => (translation.calls, translation.cwd),
        Err(_) => (vec![ToolCall::new(name, json!({}))], payload.cwd),
    };
    let context = session.context.clone().with_cwd(cwd);
    session.guard.hooks().set_host_fields(payload.fields);

    let (mut answer, mut changed) = (Answer::default(), false);
    for call in &calls {
        let outcome = session.guard.finish(call, output, &context)?;
        answer.notes.absorb(&outcome.notes);
        changed |= outcome.changed;
        output = outcome.output;
    }
    if changed && failed {
        answer.notes.context.clear();
        answer.notes.messages.push(
            "Claude Code does not let a hook change a failed call's output, so the model saw it unredacted."
                .into(),
        );
    } else if changed {
        answer.effect = Effect::Output(output);
    }
    Ok(answer)
}

fn is_shell(call: &ToolCall) -> bool {
    matches!(call.tool_name(), "Bash" | "Monitor")
        && call.field("command").is_some()
        && call.tool_input().get("ws").is_none_or(Value::is_null)
}

/// Who makes a call in Claude Code.
struct Caller {
    agent: Option<String>,
    tool_results: Option<PathBuf>,
}

impl Caller {
    fn of(payload: &Payload) -> Self {
        Self {
            agent: payload.text("agent_id").map(str::to_owned),
            tool_results: payload
                .text("transcript_path")
                .map(|file| Path::new(file).with_extension("").join("tool-results")),
        }
    }

    fn ticket(&self, session: &Session, call: &ToolCall, attention: Attention) -> Ticket {
        Ticket {
            call: call.clone(),
            cwd: session.context.cwd().to_owned(),
            mode: session.live_mode,
            answers: None,
            needs: None,
            attention,
            agent: self.agent.clone(),
            tool_results: self.tool_results.clone(),
        }
    }
}
