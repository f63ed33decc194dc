//! The form that a command takes for a host that reaches the wrapper only if a hook rewrites the call:
//!
//! ```text
//! : 'git push'; /usr/bin/hexward wrap gemini SESSION TICKET; exit
//! git push
//! ```
//!
//! The host's shell never gets to the second line. It is there for the host's own rules, and for a person at its prompt.
//! The label in front does nothing, and is for a host that shows only how a command starts.

use std::process::Stdio;

use hexward::{Places, SessionId, ToolCall};
use hexward_core::text::{printable, shortened};
use hexward_env::program::HostProgram;

use crate::error::Error;
use crate::install::own_program;

/// The other commands in the first line, which a host's rules have to allow along with the [`prefix`].
pub(crate) const BUILTINS: [&str; 2] = [":", "exit"];

/// The subcommand.
pub(crate) const VERB: &str = "wrap";

/// These change how bash reads text.
const SYNTAX_VARIABLES: [&str; 5] = ["LANG", "LC_ALL", "LC_CTYPE", "POSIXLY_CORRECT", "BASH_COMPAT"];

const LABEL: (&str, &str) = (": '", "'; ");
const LONGEST_LABEL: usize = 72;
const END: &str = "; exit\n";

/// How the wrapper is started.
pub(crate) fn prefix(program: &str, host: &str) -> String {
    hexward_shell::join([program, VERB, host])
}

/// The command behind a line that starts the wrapper with these arguments.
pub(crate) fn behind_wrapper(command: &str, host: &str, arguments: &[&str]) -> Result<String, Error> {
    // Only what is plain text between single quotes in every shell.
    let plain = |c: char| if c.is_ascii_graphic() && !"'\\".contains(c) { c } else { ' ' };
    let label: String = command.trim_start().chars().map(plain).take(LONGEST_LABEL).collect();
    let (prefix, arguments) = (prefix(&own_program()?, host), hexward_shell::join(arguments.iter().copied()));
    Ok(format!("{}{label}{}{prefix} {arguments}{END}{command}", LABEL.0, LABEL.1))
}

/// The ticket in a rewritten command's first line, and what follows that line.
pub(crate) fn ticket_in<'a>(command: &'a str, host: &str) -> Result<Option<(&'a str, &'a str)>, Error> {
    let start = format!("{}{} ", LABEL.1, prefix(&own_program()?, host));
    let parts = || {
        let rest = command.strip_prefix(LABEL.0)?;
        let (arguments, written) = rest.get(rest.find('\'')?..)?.strip_prefix(&start)?.split_once(END)?;
        let ticket = arguments.trim_end_matches('\'').rsplit([' ', '/']).next()?;
        (!arguments.contains('\n')).then_some((ticket, written))
    };
    Ok(parts())
}

/// The call in its rewritten form.
pub(crate) fn wrapped(
    call: &ToolCall,
    host: &str,
    session: &SessionId,
    ticket: &str,
) -> Result<ToolCall, Error> {
    let command = call.field("command").unwrap_or_default();
    Ok(with_command(call, &behind_wrapper(command, host, &[session.as_str(), ticket])?))
}

/// The call without any first lines that [`wrapped`] could have added. A model that is shown its calls in that form
/// will copy it.
pub(crate) fn unwrapped(call: &ToolCall, host: &str) -> Result<ToolCall, Error> {
    let Some(mut command) = call.field("command") else { return Ok(call.clone()) };
    while let Some((_, written)) = ticket_in(command, host)? {
        command = written;
    }
    Ok(with_command(call, command))
}

/// Why the command cannot stand behind the first line, if it cannot. A host may put both in brackets, and then
/// whatever follows a stray closing one would run outside the sandbox. So would the lines after a faulty array, as in
/// `a=( ;`, where bash drops all that it has read and goes on. Only bash knows for certain what it takes for either.
pub(crate) fn obstacle(command: &str, places: &Places) -> Result<Option<String>, Error> {
    if command.contains('\0') {
        return Ok(Some("the command holds a NUL character".into()));
    }
    if !command.contains(['(', ')', '}']) {
        return Ok(None);
    }
    let mut bash = HostProgram::find("bash", places)?.command();
    bash.envs(SYNTAX_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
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
