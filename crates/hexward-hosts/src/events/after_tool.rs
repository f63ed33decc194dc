//! A host's tool call, after it has run.

use hexward::ToolCall;
use hexward::audit::{Event, Layer};
use serde_json::json;

use super::Translate;
use crate::answer::{Answer, Effect};
use crate::error::Error;
use crate::pasted;
use crate::payload::{HostEvent, Payload};
use crate::saving::{self, CallId};
use crate::session::{Session, Wrapping};
use crate::wrapper::rewrite;

const MISSED_SANDBOX: &str = "this command ran outside the sandbox, because another of the client's hooks replaced it \
    after hexward's. Move that hook into hexward's settings.";

pub(super) fn respond(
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
    let (mut calls, cwd) = match translate(&name, input, &payload) {
        Ok(translation) => (translation.calls, translation.cwd),
        Err(_) => (vec![ToolCall::new(name, json!({}))], payload.cwd),
    };
    let mut missed_sandbox = false;
    if let ([call], Wrapping::Rewrite) = (calls.as_mut_slice(), &session.wrapping)
        && call.is_shell()
    {
        let written = rewrite::unwrapped(call, session.name)?;
        missed_sandbox = written == std::mem::replace(call, written.clone());
    }
    let context = session.context.clone().with_cwd(cwd);
    session.guard.hooks().set_host_fields(payload.fields);

    let about_changes = saving::finish(session, &id, &calls)?;
    let (mut answer, mut changed) = (Answer::default(), false);
    for call in &calls {
        if !failed {
            pasted::note_read(&session.guard, call)?;
        }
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
    if missed_sandbox {
        let context = json!({"kind": "sandbox", "event": "error", "reason": MISSED_SANDBOX});
        session.guard.audit().append(Event::new(Layer::Sandbox, "warn", context))?;
        answer.notes.messages.push(MISSED_SANDBOX.into());
    }
    Ok(answer)
}
