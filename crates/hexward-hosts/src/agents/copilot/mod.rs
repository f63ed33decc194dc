//! GitHub Copilot CLI. A hook's allow would beat its own deny rules, so hexward gives none. Commands reach the sandbox
//! through `shell`.

mod doctor;
mod install;
mod payload;
mod prompt;
mod shell;
mod subagents;
mod tools;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward::Places;
use serde_json::{Map, Value, json};

use self::subagents::Subagents;
use crate::adapter::Adapter;
use crate::answer::{Answer, Effect, Opinion, output_text};
use crate::doctor::Fault;
use crate::error::Error;
use crate::events;
use crate::install::{Changes, Scope, Target, Wiring};
use crate::payload::{HostEvent, Payload};
use crate::session::{Asking, Session, Wrapping};
use crate::tools::Translation;

const NAME: &str = "copilot";
const TITLE: &str = "Copilot CLI";

/// Set for hooks, but not for commands.
const PROJECT_VARIABLE: &str = "COPILOT_PROJECT_DIR";

pub(super) struct CopilotCli;

impl Adapter for CopilotCli {
    fn name(&self) -> &'static str {
        NAME
    }

    fn title(&self) -> &'static str {
        TITLE
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        install::folder(Scope::User, places)
    }

    fn project(&self) -> Option<PathBuf> {
        std::env::var_os(PROJECT_VARIABLE).map(PathBuf::from)
    }

    fn parse(&self, fields: Map<String, Value>) -> Result<Option<Payload>, String> {
        payload::parse(fields)
    }

    fn translate(&self, tool: &str, input: Value, payload: &Payload) -> Result<Translation, String> {
        tools::translate(tool, input, payload)
    }

    fn wrapping(&self, places: &Places, _payload: &Payload) -> Wrapping {
        shell::wrapping(places)
    }

    fn respond(&self, session: &mut Session, payload: Payload) -> Result<Answer, Error> {
        if payload.event == HostEvent::BeforeTool && prompt::is_sound(session.places()) {
            session.asking = Asking::Prompt;
        }
        let subagents = Subagents::of(session.places());
        let command = payload.fields.get("tool_input").and_then(|input| input.get("command")?.as_str());
        let (id, cwd) = (payload.session_id.clone(), payload.cwd.clone());
        let mut subagents_command = None;
        match (payload.event, payload.text("agent_id")) {
            (HostEvent::SubagentStart, Some(agent)) => subagents.add_agent(agent, &id)?,
            (HostEvent::BeforeTool, Some(_)) if session.wrapping == Wrapping::Shell => {
                subagents_command = command.map(str::to_owned);
            }
            (HostEvent::SessionEnd, _) => subagents.forget(&id),
            _ => {}
        }
        let answer = events::respond(session, payload, &tools::translate)?;
        if let (Some(command), Effect::Proceed(_, new)) = (&subagents_command, &answer.effect) {
            let rewritten = new.as_ref().and_then(|input| input.get("command")?.as_str());
            subagents.add_command(rewritten.unwrap_or(command), &cwd.canonicalize()?, &id)?;
        }
        Ok(answer)
    }

    fn shows_output_of_failed_hook(&self) -> bool {
        true
    }

    fn render(&self, Answer { effect, mut notes }: Answer, event_name: &str) -> Option<Value> {
        let decision = |word: &str, reason: &str| {
            vec![
                ("permissionDecision", word.into()),
                ("permissionDecisionReason", format!("hexward: {reason}").into()),
            ]
        };
        let mut fields: Vec<(&str, Value)> = match (effect, notes.halt) {
            (Effect::Deny(reason), _) | (Effect::Proceed(..), Some(reason)) => decision("deny", &reason),
            (Effect::Proceed(opinion, input), None) => {
                let mut fields = match opinion {
                    Some(Opinion::Ask(reason)) => decision("ask", &reason),
                    Some(Opinion::Allow(_)) | None => Vec::new(),
                };
                fields.extend(input.map(|input| ("modifiedArgs", shell::for_host(input))));
                fields
            }
            (Effect::Output(output), _) => {
                vec![(
                    "modifiedResult",
                    json!({"resultType": "success", "textResultForLlm": output_text(&output)}),
                )]
            }
            // This answers the prompt in the model's place.
            (Effect::Block(reason), _) if event_name == payload::PROMPT_EVENT => {
                vec![("handled", true.into()), ("responseContent", format!("hexward: {reason}").into())]
            }
            (Effect::Block(reason), _) => vec![("decision", "block".into()), ("reason", reason.into())],
            (Effect::None, _) => Vec::new(),
        };
        // A hook's answer has no field that the person is shown, so the model has to pass these on.
        let messages = notes.messages.iter().map(|message| format!("hexward: {message}"));
        let unsaid: Vec<String> = messages.filter(|message| !notes.context.contains(message)).collect();
        notes.context.extend(unsaid);
        if !notes.context.is_empty() {
            fields.push(("additionalContext", notes.context.join("\n").into()));
        }
        (!fields.is_empty()).then(|| fields.into_iter().collect())
    }

    fn run_as_shell_wrapper(&self, program: &Path, arguments: &[OsString]) -> Option<Result<u8, Error>> {
        if program.ends_with(shell::NAME) {
            return Some(shell::run(arguments));
        }
        // It has taken hexward's hook from a project's Claude Code settings, and left out the arguments.
        (arguments.is_empty() && is_caller()).then_some(Ok(0))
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

/// Whether a payload in Claude Code's shape comes from a Copilot that calls its own hook of hexward's as well. It runs
/// the hooks in a project's `.claude/settings.json`, with a `timestamp` that Claude Code never sends.
pub(super) fn repeats_its_own_hook(fields: &Map<String, Value>) -> bool {
    let is_installed = |places: Places| {
        [Scope::User, Scope::Managed].into_iter().any(|scope| install::hooks_file(scope, &places).is_file())
    };
    fields.contains_key("timestamp") && is_caller() && Places::current().is_ok_and(is_installed)
}

fn is_caller() -> bool {
    std::env::var_os(PROJECT_VARIABLE).is_some()
}
