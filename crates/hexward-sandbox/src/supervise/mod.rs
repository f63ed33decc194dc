//! Step 3: starts a command through a back end, and stays with it until its last process has gone.

mod filter;
mod foreground;
mod hints;
mod lifecycle;
mod request;
mod session;
mod start;
mod streams;
mod terminal;
mod withheld;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hexward_audit::Permit;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;

pub(crate) use self::foreground::{JobControl, run_in_foreground};
use self::lifecycle::Lifecycle;
pub(crate) use self::session::end_session;
use self::streams::Relay;
use self::withheld::Withheld;
use crate::backends::interface::{Progress, Readiness, Running};
use crate::context::Context;
use crate::execution::Control;
use crate::network::LiveNetwork;
use crate::package_caches::Lease;
use crate::quota::Claim;
use crate::recorder::Recorder;
use crate::report::Reporter;
use crate::shims::Shims;
use crate::{Execution, Exit, RunOptions, SandboxError};

/// At the time limit, how long a command has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(1);

/// Where the supervisor runs.
enum RunMode {
    Thread,
    /// In place of the calling program, with its signals and terminal.
    Foreground,
    /// In a copy of the calling program. The socket closes if that is killed.
    Detached(OwnedFd),
}

pub(crate) fn start_in_thread(
    context: &Context,
    permit: &Permit,
    options: RunOptions,
) -> Result<Execution, SandboxError> {
    let (supervisor, pipes) = Supervisor::start(context, permit, options, RunMode::Thread)?;
    let (control, (sender, ending)) = (supervisor.control.clone(), mpsc::channel());
    // For the broker, which a guest does without. An ordinary container, such as a replica's, refuses the call.
    let own_umask = (supervisor.running.ancestor() != 0).then_some(hexward_sys::process::own_umask);
    let supervise = move || match own_umask.map_or(Ok(()), |take| take()) {
        Ok(()) => supervisor.run(|ended| drop(sender.send(ended))),
        Err(cause) => {
            drop(sender.send(Err(SandboxError::at("give the supervisor a umask of its own")(cause))))
        }
    };
    std::thread::Builder::new()
        .name("hexward-sandbox".into())
        .spawn(supervise)
        .map_err(SandboxError::at("start a thread"))?;
    Ok(Execution { pipes, control, ending, outcome: None })
}

struct Supervisor {
    running: Box<dyn Running>,
    quota: Option<Claim>,
    control: Arc<dyn Control>,
    network: Option<LiveNetwork>,
    _shims: Option<Shims>,
    relays: Vec<Relay>,
    reporter: Arc<Reporter>,
    /// None for a command that runs outside.
    recorder: Option<Arc<Recorder>>,
    _package_caches: Option<Lease>,
    lifecycle: Lifecycle,
    withheld: Withheld,
    job_control: Option<JobControl>,
    /// When one of these is ready, everything in the sandbox is killed: the caller, the session, its owner.
    kill_triggers: [Option<OwnedFd>; 3],
    fired_triggers: Vec<OwnedFd>,
    deadline: Option<Instant>,
    timed_out: bool,
    keeps_background: bool,
}

impl Supervisor {
    /// Calls `on_end` when the command has ended. Returns when its background jobs have too.
    fn run(mut self, on_end: impl FnOnce(Result<Exit, SandboxError>)) {
        let mut ended = self.follow().unwrap_or_else(|| Err(crate::execution::lost()));
        if self.timed_out {
            self.reporter.reach_limit("timeoutSeconds");
            ended = ended.or(Ok(-libc::SIGKILL));
        }
        let ended = ended.map(|status| Exit { status, timed_out: self.timed_out });
        (self.deadline, self.kill_triggers[0]) = (None, None);
        if self.keeps_background {
            let lost = self.deliver(&ended);
            let ended = self.verdict(ended);
            self.recorder.iter().for_each(|recorder| recorder.finish_part());
            self.reporter.sum_up();
            on_end(self.lifecycle.record_end(ended.clone(), lost));
            // A host may wait for the end of standard error, and so for every background job.
            self.reporter.close();
            while self.follow().is_some() {}
            self.finish(&ended);
        } else {
            while self.follow().is_some() {}
            let lost = self.deliver(&ended);
            let ended = self.verdict(ended);
            let (lifecycle, network, running) = self.finish(&ended);
            let ended = lifecycle.record_end(ended, lost);
            drop((network, running));
            on_end(ended);
        }
    }

