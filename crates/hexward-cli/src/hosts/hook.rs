//! `hexward hook HOST`: one payload in, one answer out. Whatever goes wrong blocks the call.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;

use hexward::audit::Actor;
use hexward::{Guard, Mode, Places, SessionContext};
use hexward_core::redact::Redactor;
use hexward_core::text::printable;

use super::answer::{Answer, Effect};
use super::payload::Payload;
use super::{Host, lifecycle, tool_use};
use crate::failure::{Failure, tell};

/// With text on standard error, this status blocks in all three hosts. Any other lets the call go ahead.
const BLOCK: u8 = 2;

/// The events that hexward listens to, under one name for all hosts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    BeforeTool,
    Question,
    AfterTool,
    AfterFailure,
    Prompt,
    Notification,
    SubagentStart,
    SubagentStop,
    SessionStart,
    Stop,
    SessionEnd,
}

impl Occasion {
    fn of(host: Host, event: &str) -> Option<Self> {
        Some(match event {
            _ if event == host.gate_event() => Self::BeforeTool,
            "PermissionRequest" if host == Host::Claude => Self::Question,
            "PostToolUse" | "AfterTool" => Self::AfterTool,
            "PostToolUseFailure" => Self::AfterFailure,
            "UserPromptSubmit" | "BeforeAgent" => Self::Prompt,
            "Notification" => Self::Notification,
            "SubagentStart" => Self::SubagentStart,
            "SubagentStop" => Self::SubagentStop,
            "SessionStart" => Self::SessionStart,
            "Stop" | "AfterAgent" => Self::Stop,
            "SessionEnd" => Self::SessionEnd,
            _ => return None,
        })
    }
}

/// The session that a payload belongs to.
pub(super) struct Session {
    pub(super) host: Host,
    pub(super) guard: Guard,
    /// In the call's folder and the host's mode, with no sandbox.
    pub(super) context: SessionContext,
    /// The mode, if the host reports one.
    pub(super) live_mode: Option<Mode>,
}

impl Session {
    fn open(host: Host, payload: &Payload) -> Result<Self, Failure> {
        let places = Places::new(project(host, payload), std::env::vars_os())?;
        let actor = Actor::local(&places).with_agent(host.name());
        let guard =
            Guard::builder().places(places).session(payload.session_id.clone()).actor(actor).open()?;
        let live_mode = payload.text("permission_mode").map(|mode| mode.parse().unwrap_or_default());
        let mut context = guard.session().clone().with_cwd(&payload.cwd).with_sandbox(false);
        if let Some(mode) = live_mode {
            context = context.with_live_mode(mode);
        }
        Ok(Self { host, guard, context, live_mode })
    }

    pub(super) fn places(&self) -> &Places {
        self.guard.places()
    }
}

/// The folder in which the session began. The payload's `cwd` will not do where there is better: the agent
/// chooses it, and would choose the project's rules with it.
fn project(host: Host, payload: &Payload) -> PathBuf {
    let named =
        |variable| std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = match host {
        Host::Claude => named("CLAUDE_PROJECT_DIR"),
        Host::Codex => std::env::current_dir().ok(),
        Host::Gemini => named("GEMINI_PROJECT_DIR"),
    };
    folder.unwrap_or_else(|| payload.cwd.clone())
}

/// Answers the payload on standard input.
pub fn run(host: Host) -> ExitCode {
    let mut payload = match Payload::read(io::stdin().lock()) {
        Ok(Some(payload)) => payload,
        Ok(None) => return ExitCode::SUCCESS,
        Err(problem) => return blocked(printable(&problem)),
    };
    let event = std::mem::take(&mut payload.hook_event_name);
    let Some(occasion) = Occasion::of(host, &event) else {
        return if ["pretooluse", "beforetool"].contains(&&*event.to_lowercase()) {
            blocked(format_args!("{host} has no event {event}; this hook was installed for another client"))
        } else {
            ExitCode::SUCCESS
        };
    };
    // Claude Code shows the model a tool's output even if the hook fails.
    let spare_output = payload.fields.get("tool_response").filter(|_| host == Host::Claude).cloned();
    let answered = catch_unwind(AssertUnwindSafe(|| respond(host, occasion, payload)))
        .unwrap_or_else(|_| Err(Failure::new("this is a fault in hexward; please report the lines above")));
    let answer = match (answered, spare_output) {
        (Ok(answer), _) => answer,
        (Err(failure), Some(mut output)) => {
            Redactor::new().value(&mut output);
            let mut answer = Answer { effect: Effect::Output(output), ..Answer::default() };
            answer.notes.messages.push(failure.to_string());
            answer
        }
        // To block a stop would keep the agent going for as long as the fault lasts.
        (Err(failure), _)
            if matches!(occasion, Occasion::Stop | Occasion::SubagentStop | Occasion::SessionEnd) =>
        {
            tell(failure);
            return ExitCode::FAILURE;
        }
        (Err(failure), _) => return blocked(failure),
    };
    match answer
        .render(host, &event)
        .map_or(Ok(()), |json| io::stdout().write_all(format!("{json}\n").as_bytes()))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => blocked(format_args!("the answer cannot be written: {error}")),
    }
}

fn respond(host: Host, occasion: Occasion, payload: Payload) -> Result<Answer, Failure> {
    let session = Session::open(host, &payload)?;
    // A client shows nobody the standard error of a hook that succeeds.
    let (report, failures) = std::sync::mpsc::channel();
    session.guard.hooks().on_failure(move |message| drop(report.send(message.to_owned())));
    let mut answer = match occasion {
        Occasion::BeforeTool => tool_use::before(&session, payload),
        Occasion::Question => tool_use::question(&session, payload),
        Occasion::AfterTool | Occasion::AfterFailure => tool_use::after(&session, occasion, payload),
        _ => lifecycle::respond(&session, occasion, payload),
    }?;
    for failure in failures.try_iter() {
        if !answer.notes.messages.contains(&failure) {
            answer.notes.messages.push(failure);
        }
    }
    answer.notes.messages.extend(session.guard.news().iter().map(ToString::to_string));
    Ok(answer)
}

fn blocked(problem: impl std::fmt::Display) -> ExitCode {
    tell(format_args!("blocked, because it could not be checked: {problem}"));
    ExitCode::from(BLOCK)
}
