//! A server that the gateway starts, and talks to on its standard streams.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use hexward::permission::Level;
use hexward::sandbox::{Execution, RunOptions, Stream};
use hexward::{Answer, Error, Guard, Mode, Places, ToolCall};
use hexward_env::program::{HostProgram, host_variables};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Inbox, Server, ServerEvent};
use crate::error::FAILED;
use crate::mcp::lock;
use crate::mcp::wire::{Message, Packet, Peer, read_line};

/// From the request to end until the kill.
const KILL_DELAY: Duration = Duration::from_secs(2);

enum Process {
    Plain(Child),
    Sandboxed(Box<Execution>),
}

impl Process {
    fn status(&mut self) -> Option<u8> {
        let status = match self {
            Self::Plain(child) => child.try_wait().transpose()?.ok().and_then(|status| {
                u8::try_from(status.code().or(status.signal().map(|signal| 128 + signal))?).ok()
            }),
            Self::Sandboxed(execution) => execution.try_wait().transpose()?.ok().map(|exit| exit.code()),
        };
        Some(status.unwrap_or(FAILED))
    }

    /// A process that has been waited for is left alone, since its id may be another's by now.
    fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            match self {
                Self::Plain(child) => drop(kill_process(Pid::from_child(child), signal)),
                Self::Sandboxed(execution) => execution.kill(),
            }
        }
    }
}

pub struct StdioServer {
    input: Mutex<Option<File>>,
    process: Arc<Mutex<Process>>,
}

impl StdioServer {
    /// Starts the server as the client would have.
    pub fn start(argv: &[OsString], places: &Places, inbox: Inbox) -> io::Result<Self> {
        let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut child = HostProgram::named_by_person(program, places.cwd(), places)?
            .command()
            .args(arguments)
            .envs(host_variables(places))
            .current_dir(".")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let input = child.stdin.take().map(|pipe| OwnedFd::from(pipe).into());
        let output = child.stdout.take().map(|pipe| OwnedFd::from(pipe).into());
        Ok(Self::attend(Process::Plain(child), input, output, inbox))
    }

    /// Starts it in the sandbox.
    ///
    /// The command comes from the client's configuration, so it needs no allow rule, and the mode has no say
    /// in it. Denies and asks hold.
    pub fn start_sandboxed(
        argv: &[OsString],
        options: RunOptions,
        guard: &Guard,
        inbox: Inbox,
    ) -> Result<Self, Error> {
        let context = guard.session().clone().with_sandbox(true).with_live_mode(Mode::Default);
        let decision = guard.decide(&ToolCall::exec(argv), &context)?.decision;
        let answer = if decision.level() == Level::Ask { Answer::Nobody } else { Answer::Host };
        let permit = guard.settle(&decision, answer, &context)?;
        let options = options.stdin(Stream::Piped).stdout(Stream::Piped).stderr(Stream::Inherit);
        let mut execution = guard.sandbox()?.wrap_execution(permit, options.long_lived())?;
        let (input, output) = (execution.take_stdin(), execution.take_stdout());
        Ok(Self::attend(Process::Sandboxed(Box::new(execution)), input, output, inbox))
    }

    fn attend(process: Process, input: Option<File>, output: Option<File>, inbox: Inbox) -> Self {
        let process = Arc::new(Mutex::new(process));
        let watched = Arc::clone(&process);
        thread::spawn(move || {
            if let Some(pipe) = output {
                let mut output =
                    BufReader::with_capacity(64 << 10, Output { pipe, process: &watched, ended: false });
                while let Ok(Some(frame)) = read_line(&mut output) {
                    for part in Packet::read(frame, Peer::Server).into_parts() {
                        let _ = inbox.send(ServerEvent::Message(part));
                    }
                }
            }
            let _ = inbox.send(ServerEvent::Gone(end(&watched, KILL_DELAY)));
        });
        Self { input: Mutex::new(input), process }
    }
}

impl Server for StdioServer {
    fn send(&self, message: &Message, _: Option<&Value>) {
        let mut input = lock(&self.input);
        let line = [message.text(), "\n"].concat();
        // A server that has stopped reading can answer nothing more, and its end fails what is open.
        if input.as_mut().is_some_and(|pipe| pipe.write_all(line.as_bytes()).is_err()) {
            *input = None;
            drop(input);
            end(&self.process, KILL_DELAY);
        }
    }

    fn close_input(&self) {
        lock(&self.input).take();
    }

    fn stop(&self, grace: Duration) {
        end(&self.process, grace);
    }
}

/// Waits, then asks, then kills. Returns the status.
fn end(process: &Mutex<Process>, grace: Duration) -> u8 {
    for (timeout, signal) in [(grace, Signal::TERM), (KILL_DELAY, Signal::KILL), (KILL_DELAY, Signal::KILL)] {
        let since = Instant::now();
        while since.elapsed() < timeout {
            if let Some(status) = lock(process).status() {
                return status;
            }
            thread::sleep(Duration::from_millis(5));
        }
        lock(process).signal(signal);
    }
    FAILED
}

/// The server's output, which ends when the server does, even if a child of it keeps the pipe open.
struct Output<'a> {
    pipe: File,
    process: &'a Mutex<Process>,
    ended: bool,
}

impl Read for Output<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let wait = Timespec { tv_sec: (!self.ended).into(), tv_nsec: 0 };
            if poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&wait))? > 0 {
                return self.pipe.read(buffer);
            }
            if self.ended {
                return Ok(0);
            }
            self.ended = lock(self.process).status().is_some();
        }
    }
}
