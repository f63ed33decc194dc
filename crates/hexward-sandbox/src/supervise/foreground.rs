//! Running a command as if it were this process: its signals, its terminal, its end.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use hexward_audit::Permit;
use hexward_sys::process;
use hexward_sys::signal::{EarlierMask, Inbox, Signals};
use rustix::process::{Pid, Signal};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector};

use super::{RunMode, Supervisor, terminal};
use crate::context::Context;
use crate::execution::{Control, lost};
use crate::network::Console;
use crate::report::Reporter;
use crate::{Exit, RunOptions, SandboxError};

const PASSED_ON: &[Signal] = &[
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
    Signal::TSTP,
    Signal::CONT,
];

pub(crate) fn run_in_foreground(
    context: &Context,
    permit: &Permit,
    options: RunOptions,
) -> Result<Exit, SandboxError> {
    if options.background_owner.is_some() {
        return run_with_background(context, permit, options);
    }
    let mut outcome = None;
    let (supervisor, _) = Supervisor::start(context, permit, options, RunMode::Foreground)?;
    supervisor.run(|ended| outcome = Some(ended));
    outcome.unwrap_or_else(|| Err(lost()))
}

/// Background jobs need their supervisor after this process has ended, so the supervisor is a copy of it.
fn run_with_background(
    context: &Context,
    permit: &Permit,
    options: RunOptions,
) -> Result<Exit, SandboxError> {
    let (ours, theirs) = UnixStream::pair().map_err(SandboxError::at("make a socket"))?;
    let mut ours = Some(ours);
    let needs_terminal = options.has_own_terminal && rustix::stdio::stdout().is_terminal();
    let redactor = needs_terminal.then(|| context.network()).transpose()?.map(|network| network.redactor());
    let ends =
        needs_terminal.then(terminal::open).transpose().map_err(SandboxError::at("open a terminal"))?;
    let (mut outer, mut inner) = ends.unzip();
    let supervise = || {
        drop((ours.take(), outer.take()));
        let _ = rustix::process::setsid();
        let adopted = inner.take().map_or(Ok(()), terminal::Inner::adopt);
        let answer = |ended: Result<Exit, SandboxError>| {
            let ended = ended
                .map(|exit| (exit.status, exit.timed_out))
                .map_err(|error| (error.status, error.message));
            release_own_streams();
            let _ = (&theirs).write_all(&serde_json::to_vec(&ended).unwrap_or_default());
            let _ = theirs.shutdown(std::net::Shutdown::Write);
        };
        let caller = adopted
            .map_err(SandboxError::at("take the command's terminal"))
            .and_then(|()| theirs.try_clone().map_err(SandboxError::at("make a socket")));
        match caller
            .and_then(|caller| Supervisor::start(context, permit, options, RunMode::Detached(caller.into())))
        {
            Ok((supervisor, _)) => supervisor.run(answer),
            Err(error) => answer(Err(error)),
        }
        let _ = context.log().map(|log| log.flush());
        0
    };
    process::fork_alone(supervise).map_err(SandboxError::at("start a supervisor for background jobs"))?;
    drop((theirs, inner));
    if let (Some(outer), Some(redactor), Some(ours)) = (outer, redactor, &ours) {
        outer.relay(redactor.stream(), ours).map_err(SandboxError::at("relay the command's terminal"))?;
    }
    let mut answer = Vec::new();
    let _ = ours.map(|mut ours| ours.read_to_end(&mut answer));
    let ended: Result<(i32, bool), (u8, String)> = serde_json::from_slice(&answer).map_err(|_| lost())?;
    ended
        .map(|(status, timed_out)| Exit { status, timed_out })
        .map_err(|(status, message)| SandboxError { status, message })
}

fn release_own_streams() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (
            rustix::stdio::dup2_stdin(&null),
            rustix::stdio::dup2_stdout(&null),
            rustix::stdio::dup2_stderr(&null),
        );
    }
}

