//! `hexward hook HOST`: one payload in, one answer out. Whatever goes wrong blocks the call.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use hexward::audit::{Event, Layer};
use hexward_core::redact::Redactor;
use hexward_core::text::printable;
use serde_json::json;

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect};
use crate::environment;
use crate::error::{Error, tell};
use crate::payload::{self, HostEvent, Payload};
use crate::session::Session;

/// With text on standard error, this status blocks in every host. Another may let the call go ahead.
const BLOCK: u8 = 2;

pub(crate) fn run(adapter: &dyn Adapter) -> ExitCode {
    let restored = adapter.environment_corrections().and_then(environment::restart_with);
    let payload = match payload::read(io::stdin().lock()).and_then(|fields| adapter.parse(fields)) {
        Ok(Some(payload)) => payload,
        Ok(None) => return ExitCode::SUCCESS,
        Err(problem) => return blocked(printable(&problem)),
    };
    let (event, event_name) = (payload.event, payload.event_name);
    let output =
        payload.fields.get("tool_response").filter(|_| adapter.shows_output_of_failed_hook()).cloned();
    let answered = restored.and_then(|()| {
        catch_unwind(AssertUnwindSafe(|| respond(adapter, payload))).unwrap_or_else(|_| {
            Err(Error::input("this is a fault in hexward; please report the lines above"))
        })
    });
    let answer = match (answered, output) {
        (Ok(answer), _) => answer,
        (Err(error), Some(mut output)) => {
            Redactor::new().value(&mut output);
            let mut answer = Answer { effect: Effect::Output(output), ..Answer::default() };
            answer.notes.messages.push(error.to_string());
            answer
        }
        // To block a stop would keep the agent going for as long as the fault lasts.
        (Err(error), _)
            if matches!(event, HostEvent::Stop | HostEvent::SubagentStop | HostEvent::SessionEnd) =>
        {
            tell(error);
            return ExitCode::FAILURE;
        }
        (Err(error), _) => return blocked(error),
    };
    let Some(json) = adapter.render(answer, event_name) else { return ExitCode::SUCCESS };
    match io::stdout().write_all(format!("{json}\n").as_bytes()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => blocked(format_args!("the answer cannot be written: {error}")),
    }
}

fn respond(adapter: &dyn Adapter, payload: Payload) -> Result<Answer, Error> {
    let project = adapter.project().filter(|folder| folder.is_absolute());
    let project = project.as_deref().unwrap_or(&payload.cwd);
    let mut session = Session::open(adapter.name(), adapter.asking(), adapter.title(), project, &payload)?;
    session.wrapping = adapter.wrapping(session.places(), &payload);
    // A client shows nobody the standard error of a hook that succeeds.
    let (report, failures) = std::sync::mpsc::channel();
    session.guard.hooks().on_failure(move |message| drop(report.send(message.to_owned())));
    record_prompt(&session, &payload)?;
    let mut answer = adapter.respond(&mut session, payload)?;
    for failure in failures.try_iter() {
        if !answer.notes.messages.contains(&failure) {
            answer.notes.messages.push(failure);
        }
    }
    answer.notes.messages.extend(session.guard.news().iter().map(ToString::to_string));
    Ok(answer)
}

/// Notes that the host is about to ask. Nothing else tells a person's yes to a tool from the host's own rules.
fn record_prompt(session: &Session, payload: &Payload) -> Result<(), Error> {
    // Gemini CLI only notifies, and does not repeat the call.
    let is_announced = payload.event == HostEvent::Notification
        && payload.text("notification_type") == Some("ToolPermission");
    if payload.event == HostEvent::PermissionRequest || is_announced {
        let (tool, input) = (payload.fields.get("tool_name"), payload.fields.get("tool_input"));
        let context = json!({"kind": "prompt", "tool": tool, "input": input});
        session.guard.audit().append(Event::new(Layer::Permission, "prompted", context))?;
    }
    Ok(())
}

fn blocked(problem: impl Display) -> ExitCode {
    tell(format_args!("blocked, because it could not be checked: {problem}"));
    ExitCode::from(BLOCK)
}
