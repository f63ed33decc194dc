//! Codex CLI. Its hooks cannot ask, and their allow spares no prompt. It runs commands unasked, trusting its own sandbox.

mod config;
mod doctor;
mod hook;
mod install;
mod mcp_names;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Map, Value};

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, Reply, output_text};
use crate::doctor::Fault;
use crate::error::Error;
use crate::install::{Changes, Target, Wiring};
use crate::payload::{EventNames, HostEvent, Payload};
use crate::session::{Asking, Session, Wrapping};
use crate::tools::Translation;
use crate::wrapper::handover::Handover;

const NAME: &str = "codex";

const EVENTS: EventNames = &[
    ("PreToolUse", HostEvent::BeforeTool),
    ("PostToolUse", HostEvent::AfterTool),
    ("UserPromptSubmit", HostEvent::Prompt),
    ("SubagentStart", HostEvent::SubagentStart),
    ("SubagentStop", HostEvent::SubagentStop),
    ("SessionStart", HostEvent::SessionStart),
    ("Stop", HostEvent::Stop),
    ("SessionEnd", HostEvent::SessionEnd),
];

const EVENTS_WITH_CONTEXT: &[&str] =
    &["PreToolUse", "PostToolUse", "UserPromptSubmit", "SessionStart", "SubagentStart"];

const HANDOVER: Handover =
    Handover { host: NAME, asking: Asking::Never, model_types: true, own_variables: "CODEX_SANDBOX" };

pub(super) struct Codex;

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        NAME
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn project(&self) -> Option<PathBuf> {
        std::env::current_dir().ok()
    }

    fn parse(&self, fields: Map<String, Value>) -> Result<Option<Payload>, String> {
        Payload::from_fields(fields, EVENTS, self.title())
    }

    fn translate(&self, tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
        hook::translate(tool, input, payload)
    }

    fn wrapping(&self, _places: &Places, payload: &Payload) -> Wrapping {
        hook::wrapping(payload)
    }

    fn asking(&self) -> Asking {
        HANDOVER.asking
    }

    fn respond(&self, session: &mut Session, payload: Payload) -> Result<Answer, Error> {
        hook::respond(session, payload)
    }

    fn render(&self, Answer { effect, mut notes }: Answer, event_name: &str) -> Option<Value> {
        let mut reply = Reply::default();
        match effect {
            Effect::None | Effect::Proceed(_, None) => {}
            Effect::Deny(reason) => reply.permission_decision("deny", &reason),
            // It takes an allow only with a new input, and a new input only with an allow.
            Effect::Proceed(_, Some(input)) => {
                reply.specific("permissionDecision", "allow");
                reply.specific("updatedInput", input);
            }
            Effect::Output(output) => reply.decision("block", output_text(&output)),
            Effect::Block(reason) => reply.decision("block", reason),
        }
        // Before a tool it takes the keys of a halt for a fault, and drops the deny with them.
        notes.halt.take_if(|_| event_name == "PreToolUse");
        reply.finish(notes, event_name, EVENTS_WITH_CONTEXT)
    }

    fn run_as_shell_wrapper(&self, _program: &Path, arguments: &[OsString]) -> Option<Result<u8, Error>> {
        HANDOVER.take_part(arguments)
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
