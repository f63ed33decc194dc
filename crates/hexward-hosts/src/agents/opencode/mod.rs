//! OpenCode. It has no command hooks, so a plugin of hexward's calls the hook, in Claude Code's field names. The plugin
//! also makes hexward its shell. No plugin can raise its prompt, and it runs commands unasked.

mod doctor;
mod install;
mod tools;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use hexward::{Places, SessionId};
use hexward_core::text::printable;
use serde_json::{Map, Value, json};

use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, output_text};
use crate::doctor::Fault;
use crate::error::Error;
use crate::install::{Changes, Scope, Target, Wiring, leads_to_own_program};
use crate::payload::{EventNames, HostEvent, Payload};
use crate::process::Process;
use crate::session::{Asking, Wrapping};
use crate::tools::Translation;
use crate::wrapper::pending::PendingCalls;
use crate::wrapper::{self, Wanted, Wrapper};

const NAME: &str = "opencode";

/// The plugin names the session to the shell in this variable.
const SESSION_VARIABLE: &str = "HEXWARD_OPENCODE_ID";

/// As `plugin.js` names them.
const EVENTS: EventNames = &[
    ("tool.execute.before", HostEvent::BeforeTool),
    ("tool.execute.after", HostEvent::AfterTool),
    ("chat.message", HostEvent::Prompt),
    ("subagent.created", HostEvent::SubagentStart),
    ("subagent.idle", HostEvent::SubagentStop),
    ("session.created", HostEvent::SessionStart),
    ("session.idle", HostEvent::Stop),
    ("dispose", HostEvent::SessionEnd),
];

pub(super) struct OpenCode;

impl Adapter for OpenCode {
    fn name(&self) -> &'static str {
        NAME
    }

    fn title(&self) -> &'static str {
        "OpenCode"
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        install::folder(Scope::User, places)
    }

    /// The plugin's `cwd` is the folder in which the session began.
    fn project(&self) -> Option<PathBuf> {
        None
    }

    fn parse(&self, fields: Map<String, Value>) -> Result<Option<Payload>, String> {
        Payload::from_fields(fields, EVENTS, self.title())
    }

    fn translate(&self, tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
        tools::translate(tool, input, payload)
    }

    /// OpenCode falls back on bash in silence if its shell is missing.
    fn wrapping(&self, places: &Places, payload: &Payload) -> Wrapping {
        let shell = Path::new(payload.text("shell").unwrap_or_default());
        if shell.ends_with(install::SHELL_NAME) && leads_to_own_program(shell, places) {
            Wrapping::Shell
        } else if payload.fields.get("wants_sandbox") == Some(&Value::Bool(false)) {
            Wrapping::None
        } else {
            Wrapping::Broken(format!(
                "OpenCode's shell ({}) does not lead to hexward, so the command would run outside the sandbox; \
                 `hexward doctor` tells a person what to mend",
                printable(&shell.to_string_lossy())
            ))
        }
    }

    fn asking(&self) -> Asking {
        Asking::Never
    }

    /// Always an object, since the plugin takes silence for a failure.
    fn render(&self, Answer { effect, notes }: Answer, _event_name: &str) -> Option<Value> {
        let mut fields = match (effect, notes.halt) {
            (Effect::Deny(reason) | Effect::Block(reason), _) | (_, Some(reason)) => {
                vec![("refusal", format!("hexward: {reason}").into())]
            }
            (Effect::Proceed(_, Some(input)), _) => vec![("input", input)],
            (Effect::Output(output), _) => vec![("text", output_text(&output).into()), ("output", output)],
            (Effect::None | Effect::Proceed(_, None), _) => Vec::new(),
        };
        fields.extend([("context", json!(notes.context)), ("messages", json!(notes.messages))]);
        Some(fields.into_iter().collect())
    }

    fn run_as_shell_wrapper(&self, program: &Path, arguments: &[OsString]) -> Option<Result<u8, Error>> {
        program.ends_with(install::SHELL_NAME).then(|| match arguments {
            [flag, command] if flag == "-c" => {
                Wrapper::open(NAME, self.asking(), session()?, Wanted::text(command)?)?
                    .run(wrapper::options())
            }
            // A terminal that the person has opened in OpenCode's window.
            [] | [_] => wrapper::exec_bash(&Vec::from_iter(arguments.iter().map(OsString::as_os_str))),
            _ => Err(Error::input("OpenCode's shell takes `-c` and one command")),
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

/// Without the plugin, as under `--pure`, a client's commands form one session. Its project is the client's folder,
/// since the agent chooses the command's.
fn session() -> Result<SessionId, Error> {
    if let Some(id) = std::env::var_os(SESSION_VARIABLE).as_deref().and_then(OsStr::to_str) {
        return id.parse().map_err(Error::input);
    }
    let client = Process::caller();
    let project = client.cwd().ok_or_else(|| Error::input("OpenCode's folder cannot be told"))?;
    let mark = hexward_env::sha256(project.as_os_str().as_encoded_bytes());
    let id = format!("{NAME}-{}-{mark:.8}", client.0).parse().map_err(Error::input)?;
    PendingCalls::of(&Places::current()?, &id).set_project(&project)?;
    Ok(id)
}
