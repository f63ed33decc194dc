//! Gemini CLI. A hook's allow means nothing to it. A hook's ask overrides its own deny rules and ends a headless run,
//! so hexward denies instead.

mod doctor;
mod environment;
mod install;
mod tools;

use std::path::PathBuf;

use hexward::Places;
use serde_json::{Map, Value};

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, Reply, output_text};
use crate::doctor::Fault;
use crate::environment::Corrections;
use crate::error::Error;
use crate::events;
use crate::install::{Changes, Edit, Target};
use crate::payload::{EventNames, HostEvent, Payload};
use crate::session::Session;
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

    fn respond(&self, session: &mut Session, payload: Payload) -> Result<Answer, Error> {
        let is_start = payload.event == HostEvent::SessionStart;
        let mut answer = events::respond(session, payload, &tools::translate)?;
        if is_start {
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

    fn install(&self, target: &Target<'_>, _with_sandbox: bool) -> Result<Changes, Error> {
        let entries = install::entries(target);
        Ok(Changes::new(entries.file.clone(), [Edit::adding(entries, true, target.places)?.write()?]))
    }

    fn uninstall(&self, target: &Target<'_>) -> Result<Changes, Error> {
        let entries = install::entries(target);
        let changed = Edit::removing(&entries, target.places)?.write()?;
        Ok(Changes::new(entries.file, [changed]))
    }

    fn examine(&self, places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
        doctor::examine(places, faults)
    }
}
