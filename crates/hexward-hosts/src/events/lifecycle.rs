//! A host's events that are not about a tool, raised as hexward's own.

use hexward::hooks::{Event, Outcome};
use serde_json::{Map, Value};

use crate::answer::{Answer, Effect};
use crate::error::Error;
use crate::install::program;
use crate::payload::{HostEvent, Payload};
use crate::saving::{self, CallId};
use crate::session::Session;
use crate::wrapper::pending::PendingCalls;

pub(super) fn respond(session: &Session, mut payload: Payload) -> Result<Answer, Error> {
    let mut answer = Answer::default();
    drop_unused_calls(session, &payload);
    let ends_turn = match payload.event {
        HostEvent::Stop | HostEvent::SessionEnd => true,
        HostEvent::SubagentStop => payload.text("agent_id").is_some(),
        _ => false,
    };
    if ends_turn {
        answer.notes.messages = saving::end_turn(session, &CallId::of(&payload))?;
    }
    let mut raise = |event, fields: &Map<String, Value>| {
        let outcome = session.guard.hooks().raise(event, fields.clone().into(), &session.context)?;
        answer.notes.absorb(outcome.notes());
        if let Some(refusal) = outcome.refusal() {
            answer.effect = Effect::Block(refusal.to_owned());
        }
        Ok::<Outcome, Error>(outcome)
    };
    match payload.event {
        HostEvent::Prompt => {
            let outcome = raise(Event::UserPromptSubmit, &payload.fields)?;
            if let (None, Some(old), Some(Value::String(new))) =
                (outcome.refusal(), payload.text("prompt"), outcome.payload().get("prompt"))
            {
                pass_on_prompt(old, new, session.host, &mut answer);
            }
        }
        HostEvent::Notification => {
            raise(Event::Notification, &payload.fields)?;
            if payload.text("notification_type") == Some("idle_prompt") {
                raise(Event::Idle, &payload.fields)?;
            }
        }
        HostEvent::SubagentStart => drop(raise(Event::SubagentStart, &payload.fields)?),
        HostEvent::SubagentStop => drop(raise(Event::SubagentStop, &payload.fields)?),
        HostEvent::SessionStart => {
            raise(Event::SessionStart, &payload.fields)?;
            if payload.text("source") == Some("resume") {
                raise(Event::Resume, &payload.fields)?;
            }
            answer.notes.messages.extend(program::follow_origin(session.places()));
        }
        HostEvent::Stop => {
            payload.fields.insert("reason".into(), "turn_end".into());
            raise(Event::Stop, &payload.fields)?;
        }
        HostEvent::SessionEnd => {
            session.guard.hooks().set_host_fields(payload.fields);
            session.guard.end_session()?;
        }
        HostEvent::BeforeTool
        | HostEvent::PermissionRequest
        | HostEvent::FolderAdded
        | HostEvent::AfterTool
        | HostEvent::AfterFailedTool => {}
    }
    Ok(answer)
}

/// A call that has not started by the end of its agent's turn never will.
fn drop_unused_calls(session: &Session, payload: &Payload) {
    let pending = PendingCalls::of(session.places(), &payload.session_id);
    match (payload.event, payload.text("agent_id")) {
        (HostEvent::Prompt | HostEvent::Stop, agent) | (HostEvent::SubagentStop, agent @ Some(_)) => {
            pending.expire(agent)
        }
        (HostEvent::SessionEnd, _) => pending.remove_all(),
        _ => {}
    }
}

/// No host lets a hook replace a prompt. Text that a hook added can go with it; a prompt from which a hook
/// took something must not be sent.
fn pass_on_prompt(old: &str, new: &str, host: &str, answer: &mut Answer) {
    match new.split_once(old) {
        Some((before, after)) => {
            let added = [before.trim(), after.trim()].into_iter().filter(|text| !text.is_empty());
            answer.notes.context.extend(added.map(str::to_owned));
        }
        None => {
            let reason = format!(
                "A hook changed this prompt, and {host} can send only what you typed. Send this instead:\n{new}"
            );
            answer.effect = Effect::Block(reason);
        }
    }
}
