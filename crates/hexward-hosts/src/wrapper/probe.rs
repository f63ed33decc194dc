//! Proves to `doctor` that an installed hook puts a command in the sandbox. It plays the host in a throw-away home,
//! so that the user's rules, hooks and log have no part in it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Output, Stdio};

use hexward::Places;
use hexward_env::files;
use hexward_env::program::HostProgram;
use serde_json::{Value, json};

use crate::doctor::{Fault, Installed};
use crate::payload::{EventNames, HostEvent};

/// The trial's command, and the name of its session.
pub(crate) const COMMAND: &str = "printenv HEXWARD_SANDBOX";
pub(crate) const SESSION: &str = "doctor";

/// How a host whose hook is shell text, and which is guarded by rewriting, speaks to that hook.
pub(crate) struct Dialect {
    pub events: EventNames,
    pub shell_tool: &'static str,
    /// Where the rewritten command is in an answer.
    pub command_pointer: &'static str,
}

/// The throw-away home.
pub(crate) struct Trial<'a> {
    pub project: PathBuf,
    home: PathBuf,
    places: &'a Places,
}

impl Trial<'_> {
    /// Runs shell text in the project.
    pub fn shell(&self, script: &str, input: &str) -> io::Result<Output> {
        let mut bash = HostProgram::find("bash", self.places)?.command();
        bash.args(["-c", script])
            .current_dir(&self.project)
            .env("HOME", &self.home)
            .envs(self.places.var("PATH").map(|path| ("PATH", path)));
        let mut running = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // A program that does not read it has failed, and its output says why.
        let _ = running.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
        running.wait_with_output()
    }

    /// Runs the command that stands at `pointer` in a hook's answer.
    pub fn run_rewritten(&self, said: &Output, pointer: &str) -> io::Result<Output> {
        let answer: Value = serde_json::from_slice(&said.stdout).unwrap_or_default();
        self.shell(answer.pointer(pointer).and_then(Value::as_str).ok_or_else(|| failure(said))?, "")
    }
}

/// What went wrong, if [`COMMAND`] did not run in the sandbox. `play` does what the host would, and returns its output.
pub(crate) fn problem(
    places: &Places,
    play: impl FnOnce(&Trial<'_>) -> io::Result<Output>,
) -> Option<String> {
    let home = std::env::temp_dir().join(format!("hexward-doctor-{:016x}", getrandom::u64().ok()?));
    let trial = Trial { project: home.join("project"), home, places };
    let tried = files::make_private_folder(&trial.project).and_then(|()| play(&trial));
    let _ = files::remove_tree(&trial.home);
    let problem = tried.map_or_else(Some, |ran| (ran.stdout != b"1\n").then(|| failure(&ran)))?;
    Some(format!("a trial command did not run in the sandbox, so commands will fail: {problem}"))
}

/// The [`problem`] of a host that has a [`Dialect`].
pub(crate) fn fault(installed: &Installed, dialect: &Dialect, places: &Places) -> Option<Fault> {
    let play = |trial: &Trial<'_>| {
        let raise = |wanted| {
            let name = dialect.events.iter().find(|(_, event)| *event == wanted).map(|(name, _)| *name);
            let handler = installed.entries.handlers.iter().find(|(event, _)| Some(*event) == name);
            let script = handler.and_then(|(_, handler)| handler.get("command")?.as_str());
            let payload = json!({
                "hook_event_name": name, "session_id": SESSION, "cwd": trial.project.to_string_lossy(),
                "permission_mode": "bypassPermissions", "tool_name": dialect.shell_tool, "tool_input": {"command": COMMAND},
            });
            trial.shell(script.unwrap_or_default(), &payload.to_string())
        };
        let ran = trial.run_rewritten(&raise(HostEvent::BeforeTool)?, dialect.command_pointer)?;
        raise(HostEvent::SessionEnd).map(|_| ran)
    };
    problem(places, play).map(|problem| installed.to_reinstall(problem))
}

pub(crate) fn failure(output: &Output) -> io::Error {
    io::Error::other(String::from_utf8_lossy(&[&*output.stderr, &output.stdout].concat()).trim().to_owned())
}
