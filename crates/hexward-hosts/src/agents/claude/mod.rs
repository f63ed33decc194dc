//! Claude Code. It starts every shell through a prefix, which gives Bash calls a sandbox.

mod answers;
mod doctor;
mod environment;
mod flags;
mod folders;
mod hook;
mod install;
mod prefix;
mod script;
mod settings;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Map, Value};

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, Opinion, Reply};
use crate::doctor::Fault;
use crate::environment::Corrections;
use crate::error::Error;
use crate::install::{Changes, Target, Wiring};
use crate::payload::{EventNames, HostEvent, Payload};
use crate::process::Process;
use crate::session::{Asking, Session};
use crate::tools::Translation;

const NAME: &str = "claude";

/// Set for hooks and MCP servers, but not for Bash calls.
const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";

const EVENTS: EventNames = &[
    ("PreToolUse", HostEvent::BeforeTool),
    ("PermissionRequest", HostEvent::PermissionRequest),
    ("PostToolUse", HostEvent::AfterTool),
    ("PostToolUseFailure", HostEvent::AfterFailedTool),
    ("UserPromptSubmit", HostEvent::Prompt),
    ("Notification", HostEvent::Notification),
    ("SubagentStart", HostEvent::SubagentStart),
    ("SubagentStop", HostEvent::SubagentStop),
    ("SessionStart", HostEvent::SessionStart),
    ("DirectoryAdded", HostEvent::FolderAdded),
    ("Stop", HostEvent::Stop),
    ("SessionEnd", HostEvent::SessionEnd),
];

const EVENTS_WITH_CONTEXT: &[&str] =
    &["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "SessionStart", "SubagentStart"];

pub(super) struct ClaudeCode;

impl Adapter for ClaudeCode {
    fn name(&self) -> &'static str {
        NAME
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn project(&self) -> Option<PathBuf> {
        std::env::var_os(PROJECT_VARIABLE).map(PathBuf::from)
    }

    fn started_this_process(&self) -> bool {
        std::env::var_os("CLAUDECODE").is_some()
    }

    fn environment_corrections(&self) -> Result<Corrections, Error> {
        environment::corrections()
    }

    fn parse(&self, fields: Map<String, Value>) -> Result<Option<Payload>, String> {
        // Cursor and Copilot run the hooks in Claude Code's settings without being that host.
        if fields.contains_key("cursor_version") || super::copilot::repeats_its_own_hook(&fields) {
            return Ok(None);
        }
        Payload::from_fields(fields, EVENTS, self.title())
    }

    fn translate(&self, tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
        hook::translate(tool, input, payload)
    }

    fn asking(&self) -> Asking {
        Asking::Prompt
    }

    fn respond(&self, session: &mut Session, payload: Payload) -> Result<Answer, Error> {
        hook::respond(session, payload)
    }

    fn shows_output_of_failed_hook(&self) -> bool {
        true
    }

    fn render(&self, Answer { effect, notes }: Answer, event_name: &str) -> Option<Value> {
        let mut reply = Reply::default();
        match effect {
            Effect::None => {}
            Effect::Deny(reason) => reply.permission_decision("deny", &reason),
            Effect::Proceed(opinion, input) => {
                match opinion {
                    Some(Opinion::Allow(reason)) => reply.permission_decision("allow", &reason),
                    Some(Opinion::Ask(reason)) => reply.permission_decision("ask", &reason),
                    None => {}
                }
                input.into_iter().for_each(|input| reply.specific("updatedInput", input));
            }
            Effect::Output(output) => reply.specific("updatedToolOutput", output),
            Effect::Block(reason) => reply.decision("block", reason),
        }
        reply.finish(notes, event_name, EVENTS_WITH_CONTEXT)
    }

    fn run_as_shell_wrapper(&self, program: &Path, arguments: &[OsString]) -> Option<Result<u8, Error>> {
        install::is_prefix(program).then(|| match arguments {
            [text] => prefix::run(text),
            _ => Err(Error::input("the shell prefix takes one argument")),
        })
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

/// The client's process, which it names to its hooks and commands whatever a project sets.
fn client() -> Option<Process> {
    std::env::var("CLAUDE_PID").ok()?.parse().ok().map(Process)
}
