//! A host's tool call, before and after it runs.

use hexward::audit::{self, Layer};
use hexward::permission::Level;
use hexward::{Action, Decision, Ruling, SessionContext, ToolCall};
use serde_json::json;

use super::Translate;
use crate::answer::{Answer, Effect};
use crate::error::Error;
use crate::payload::{HostEvent, Payload};
use crate::saving::{self, CallId};
use crate::session::Session;

/// For a host that runs the call itself and cannot ask on a hook's behalf: hexward only ever denies.
pub(super) fn before(
    session: &Session,
    mut payload: Payload,
    translate: Translate<'_>,
) -> Result<Answer, Error> {
    let (name, input) = payload.take_tool().map_err(Error::Input)?;
    let translation = match translate(&name, input, &payload) {
        Ok(translation) => translation,
        Err(problem) => return refuse(session, &name, &problem),
    };
    let id = CallId::of(&payload);
    session.guard.hooks().set_host_fields(payload.fields);

    let context = session.context.clone().with_cwd(&translation.cwd);
    let (mut answer, mut input, mut decisions) = (Answer::default(), None, Vec::new());
    for call in &translation.calls {
        let Ruling { decision, rewritten, notes, .. } = session.guard.decide(call, &context)?;
        answer.notes.absorb(&notes);
        if let Some(reason) = denial(session, &decision, &context)? {
            return Ok(Answer { effect: Effect::Deny(reason), ..answer });
        }
        if rewritten {
            input = translation.host_input(decision.call());
            if input.is_none() {
                let problem =
                    format!("a hook rewrote a part of this {name} call, which cannot be passed back");
                return refuse(session, &name, &problem);
            }
        }
        decisions.push(decision);
    }
    if let Some(reason) = saving::save(session, &id, &name, &decisions)? {
        return Ok(Answer { effect: Effect::Deny(reason), ..answer });
    }
    Ok(Answer { effect: Effect::Proceed(None, input), ..answer })
}

/// Nothing where only the fallback asks, so that the host's own flow goes on.
fn denial(session: &Session, decision: &Decision, context: &SessionContext) -> Result<Option<String>, Error> {
    Ok(match decision.action() {
        Action::Deny => Some(decision.to_string()),
        Action::Ask if decision.level() != Level::Fallback => {
            match session.guard.settle(decision, hexward::Answer::Nobody, context) {
                Ok(_) | Err(hexward::Error::Refused(_)) => {}
                Err(error) => return Err(error.into()),
            }
            let host = session.host;
            Some(format!(
                "{decision} {host} cannot ask on a hook's behalf, so the call is denied; a person can do it themselves."
            ))
        }
        Action::Ask | Action::Allow => None,
    })
}

/// Denies a call that cannot be put to the levels.
fn refuse(session: &Session, tool: &str, problem: &str) -> Result<Answer, Error> {
    let reason = format!("This call is denied, because {problem}.");
    let context = json!({"kind": "decision", "tool": tool, "cwd": session.context.cwd().to_string_lossy(), "reason": reason});
    session.guard.audit().append(audit::Event::new(Layer::Permission, "deny", context))?;
    Ok(Answer { effect: Effect::Deny(reason), ..Answer::default() })
}

pub(super) fn after(
    session: &Session,
    mut payload: Payload,
    translate: Translate<'_>,
) -> Result<Answer, Error> {
    let (name, input) = payload.take_tool().map_err(Error::Input)?;
    let failed = payload.event == HostEvent::AfterFailedTool;
    let mut output = if failed {
        json!({"error": payload.take("error")})
    } else {
        payload.take("tool_response").unwrap_or_default()
    };
    let id = CallId::of(&payload);
    let (calls, cwd) = match translate(&name, input, &payload) {
        Ok(translation) => (translation.calls, translation.cwd),
        Err(_) => (vec![ToolCall::new(name, json!({}))], payload.cwd),
    };
    let context = session.context.clone().with_cwd(cwd);
    session.guard.hooks().set_host_fields(payload.fields);

    let about_changes = saving::finish(session, &id, &calls)?;
    let (mut answer, mut changed) = (Answer::default(), false);
    for call in &calls {
        let outcome = session.guard.finish(call, output, &context)?;
        answer.notes.absorb(&outcome.notes);
        changed |= outcome.changed;
        output = outcome.output;
    }
    if changed && failed {
        answer.notes.context.clear();
        answer.notes.messages.push(format!(
            "{} does not let a hook change a failed call's output, so the model saw it unredacted.",
            session.host
        ));
    } else if changed {
        answer.effect = Effect::Output(output);
    }
    answer.notes.absorb(&about_changes);
    Ok(answer)
}
