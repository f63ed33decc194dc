//! The form that a command takes for a host that reaches the wrapper only if a hook rewrites the call:
//!
//! ```text
//! /usr/bin/hexward wrap gemini SESSION TICKET; exit
//! git push
//! ```
//!
//! The host's shell never gets to the second line. It is there for the host's own rules, and for a person at its prompt.

use std::process::Stdio;

use hexward::{Places, SessionId, ToolCall};
use hexward_core::text::{printable, shortened};
use hexward_env::program::HostProgram;

use crate::error::Error;
use crate::install::own_program;

/// The subcommand.
pub(crate) const VERB: &str = "wrap";

const END: &str = "; exit\n";

/// How every rewritten command starts.
pub(crate) fn prefix(program: &str, host: &str) -> String {
    hexward_shell::join([program, VERB, host])
}

/// The call in its rewritten form.
pub(crate) fn wrapped(
    call: &ToolCall,
    host: &str,
    session: &SessionId,
    ticket: &str,
) -> Result<ToolCall, Error> {
    let (prefix, names) = (prefix(&own_program()?, host), hexward_shell::join([session.as_str(), ticket]));
    Ok(with_command(call, &format!("{prefix} {names}{END}{}", call.field("command").unwrap_or_default())))
}

/// The call without any first lines that [`wrapped`] could have added. A model that is shown its calls in that form
/// will copy it.
pub(crate) fn unwrapped(call: &ToolCall, host: &str) -> Result<ToolCall, Error> {
    let prefix = prefix(&own_program()?, host) + " ";
    let Some(mut command) = call.field("command") else { return Ok(call.clone()) };
    while let Some((names, rest)) = command.strip_prefix(&prefix).and_then(|rest| rest.split_once(END))
        && !names.contains('\n')
    {
        command = rest;
    }
    Ok(with_command(call, command))
}

/// Why the command cannot stand behind the first line, if it cannot. A host may put both in brackets, and then
/// whatever follows a stray closing one would run outside the sandbox. Only bash knows for certain what it takes for one.
pub(crate) fn obstacle(command: &str, places: &Places) -> Result<Option<String>, Error> {
    if command.contains('\0') {
        return Ok(Some("the command holds a NUL character".into()));
    }
    if !command.contains(')') {
        return Ok(None);
    }
    let mut bash = HostProgram::find("bash", places)?.command();
    let parsed = bash.args(["--norc", "-n", "-c", "--", command]).stdin(Stdio::null()).output()?;
    Ok((!parsed.status.success()).then(|| {
        let complaint = String::from_utf8_lossy(&parsed.stderr);
        let first_line = complaint.lines().next().unwrap_or_default();
        format!("bash cannot parse it ({})", printable(&shortened(first_line, 200)))
    }))
}

fn with_command(call: &ToolCall, command: &str) -> ToolCall {
    let mut input = call.tool_input().clone();
    if let Some(field) = input.get_mut("command") {
        *field = command.into();
    }
    ToolCall::new(call.tool_name(), input)
}
