//! A running command, and how it ended.

use std::fs::File;
use std::io::Read;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};

use rustix::process::Signal;

use crate::SandboxError;

/// The way to a running sandbox's processes, from any thread.
pub(crate) trait Control: Send + Sync {
    /// Signals the command, as a user would.
    fn signal(&self, signal: Signal);

    /// Signals every process in the sandbox.
    fn signal_all(&self, signal: Signal);

    /// Runs a program in the sandbox that can look at other commands' processes too. It answers on the socket.
    fn run_beside(&self, _program: String, _arguments: Vec<String>, _answers: BorrowedFd<'_>) {}

    /// Whether the signals of this process's terminal reach the command by themselves.
    fn hears_terminal(&self) -> bool {
        true
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// Its status or, if negative, the signal that ended it.
    pub(crate) status: i32,
    pub(crate) timed_out: bool,
}

impl Exit {
    /// The status as a shell gives it: 128 and the number for a signal, and 124 at the time limit.
    pub fn code(self) -> u8 {
        if self.timed_out { 124 } else { self.signal().map_or(self.status, |signal| 128 + signal) as u8 }
    }

    /// Whether that status is 0.
    pub fn success(self) -> bool {
        self.code() == 0
    }

    /// The signal that ended it.
    pub fn signal(self) -> Option<i32> {
        (self.status < 0).then_some(-self.status)
    }

    /// Whether it was ended at its time limit.
    pub fn timed_out(self) -> bool {
        self.timed_out
    }
}

/// How a command ended, and what it wrote to its piped streams. Nothing in it has been redacted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output, up to 64 MiB.
    pub stdout: Vec<u8>,
    /// Its standard error, up to 64 MiB.
    pub stderr: Vec<u8>,
}

/// A command in the sandbox. Dropping this while it runs kills it, with all that it started.
pub struct Execution {
    pub(crate) pipes: [Option<File>; 3],
    pub(crate) control: Arc<dyn Control>,
    pub(crate) ending: Receiver<Result<Exit, SandboxError>>,
    pub(crate) outcome: Option<Result<Exit, SandboxError>>,
}

impl Execution {
    /// Its standard input, if that is piped.
    pub fn take_stdin(&mut self) -> Option<File> {
        self.pipes[0].take()
    }

    /// Its standard output, if that is piped.
    pub fn take_stdout(&mut self) -> Option<File> {
        self.pipes[1].take()
    }

    /// Its standard error, if that is piped.
    pub fn take_stderr(&mut self) -> Option<File> {
        self.pipes[2].take()
    }

    /// Kills it, with all that it started.
    pub fn kill(&self) {
        self.control.signal_all(Signal::KILL);
    }

    /// Closes its input, unless that has been taken, and waits until it has ended.
    pub fn wait(&mut self) -> Result<Exit, SandboxError> {
        drop(self.take_stdin());
        self.outcome.get_or_insert_with(|| self.ending.recv().unwrap_or_else(|_| Err(lost()))).clone()
    }

    /// How it ended, if it has.
    pub fn try_wait(&mut self) -> Result<Option<Exit>, SandboxError> {
        if self.outcome.is_none() {
            self.outcome = match self.ending.try_recv() {
                Err(TryRecvError::Empty) => None,
                received => Some(received.unwrap_or_else(|_| Err(lost()))),
            };
        }
        self.outcome.clone().transpose()
    }

    /// Collects what it writes to its piped streams, and waits until it has ended.
    pub fn wait_with_output(mut self) -> Result<Output, SandboxError> {
        drop(self.take_stdin());
        let (output, errors) = (self.take_stdout(), self.take_stderr());
        let (stdout, stderr) = std::thread::scope(|scope| {
            let stderr = scope.spawn(|| collect(errors));
            (collect(output), stderr.join().unwrap_or_default())
        });
        Ok(Output { exit: self.wait()?, stdout, stderr })
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        if matches!(self.try_wait(), Ok(None)) {
            self.kill();
            self.pipes = Default::default();
            let _ = self.wait();
        }
    }
}

impl std::fmt::Debug for Execution {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Execution").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}

pub(crate) fn lost() -> SandboxError {
    SandboxError::failed("the sandbox's supervisor ended early, and the command with it")
}

fn collect(pipe: Option<File>) -> Vec<u8> {
    const MOST: u64 = 64 << 20;
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        // A pipe fails only by ending.
        let _ = (&mut pipe).take(MOST).read_to_end(&mut bytes);
        let _ = std::io::copy(&mut pipe, &mut std::io::sink());
    }
    bytes
}