    fn verdict(&self, ended: Result<Exit, SandboxError>) -> Result<Exit, SandboxError> {
        self.recorder.iter().fold(ended, |ended, recorder| recorder.verdict(ended))
    }

    /// Passes on the output so far, and says what was kept from its reader or from the command.
    /// Returns why output was lost, if any was.
    fn deliver(&self, ended: &Result<Exit, SandboxError>) -> Option<SandboxError> {
        self.relays.iter().for_each(Relay::flush);
        self.relays.iter().filter_map(Relay::notice).for_each(|notice| self.reporter.insist(notice));
        if !ended.as_ref().is_ok_and(|exit| exit.success()) {
            self.reporter.remind();
        }
        // A command that was stopped, or whose reader has gone, missed no variable.
        let stopped = [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGPIPE, libc::SIGTERM]
            .map(|signal| 128 + signal);
        if ended
            .as_ref()
            .is_ok_and(|exit| !exit.success() && !exit.timed_out && !stopped.contains(&exit.code().into()))
        {
            self.withheld.notice().iter().for_each(|notice| self.reporter.tell(notice));
        }
        self.relays.iter().find_map(Relay::fault).map(SandboxError::failed)
    }

    fn finish(
        self,
        ended: &Result<Exit, SandboxError>,
    ) -> (Lifecycle, Option<LiveNetwork>, Box<dyn Running>) {
        self.relays.iter().for_each(Relay::flush);
        self.recorder.iter().for_each(|recorder| recorder.finish());
        self.network.iter().for_each(LiveNetwork::finish);
        self.quota
            .iter()
            .for_each(|quota| quota.report(ended.as_ref().map_or(0, |exit| exit.status), &self.reporter));
        self.reporter.sum_up();
        self.reporter.close();
        (self.lifecycle, self.network, self.running)
    }

    /// Serves the sandbox until the command ends, or with `None` until no process is left.
    fn follow(&mut self) -> Option<Result<i32, SandboxError>> {
        loop {
            let [one, other, output, errors, signals, kill_triggers @ ..] = self.wait();
            for (relay, readiness) in self.relays.iter_mut().zip([output, errors]) {
                if readiness != Readiness::Quiet {
                    relay.attend(readiness == Readiness::Readable);
                }
            }
            if let Some(job_control) = self.job_control.as_ref().filter(|_| signals != Readiness::Quiet) {
                job_control.pass_on_signals(&*self.control);
            }
            if kill_triggers.iter().any(|readiness| *readiness != Readiness::Quiet) {
                self.control.signal_all(Signal::KILL);
                // The session's pipe stays open, since its closing tells that this supervisor has finished.
                self.fired_triggers.extend(self.kill_triggers.iter_mut().filter_map(Option::take));
            }
            if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.control.signal_all(if self.timed_out { Signal::KILL } else { Signal::TERM });
                (self.deadline, self.timed_out) = (Some(Instant::now() + GRACE), true);
            }
            match self.running.advance([one, other]) {
                Progress::Going => self.recorder.iter().for_each(|recorder| recorder.attend()),
                Progress::Ended(status) => return Some(status),
                Progress::Gone => return None,
            }
        }
    }

    fn wait(&self) -> [Readiness; 8] {
        let ([one, other], max_wait) = self.running.awaited();
        let relay = |position: usize| self.relays.get(position)?.awaited();
        let [caller, session, owner] =
            self.kill_triggers.each_ref().map(|line| line.as_ref().map(AsFd::as_fd));
        let awaited: [Option<BorrowedFd>; 8] = [
            one,
            other,
            relay(0),
            relay(1),
            self.job_control.as_ref().map(AsFd::as_fd),
            caller,
            session,
            owner,
        ];
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let recording = self.recorder.as_ref().and_then(|recorder| recorder.max_wait());
        let timeout = left
            .into_iter()
            .chain(max_wait)
            .chain(recording)
            .min()
            .and_then(|time| Timespec::try_from(time).ok());
        let mut events: Vec<PollFd> =
            awaited.iter().flatten().map(|descriptor| PollFd::new(descriptor, PollFlags::IN)).collect();
        // After an interruption nothing is ready, and the loop comes round again.
        let _ = rustix::event::poll(&mut events, timeout.as_ref());
        let mut results = events.iter().map(PollFd::revents);
        awaited.map(|descriptor| match descriptor.and_then(|_| results.next()) {
            Some(flags) if flags.contains(PollFlags::IN) => Readiness::Readable,
            Some(flags) if !flags.is_empty() => Readiness::HungUp,
            _ => Readiness::Quiet,
        })
    }
}
