//! Codex CLI. Its hooks cannot ask, and their allow spares no prompt.

mod config;
mod doctor;
mod install;

use std::path::PathBuf;

use hexward::Places;
use serde_json::{Map, Value};

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, Reply, output_text};
use crate::doctor::Fault;
use crate::error::Error;
use crate::install::{Changes, Target};
use crate::payload::{EventNames, HostEvent, Payload};
use crate::tools::{Translation, patch, text};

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
        let cwd = &payload.cwd;
        Ok(match tool {
            "apply_patch" => Translation::several(patch::calls(text(&input, "command")?, cwd)?, cwd),
            "view_image" => Translation::one("Read", input, &[("path", "file_path")], cwd),
            "spawn_agent" => Translation::one(
                "Agent",
                input,
                &[("agent_type", "subagent_type"), ("message", "prompt")],
                cwd,
            ),
            // What is typed into a running program may be a command for a shell.
            "write_stdin" if text(&input, "chars").is_ok_and(|chars| !chars.trim().is_empty()) => {
                Translation::one("Bash", input, &[("chars", "command")], cwd)
            }
            _ => Translation::one(tool, input, &[], cwd),
        })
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

    fn install(&self, target: &Target<'_>, _with_sandbox: bool) -> Result<Changes, Error> {
        install::install(target)
    }

    fn uninstall(&self, target: &Target<'_>) -> Result<Changes, Error> {
        install::uninstall(target)
    }

    fn examine(&self, places: &Places, faults: &mut Vec<Fault>) -> Option<&'static str> {
        doctor::examine(places, faults)
    }
}
