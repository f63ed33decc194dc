//! All of a sandbox on the host's kernel but the making of its namespaces and mounts, which hexward does itself
//! for `native` and leaves to bwrap for `bubblewrap`.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hexward_core::sandbox::{Exposure, Origin, Profile};
use rustix::io::Errno;
use rustix::process::Signal;

use super::broker::{Broker, Rules};
use super::diagnosis;
use super::errand::Errand;
use super::launch::wire::{Fault, Line, Message, Step};
use super::launch::{FirstProcess, Launched};
use super::limits::{ControlGroup, Enforcement};
use super::rights::{Landlock, Usage};
use crate::sandbox::aftercare::Aftercare;
use crate::sandbox::backend::{Job, Progress, Readiness, Running, Shortfall};
use crate::sandbox::execution::Control;
use crate::sandbox::mounts::{self, Content, Mount};
use crate::sandbox::report::Reporter;
use crate::sandbox::workshop::Workshop;
use crate::sandbox::{Guarantee, SandboxError};
use crate::sys;

/// What a sandbox is to be built from.
pub(in crate::sandbox) struct Blueprint<'a> {
    pub(in crate::sandbox) job: &'a Job<'a>,
    pub(in crate::sandbox) mounts: Vec<Mount<'a>>,
    pub(in crate::sandbox) errand: Errand,
    pub(in crate::sandbox) groups: &'a [ControlGroup],
    /// For the overlays' own use, if the plan has any.
    pub(in crate::sandbox) workshop: Option<&'a Workshop>,
    pub(in crate::sandbox) terminal: Option<PathBuf>,
}

/// Starts the job in the sandbox that `build` makes.
pub(in crate::sandbox) fn start(
    mut job: Job,
    backend: &str,
    build: impl FnOnce(&Blueprint) -> Result<Launched, SandboxError>,
) -> Result<Box<dyn Running>, SandboxError> {
    let landlock = Landlock(sys::landlock::version());
    let has_broker = landlock.is_usable() && diagnosis::can_listen();
    let mut enforcement = Enforcement::new(job.plan.resource_limits);
    let mut shortfalls = std::mem::take(&mut enforcement.shortfalls);
    if !has_broker && job.plan.profile == Profile::Strict {
        shortfalls
            .push(Shortfall(Guarantee::StrictProfile, "it needs the broker, which cannot run here".into()));
    }
    job.concede(backend, &shortfalls)?;
    if !has_broker {
        job.reporter.warn(
            "the sandbox's broker cannot run here, so new protected files are moved aside afterwards instead of \
             refused; see `hexward doctor`",
        );
    }
    let aftercare = (!has_broker).then(|| Aftercare::begin_alone(&mut job)).transpose()?;
    let workshop = Workshop::for_overlays(&job.plan.fs_policy);
    let mounts = mounts::list(&job.plan.fs_policy, &job.survey, has_broker);
    let Usage { uses, brokered } = Usage::of(&mounts, has_broker);
    let scaffolds = mounts.iter().filter(|mount| mount.content == Content::Scaffold);
    let scaffolds: Vec<PathBuf> = scaffolds.map(|mount| mount.path.into()).collect();
    let Launched { first, root, listener } = build(&Blueprint {
        job: &job,
        mounts,
        errand: Errand::new(&job, landlock, has_broker, uses, enforcement.per_process)?,
        groups: &enforcement.groups,
        workshop: workshop.as_ref(),
        terminal: job.streams.iter().filter(|_| job.shares_terminal).find_map(terminal_name),
    })?;
    let mut policy = job.plan.fs_policy;
    for scaffold in scaffolds {
        policy.grant(scaffold, Exposure::Text(Vec::new()), Origin::Session);
    }
    let rules = Rules {
        policy,
        anchors: job.survey.anchors,
        repository: job.survey.repository,
        private_folders: brokered,
    };
    Ok(Box::new(Sandbox {
        first,
        broker: listener.map(|listener| Broker::new(listener, root, rules, job.reporter.clone())),
        is_listening: true,
        enforcement,
        aftercare,
        _workshop: workshop,
        reporter: job.reporter,
        program: job.arguments.first().cloned().unwrap_or_default(),
        failure: None,
    }))
}

fn terminal_name(stream: impl AsFd) -> Option<PathBuf> {
    let name = rustix::termios::ttyname(stream, Vec::new()).ok()?;
    Some(OsStr::from_bytes(name.as_bytes()).into())
}

/// Fields are dropped in this order, so no process is left when what it used is removed.
struct Sandbox {
    first: FirstProcess,
    broker: Option<Broker>,
    is_listening: bool,
    enforcement: Enforcement,
    aftercare: Option<Aftercare>,
    _workshop: Option<Workshop>,
    reporter: Arc<Reporter>,
    program: OsString,
    /// Why the program could not be executed.
    failure: Option<Errno>,
}

impl Sandbox {
    fn settle(&mut self) {
        self.broker.iter_mut().for_each(Broker::settle);
        self.aftercare.iter().for_each(|aftercare| aftercare.inspect(&self.reporter));
    }
}

impl Running for Sandbox {
    fn ancestor(&self) -> u32 {
        self.first.pid.as_raw_pid() as u32
    }

    fn control(&self) -> Arc<dyn Control> {
        self.first.line.clone()
    }

    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>) {
        let broker = self.broker.as_ref().filter(|_| self.is_listening);
        ([broker.map(AsFd::as_fd), Some(self.first.line.as_fd())], broker.and_then(Broker::patience))
    }

    fn may_linger(&self) -> bool {
        self.aftercare.is_none()
    }

    fn advance(&mut self, [listener, line]: [Readiness; 2]) -> Progress {
        if let Some(broker) = &mut self.broker {
            match listener {
                Readiness::Readable => broker.serve(),
                Readiness::HungUp => self.is_listening = false,
                Readiness::Quiet => {}
            }
            broker.retry();
        }
        if line == Readiness::Quiet {
            return Progress::Going;
        }
        match self.first.line.receive().map(|(message, _)| message) {
            Some(Message::Failed(Fault { step: Step::Program, cause, .. })) => self.failure = Some(cause),
            Some(Message::Ended(status)) => {
                self.settle();
                self.enforcement.reached(status).into_iter().for_each(|key| self.reporter.reach_limit(key));
                let failure = self.failure.map(|cause| diagnosis::explain_program(&self.program, cause));
                return Progress::Ended(failure.map_or(Ok(status), Err));
            }
            Some(Message::Empty) | None => {
                self.settle();
                // Whoever lets go of the root last takes its mounts down, and the first process has the time.
                self.broker = None;
                self.first.line.hang_up();
                return Progress::Gone;
            }
            Some(_) => {}
        }
        Progress::Going
    }
}

impl Control for Line {
    fn signal(&self, signal: Signal) {
        self.send(Message::Signal(signal), &[]);
    }

    fn signal_all(&self, signal: Signal) {
        self.send(Message::SignalAll(signal), &[]);
    }
}
