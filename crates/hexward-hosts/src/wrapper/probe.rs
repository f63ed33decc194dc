//! Proves to `doctor` that an installed hook puts a command in the sandbox. It plays the host in a throw-away home,
//! so that the user's rules, hooks and log have no part in it.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Output, Stdio};

use hexward::Places;
use hexward_env::files;
use hexward_env::program::HostProgram;
use serde_json::{Value, json};

use crate::doctor::{Fault, Installed};
use crate::payload::{EventNames, HostEvent};

pub(crate) const WITH_SANDBOX: &str =
    "tool calls are decided, recorded and redacted, and commands run in the sandbox.";

const COMMAND: &str = "printenv HEXWARD_SANDBOX";

/// How a host that is guarded by rewriting speaks to its hook.
pub(crate) struct Dialect {
    pub events: EventNames,
    pub shell_tool: &'static str,
    /// Where the rewritten command is in an answer.
    pub command_pointer: &'static str,
}

/// What went wrong, if the command did not run in the sandbox.
pub(crate) fn fault(installed: &Installed, dialect: &Dialect, places: &Places) -> Option<Fault> {
    let home = std::env::temp_dir().join(format!("hexward-doctor-{:016x}", getrandom::u64().ok()?));
    let tried = files::make_private_folder(&home.join("project"))
        .and_then(|()| try_in(&home, installed, dialect, places));
    let _ = files::remove_tree(&home);
    let problem = tried.err()?;
    Some(installed.to_reinstall(format!(
        "a trial command did not run in the sandbox, so commands will fail: {problem}"
    )))
}

fn try_in(home: &Path, installed: &Installed, dialect: &Dialect, places: &Places) -> io::Result<()> {
    let project = home.join("project");
    let shell = |script: &str, input: &str| -> io::Result<Output> {
        let mut bash = HostProgram::find("bash", places)?.command();
        bash.args(["-c", script])
            .current_dir(&project)
            .env("HOME", home)
            .envs(places.var("PATH").map(|path| ("PATH", path)));
        let mut running = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // A program that does not read it has failed, and its output says why.
        let _ = running.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
        running.wait_with_output()
    };
    let raise = |wanted| {
        let name = dialect.events.iter().find(|(_, event)| *event == wanted).map(|(name, _)| *name);
        let handler = installed.entries.handlers.iter().find(|(event, _)| Some(*event) == name);
        let script = handler.and_then(|(_, handler)| handler.get("command")?.as_str());
        let payload = json!({
            "hook_event_name": name, "session_id": "doctor", "cwd": project.to_string_lossy(),
            "permission_mode": "bypassPermissions", "tool_name": dialect.shell_tool, "tool_input": {"command": COMMAND},
        });
        shell(script.unwrap_or_default(), &payload.to_string())
    };
    let said = raise(HostEvent::BeforeTool)?;
    let answer: Value = serde_json::from_slice(&said.stdout).unwrap_or_default();
    let ran = shell(
        answer.pointer(dialect.command_pointer).and_then(Value::as_str).ok_or_else(|| failure(&said))?,
        "",
    )?;
    raise(HostEvent::SessionEnd)?;
    if ran.stdout == b"1\n" { Ok(()) } else { Err(failure(&ran)) }
}

fn failure(output: &Output) -> io::Error {
    io::Error::other(String::from_utf8_lossy(&[&*output.stderr, &output.stdout].concat()).trim().to_owned())
}
