//! The adapters, as the command line sees them.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::ExitCode;

use hexward::{Places, ToolCall};

use crate::adapter::Adapter;
use crate::doctor::{self, Finding};
use crate::error::Error;
use crate::install::{Changes, Scope, Target, Wiring, own_program, program};
use crate::payload::HostEvent;
use crate::wrapper::{Wanted, Wrapper, rewrite};
use crate::{agents, environment, hook, payload, wrapper};

/// An agent that hexward can guard. It displays as its title, such as "Claude Code".
#[derive(Clone, Copy)]
pub struct Host(&'static dyn Adapter);

impl Host {
    /// Every host.
    pub fn all() -> impl Iterator<Item = Self> {
        agents::ALL.iter().copied().map(Self)
    }

    /// The host of that [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|host| host.name() == name)
    }

    /// Its name on the command line, such as `claude`.
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// Whether its program is on `PATH`, or the user has settings for it.
    pub fn is_present(self, places: &Places) -> bool {
        doctor::is_program(self.name(), places) || self.0.user_folder(places).is_dir()
    }

    /// Answers the hook call on standard input. Whatever goes wrong blocks the call.
    pub fn answer_hook(self) -> ExitCode {
        hook::run(self.0)
    }

    /// The calls that a hook's payload asks leave for, in the names that rules use. `None` for any other event.
    /// Nothing is decided or recorded.
    pub fn calls_in(self, payload: &[u8]) -> Result<Option<Vec<ToolCall>>, Error> {
        let payload = payload::read(payload).and_then(|fields| self.0.parse(fields)).map_err(Error::Input)?;
        let Some(mut payload) = payload.filter(|payload| payload.event == HostEvent::BeforeTool) else {
            return Ok(None);
        };
        let (tool, input) = payload.take_tool().map_err(Error::Input)?;
        Ok(Some(self.0.translate(&tool, input, &payload).map_err(Error::Input)?.calls))
    }

    /// Has the host call the running program or a copy of it, or brings an earlier install up to date. Without `with_sandbox`,
    /// its commands are decided and recorded but not confined.
    pub fn install(self, scope: Scope, with_sandbox: bool, places: &Places) -> Result<Changes, Error> {
        let with_sandbox = with_sandbox && cfg!(target_os = "linux");
        let provided = program::provide(scope, places)?;
        let mut changes =
            self.0.install(&Target { scope, places, program: &provided.program }, with_sandbox)?;
        changes.files.extend(provided.changed);
        changes.notes.extend(provided.note);
        Ok(changes)
    }

    /// Takes out what [`install`](Self::install) put in.
    pub fn uninstall(self, scope: Scope, places: &Places) -> Result<Changes, Error> {
        let changes = self.0.uninstall(&Target { scope, places, program: &own_program()? })?;
        if Self::all().all(|host| host.wiring(scope, places).is_none()) {
            program::withdraw(scope, places);
        }
        Ok(changes)
    }

    /// What keeps the host from calling hexward in this project or, if nothing does, what is guarded.
    pub fn examine(self, places: &Places) -> Vec<Finding> {
        let mut faults = Vec::new();
        let summary = self.0.examine(places, &mut faults);
        let mut findings = doctor::findings(self.name(), self.0.title(), summary, faults);
        if findings.iter().all(|finding| finding.healthy) {
            findings.extend(Scope::ALL.into_iter().filter_map(|scope| {
                let called = self.wiring(scope, places)?.program;
                (!program::is_current(called.as_ref(), scope, places))
                    .then(|| doctor::other_program(self.name(), self.0.title(), scope, &called))
            }));
        }
        findings
    }

    fn wiring(self, scope: Scope, places: &Places) -> Option<Wiring> {
        self.0.wiring(&Target { scope, places, program: &own_program().ok()? })
    }

    /// Installs again if the program that the user's settings call is gone, and says so.
    fn reconnect(self, places: &Places) -> Option<String> {
        let Wiring { program, has_sandbox } = self.wiring(Scope::User, places)?;
        (Path::new(&program).try_exists().ok() == Some(false) && program.starts_with('/')).then(|| match self
            .install(Scope::User, has_sandbox, places)
        {
            Ok(_) => {
                format!("{self} called {program}, which is gone. It now calls this hexward; restart it.")
            }
            Err(error) => format!("{self} calls {program}, which is gone: {error}"),
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.title())
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Has the running program take over from the one that the user's hosts called, if an upgrade has replaced or removed
/// that. Returns what a person should be told.
pub fn follow_upgrade(places: &Places) -> Vec<String> {
    // From inside the sandbox, every program outside looks gone.
    if places.var("HEXWARD_SANDBOX").is_some() || !program::may_take_over() {
        return Vec::new();
    }
    let renewed = program::take_over_copy(places);
    renewed.into_iter().chain(Host::all().filter_map(|host| host.reconnect(places))).collect()
}

/// Runs a host's command and returns its exit status, if `program` is a name under which a host starts hexward in
/// place of a shell, or the arguments are `wrap HOST SESSION TICKET` or `wrap HOST SESSION -c COMMAND`.
pub fn run_as_shell_wrapper(program: &Path, arguments: &[OsString]) -> Option<Result<u8, Error>> {
    let by_name = agents::ALL.iter().find_map(|adapter| adapter.run_as_shell_wrapper(program, arguments));
    by_name.or_else(|| {
        arguments.split_first().filter(|(verb, _)| *verb == rewrite::VERB).map(|(_, rest)| wrap(rest))
    })
}

fn wrap(arguments: &[OsString]) -> Result<u8, Error> {
    let misuse = || Error::input("`hexward wrap` is for an agent's client; use `hexward run`");
    let words: Option<Vec<&str>> = arguments.iter().map(|word| word.to_str()).collect();
    let (host, session, wanted) = match *words.ok_or_else(misuse)?.as_slice() {
        [host, session, "-c", command] => (host, session, Wanted::Command(command)),
        [host, session, ticket] => (host, session, Wanted::Ticket(ticket)),
        _ => return Err(misuse()),
    };
    let Host(adapter) = Host::named(host).ok_or_else(misuse)?;
    environment::restart_with(adapter.environment_corrections()?)?;
    let session = session.parse().map_err(Error::input)?;
    Wrapper::open(adapter.name(), adapter.asking(), session, wanted)?.run(wrapper::options())
}

/// If a host started this process with variables from a project's files that would steer hexward, replaces the
/// process with one that has the user's own. Call it before anything is read from standard input.
pub fn restore_environment() -> Result<(), Error> {
    let mut starters = agents::ALL.iter().filter(|adapter| adapter.started_this_process());
    starters.try_for_each(|adapter| environment::restart_with(adapter.environment_corrections()?))
}
