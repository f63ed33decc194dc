//! How Copilot's commands reach the sandbox.
//!
//! A Copilot that was started with `COPILOT_BASH_PATH` takes hexward for bash, and nothing else changes. No setting can
//! do the same, so for any other Copilot the hook rewrites each command.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use hexward::{Places, SessionId};
use hexward_core::text::printable;
use serde_json::Value;

use super::subagents::Subagents;
use crate::error::Error;
use crate::install::{leads_to_own_program, own_program};
use crate::session::{Asking, Wrapping};
use crate::wrapper::pending::PendingCalls;
use crate::wrapper::{self, Wanted, Wrapper, rewrite};

/// The name under which hexward is its bash.
pub(super) const NAME: &str = "hexward-copilot-bash";

pub(super) const VARIABLE: &str = "COPILOT_BASH_PATH";

/// An install without the sandbox has Copilot set this for the hook.
pub(super) const OFF_VARIABLE: &str = "HEXWARD_COPILOT_WITHOUT_SANDBOX";

/// Set for commands, but not for hooks or the shell that reads the login environment.
const SESSION_VARIABLE: &str = "COPILOT_AGENT_SESSION_ID";

/// The hook inherits the environment in which Copilot was started.
pub(super) fn wrapping(places: &Places) -> Wrapping {
    match places.var(VARIABLE).map(Path::new).filter(|shell| shell.ends_with(NAME)) {
        Some(shell) if leads_to_own_program(shell, places) => Wrapping::Shell,
        Some(shell) => Wrapping::Broken(format!(
            "{VARIABLE} names {}, which does not lead to this hexward; a person must start Copilot in a new terminal",
            printable(&shell.to_string_lossy())
        )),
        None if places.var(OFF_VARIABLE).is_some() || !cfg!(target_os = "linux") => Wrapping::None,
        None => Wrapping::Rewrite,
    }
}

pub(super) fn run(arguments: &[OsString]) -> Result<u8, Error> {
    let Some(id) = std::env::var_os(SESSION_VARIABLE) else {
        return wrapper::exec_bash(&Vec::from_iter(arguments.iter().map(OsString::as_os_str)));
    };
    let command = match arguments {
        [.., flag, command] if flag == "-c" => command,
        _ => return Err(Error::input("Copilot's shell takes `-c` and one command")),
    };
    let session = session(&id, command)?;
    Wrapper::open(super::NAME, Asking::OwnRules, session, Wanted::text(command)?)?.run(wrapper::options())
}

/// A subagent's shell is given an id that no hook has seen.
fn session(id: &OsStr, command: &OsStr) -> Result<SessionId, Error> {
    let (id, here) = (id.to_string_lossy().parse().map_err(Error::input)?, Places::current()?);
    if PendingCalls::of(&here, &id).project().is_some() {
        return Ok(id);
    }
    Ok(Subagents::of(&here).session_of_command(&command.to_string_lossy(), here.cwd()).unwrap_or(id))
}

/// A tool's input, with a rewritten command's program named by a variable. Copilot would take its path for a file that
/// the agent wants outside the project, and ask about it every time.
pub(super) fn for_host(input: Value) -> Value {
    respelled(input, |[plain, by_variable]| [plain, by_variable])
}

/// Undoes [`for_host`].
pub(super) fn from_host(input: Value) -> Value {
    respelled(input, |[plain, by_variable]| [by_variable, plain])
}

fn respelled(mut input: Value, from_and_to: fn([String; 2]) -> [String; 2]) -> Value {
    let (verb, host) = (rewrite::VERB, super::NAME);
    if let Some(Value::String(command)) = input.get_mut("command")
        && command.contains(&format!(" {verb} {host} "))
        && let Ok(program) = own_program()
    {
        let by_variable = format!("hexward={}; \"$hexward\" {verb} {host}", hexward_shell::quote(&program));
        let [from, to] = from_and_to([rewrite::prefix(&program, host), by_variable]);
        if let Some(at) = command.lines().next().and_then(|first| first.rfind(&from)) {
            command.replace_range(at..at + from.len(), &to);
        }
    }
    input
}
