//! Gemini CLI. A hook's allow means nothing to it. A hook's ask overrides its own deny rules and ends a headless run,
//! so hexward's asks wait for `hexward approve` instead.

mod doctor;
mod environment;
mod install;
mod prompt;
mod shell;
mod tools;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Map, Value};

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, Reply, output_text};
use crate::doctor::Fault;
use crate::environment::Corrections;
use crate::error::Error;
use crate::events;
use crate::install::{Changes, Target, Wiring};
use crate::payload::{EventNames, HostEvent, Payload};
use crate::session::{Session, Wrapping};
use crate::tools::Translation;

const NAME: &str = "gemini";

const EVENTS: EventNames = &[
    ("BeforeTool", HostEvent::BeforeTool),
    ("AfterTool", HostEvent::AfterTool),
    ("BeforeAgent", HostEvent::Prompt),
    ("Notification", HostEvent::Notification),
    ("SessionStart", HostEvent::SessionStart),
    ("AfterAgent", HostEvent::Stop),
    ("SessionEnd", HostEvent::SessionEnd),
];

const EVENTS_WITH_CONTEXT: &[&str] = &["AfterTool", "BeforeAgent", "SessionStart"];

pub(super) struct GeminiCli;

impl Adapter for GeminiCli {
    fn name(&self) -> &'static str {
        NAME
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn project(&self) -> Option<PathBuf> {
        std::env::var_os("GEMINI_PROJECT_DIR").map(PathBuf::from)
    }

    fn started_this_process(&self) -> bool {
        std::env::var_os("GEMINI_CLI").is_some()
    }

    fn environment_corrections(&self) -> Result<Corrections, Error> {
        environment::corrections(&self.project().map_or_else(std::env::current_dir, Ok)?)
    }

    fn parse(&self, fields: Map<String, Value>) -> Result<Option<Payload>, String> {
        Payload::from_fields(fields, EVENTS, self.title())
    }

    fn translate(&self, tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
        tools::translate(tool, input, payload)
    }

    fn wrapping(&self, places: &Places, payload: &Payload) -> Wrapping {
        shell::wrapping(places, payload)
    }

    fn respond(&self, session: &mut Session, payload: Payload) -> Result<Answer, Error> {
        let event = payload.event;
        if event == HostEvent::Notification {
            shell::note_prompt(session, &payload)?;
        } else if event == HostEvent::Prompt
            && let Some(refusal) = prompt::refusal(session, &payload)?
        {
            return Ok(refusal);
        }
        let mut answer = events::respond(session, payload, &tools::translate)?;
        if let (Effect::Proceed(_, Some(input)), Wrapping::Rewrite) = (&mut answer.effect, &session.wrapping)
        {
            shell::adapt(input, session)?;
        } else if event == HostEvent::SessionStart {
            answer.notes.messages.extend(environment::notices(session.places().cwd()));
        }
        Ok(answer)
    }

    fn render(&self, Answer { effect, notes }: Answer, event_name: &str) -> Option<Value> {
        let mut reply = Reply::default();
        match effect {
            Effect::None | Effect::Proceed(_, None) => {}
            Effect::Deny(reason) => reply.decision("deny", format!("hexward: {reason}")),
            Effect::Proceed(_, Some(input)) => reply.specific("tool_input", input),
            Effect::Output(output) => reply.decision("deny", output_text(&output)),
            Effect::Block(reason) => reply.decision("deny", reason),
        }
        reply.finish(notes, event_name, EVENTS_WITH_CONTEXT)
    }

    fn run_as_shell_wrapper(&self, _program: &Path, arguments: &[OsString]) -> Option<Result<u8, Error>> {
        shell::HANDOVER.take_part(arguments)
    }

    fn install(&self, target: &Target<'_>, with_sandbox: bool) -> Result<Changes, Error> {
        install::install(target, with_sandbox)
    }

    fn uninstall(&self, target: &Target<'_>) -> Result<Changes, Error> {
        install::uninstall(target)
    }

    fn wiring(&self, target: &Target<'_>) -> Option<Wiring> {
        install::wiring(target)
    }

    fn examine(&self, places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
        doctor::examine(places, faults)
    }
}
