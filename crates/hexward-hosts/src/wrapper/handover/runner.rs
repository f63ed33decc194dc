//! The process that waits outside the host's sandbox for one command to be started inside it.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::thread;

use hexward::{Places, SessionId};
use hexward_env::program::HostProgram;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FlockOperation, OFlags};
use rustix::process::{Flock, FlockType, Pid, Signal};
use rustix::stdio::{stdin, stdout};

use super::limits::Limits;
use super::pipes::Pipes;
use super::typed::Keyboard;
use super::{AS_WRAPPER, Handover};
use crate::environment::steers_hexward;
use crate::error::{Error, FAILED};
use crate::process::{Process, Variables};
use crate::wrapper::pending::PendingCalls;
use crate::wrapper::rewrite;

/// How often it looks whether the call can still come.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Its standard input is the pipe `start`, and its standard output the pipe `end`.
pub(super) fn run(
    handover: &Handover,
    session: &SessionId,
    ticket: &str,
    client: Process,
) -> Result<u8, Error> {
    let places = Places::current()?;
    let calls = PendingCalls::of(&places, session);
    let mut is_woken = false;
    while !is_woken && client.parent().is_some() && calls.with_ticket(ticket).is_some() {
        is_woken =
            rustix::event::poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&POLL_INTERVAL)) == Ok(1);
    }
    Pipes::of(&places, session, ticket).remove();
    if is_woken {
        let (status, message) = serve(handover, &places, session, ticket, client)
            .unwrap_or_else(|error| (FAILED, error.to_string()));
        io::stdout().write_all(&[&[status], message.as_bytes()].concat())?;
        io::stdout().flush()?;
    }
    Ok(0)
}

/// Returns the exit status, and what else there is to say.
fn serve(
    handover: &Handover,
    places: &Places,
    session: &SessionId,
    ticket: &str,
    client: Process,
) -> Result<(u8, String), Error> {
    let lost = || Error::input("the command's process in the host's sandbox cannot be found");
    let lock = rustix::process::fcntl_getlk(stdout(), &Flock::from(FlockType::WriteLock))
        .map_err(io::Error::from)?;
    let proxy = Process(lock.and_then(|lock| lock.pid).ok_or_else(lost)?.as_raw_pid().unsigned_abs());
    let calls = PendingCalls::of(places, session);
    let (pending, project) = calls.with_ticket(ticket).zip(calls.project()).ok_or_else(lost)?;
    let project = places.starting_in(project)?;
    let limits = Limits::of(proxy, &project)?;
    let stream = |number: u8| {
        let mut options = File::options();
        options.read(number == 0).append(number != 0).custom_flags(OFlags::NOCTTY.bits().cast_signed());
        options.open(proxy.file(&format!("fd/{number}")))
    };
    let mut wrapper = HostProgram::current()?.command();
    wrapper.args([rewrite::VERB, handover.host, AS_WRAPPER, session.as_str(), ticket, &client.0.to_string()]);
    wrapper
        .args(&limits.denies)
        .envs(variables(handover, proxy, places))
        .current_dir(proxy.cwd().ok_or_else(lost)?);
    let input = stream(0)?;
    wrapper.stdin(if handover.model_types && input.is_terminal() {
        Stdio::piped()
    } else {
        input.try_clone()?.into()
    });
    let mut running = wrapper.stdout(stream(1)?).stderr(stream(2)?).spawn()?;
    if let Some(command) = running.stdin.take() {
        let keyboard = Keyboard::new(handover.host, project, session.clone(), &pending, stream(2)?);
        thread::Builder::new().spawn(move || keyboard.pass_on(input, command))?;
    }
    let wrapper_id = Pid::from_child(&running);
    thread::Builder::new().spawn(move || {
        // Granted once the proxy has gone, which is how the host stops a command.
        while rustix::fs::fcntl_lock(stdout(), FlockOperation::LockExclusive) == Err(rustix::io::Errno::INTR)
        {
        }
        rustix::process::kill_process(wrapper_id, Signal::KILL)
    })?;
    let status = running.wait()?.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(FAILED);
    let message = match status != 0 && limits.is_read_only {
        true => {
            "the client's own sandbox is read-only here, so hexward's is too. A person can change that in the client."
        }
        false => "",
    };
    Ok((status, message.to_owned()))
}

/// Those that the host gave the command, except where they would steer hexward or speak of the host's sandbox.
fn variables(handover: &Handover, proxy: Process, places: &Places) -> Variables {
    let steers = |name: &std::ffi::OsStr| name.to_str().is_some_and(steers_hexward);
    let mut variables = proxy.initial_variables().unwrap_or_default();
    variables.retain(|name, _| {
        !steers(name) && !name.as_encoded_bytes().starts_with(handover.own_variables.as_bytes())
    });
    variables.extend(
        places.vars().filter(|(name, _)| steers(name)).map(|(name, value)| (name.into(), value.into())),
    );
    variables
}