/// This process's signals and terminal, while a command has them.
pub(crate) struct JobControl {
    inbox: Inbox,
    /// The terminal, if the command and this process are one job of it, and the group that had it.
    terminal: Option<(File, Option<Pid>)>,
    _mask: EarlierMask,
}

impl JobControl {
    pub(super) fn begin(has_terminal: bool) -> Result<Self, SandboxError> {
        let terminal = has_terminal.then(open_terminal).flatten().map(|terminal| {
            let holder =
                termios::tcgetpgrp(&terminal).ok().filter(|group| *group == rustix::process::getpgrp());
            (terminal, holder)
        });
        let signals = Signals::of(PASSED_ON);
        Ok(Self {
            _mask: signals.block(),
            inbox: Inbox::new(signals).map_err(SandboxError::at("watch for signals"))?,
            terminal,
        })
    }

    pub(crate) fn shares_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    pub(super) fn pass_on_signals(&self, control: &dyn Control) {
        while let Some(arrival) = self.inbox.take() {
            let is_one_job = self.shares_terminal() && control.hears_terminal();
            let has_reached_it = arrival.from_terminal && is_one_job;
            match arrival.signal {
                Signal::TSTP => {
                    if !has_reached_it {
                        control.signal_all(Signal::STOP);
                    }
                    // With the signal's own effect, so that the shell says "Stopped" and an orphan never stops.
                    let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::TSTP);
                    drop(Signals::of(&[Signal::TSTP]).unblock());
                    if !has_reached_it {
                        control.signal_all(Signal::CONT);
                    }
                }
                Signal::CONT if is_one_job => {}
                // When a terminal hangs up, only the session's leader is told.
                signal if has_reached_it && signal != Signal::HUP => {}
                signal => control.signal(signal),
            }
        }
    }
}

impl AsFd for JobControl {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inbox.as_fd()
    }
}

impl Drop for JobControl {
    fn drop(&mut self) {
        // What came too late for the command must not end this process before it has recorded that.
        while self.inbox.take().is_some() {}
        // A shell in the sandbox takes the terminal for its jobs, and cannot name the group to give it back to.
        if let Some((terminal, Some(holder))) = &self.terminal
            && termios::tcgetpgrp(terminal)
                .ok()
                .is_none_or(|now| rustix::process::test_kill_process_group(now).is_err())
        {
            let _quiet = Signals::of(&[Signal::TTOU]).block();
            let _ = termios::tcsetpgrp(terminal, *holder);
        }
    }
}

fn open_terminal() -> Option<File> {
    File::options().read(true).write(true).open("/dev/tty").ok()
}

/// How the network layer speaks to whoever watches the command.
pub(super) struct Watcher {
    pub(super) reporter: Arc<Reporter>,
    pub(super) control: Arc<dyn Control>,
}

impl Console for Watcher {
    fn tell(&self, line: &str) {
        self.reporter.tell(line);
    }

    fn ask(&self, question: &str) -> Option<String> {
        let mut terminal = open_terminal()?;
        termios::tcgetpgrp(&terminal).ok().filter(|group| *group == rustix::process::getpgrp())?;
        // The command must neither read the answer nor write over the question.
        self.control.signal_all(Signal::STOP);
        let answer = read_answer(&mut terminal, question);
        self.control.signal_all(Signal::CONT);
        answer.ok()
    }
}

fn read_answer(terminal: &mut File, question: &str) -> std::io::Result<String> {
    let as_found = termios::tcgetattr(&*terminal)?;
    let mut by_line = as_found.clone();
    by_line.local_modes |= LocalModes::ICANON | LocalModes::ECHO;
    by_line.input_modes |= termios::InputModes::ICRNL;
    termios::tcsetattr(&*terminal, OptionalActions::Now, &by_line)?;
    termios::tcflush(&*terminal, QueueSelector::IFlush)?;
    let mut answer = [0; 256];
    let length = terminal.write_all(question.as_bytes()).and_then(|()| terminal.read(&mut answer));
    termios::tcsetattr(&*terminal, OptionalActions::Now, &as_found)?;
    Ok(String::from_utf8_lossy(answer.get(..length?).unwrap_or_default()).trim().to_owned())
}
