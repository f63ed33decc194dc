//! Gets a rewritten command from a host's own sandbox into hexward's, which cannot be built inside it.
//!
//! The host's sandbox stays on, so a command that misses the hook is still confined. Three processes take part:
//!
//! 1. The hook decides the command, rewrites it, and leaves a *runner* waiting outside.
//! 2. The host starts the *proxy* in place of the command. It wakes the runner, and waits for the exit status.
//! 3. The runner starts the wrapper with the proxy's streams, folder and variables.
//!
//! They meet at two named pipes in hexward's state, which a read-only sandbox without sockets still lets through.
//! Nothing that the proxy sends can choose the command.

mod limits;
mod pipes;
mod proxy;
mod runner;
mod typed;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use hexward::permission::Level;
use hexward::{Action, Places, SessionId};
use hexward_env::program::HostProgram;
use serde_json::Value;

use self::pipes::Pipes;
use super::{Wanted, Wrapper, rewrite};
use crate::error::Error;
use crate::process::Process;
use crate::session::Asking;

const AS_RUNNER: &str = "--runner";
const AS_WRAPPER: &str = "--wrapper";

/// A host that starts its commands in a sandbox of its own.
pub(crate) struct Handover {
    pub host: &'static str,
    pub asking: Asking,
    /// Whether the keys at a command's terminal come from the model, not from a person.
    pub model_types: bool,
    /// How the names of the variables start that speak of the host's sandbox.
    pub own_variables: &'static str,
}

impl Handover {
    /// If `input` holds a rewritten command, leaves a runner waiting for it and has it start the proxy. That is told a
    /// whole path, since a host can be set to give commands no variables.
    pub fn prepare(&self, input: &mut Value, places: &Places, session: &SessionId) -> Result<(), Error> {
        let Some(Value::String(command)) = input.get_mut("command") else { return Ok(()) };
        let Some((ticket, written)) = rewrite::ticket_in(command, self.host)? else { return Ok(()) };
        let pipes = Pipes::of(places, session, ticket);
        let [start, end] = pipes.make()?;
        let client = Process::caller().beyond_shells().0.to_string();
        let mut runner = HostProgram::current()?.command();
        runner
            .args([rewrite::VERB, self.host, AS_RUNNER, session.as_str(), ticket, &client])
            .envs(places.vars());
        drop(runner.stdin(start).stdout(end).stderr(Stdio::null()).process_group(0).spawn()?);
        let path =
            pipes.0.to_str().ok_or_else(|| Error::input("the path of hexward's state is not UTF-8"))?;
        *command = rewrite::behind_wrapper(written, self.host, &[path])?;
        Ok(())
    }

    /// Plays the part that the program's arguments name, if they name one.
    pub fn take_part(&self, arguments: &[OsString]) -> Option<Result<u8, Error>> {
        let words: Vec<&str> = arguments.iter().map(|word| word.to_str()).collect::<Option<_>>()?;
        match *words.strip_prefix(&[rewrite::VERB, self.host])? {
            [pipes] => Some(proxy::run(&Pipes(pipes.into()))),
            [AS_RUNNER, session, ticket, client] => {
                Some(runner::run(self, &session.parse().ok()?, ticket, Process(client.parse().ok()?)))
            }
            [AS_WRAPPER, session, ticket, client, ref denies @ ..] => {
                Some(self.wrap(session.parse().ok()?, ticket, Process(client.parse().ok()?), denies))
            }
            _ => None,
        }
    }

    fn wrap(&self, session: SessionId, ticket: &str, client: Process, denies: &[&str]) -> Result<u8, Error> {
        let mut wrapper = Wrapper::open(self.host, self.asking, session, Wanted::Ticket(ticket))?;
        for rule in denies {
            wrapper
                .guard
                .permissions_mut()
                .add_rule(rule, Action::Deny, Level::Deny)
                .map_err(Error::input)?;
        }
        wrapper.run(super::options().keep_background(client.0))
    }
}
