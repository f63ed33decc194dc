//! All of a sandbox on the host's kernel but the making of its namespaces and mounts, which `hexward-init`
//! does itself for `native` and leaves to bwrap for `bubblewrap`.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexward_core::sandbox::{Exposure, Origin, Profile};
use hexward_env::program::HostProgram;
use hexward_protocol::init::{Order, Outgoing, Report, Request, Step};
use hexward_sys as sys;
use rustix::io::Errno;
use rustix::process::Signal;

use super::broker::{Broker, Holding, Rules};
use super::command::Command;
use super::covers::{Coverer, StandIns};
use super::diagnosis;
use super::init::{self, Failure, FirstProcess, Launched};
use super::limits::{ControlGroup, Enforcement};
use super::processes::Sharing;
use super::rights::{Landlock, Usage};
use crate::backends::interface::{Progress, Readiness, Running};
use crate::enforce::hiding::Watch;
use crate::enforce::rescan::Rescan;
use crate::execution::Control;
use crate::init_process::{self, IdleInit};
use crate::job::{Job, Shortfall};
use crate::plan::mounts;
use crate::plan::mounts::{Content, Mount};
use crate::plan::overlay_work::OverlayWork;
use crate::plan::planner::Abilities;
use crate::plan::secrets::Secrets;
use crate::report::Reporter;
use crate::{Guarantee, SandboxError};

/// A shorter command is spared the watch on its folders, which costs more than all the rest of its sandbox.
const UNWATCHED: Duration = Duration::from_millis(20);

/// What a sandbox is to be built from.
pub(crate) struct SandboxSpec<'a> {
    pub(crate) job: &'a Job<'a>,
    pub(crate) mounts: Vec<Mount<'a>>,
    pub(crate) init: &'a HostProgram,
    pub(crate) command: Command<'a>,
    pub(crate) groups: &'a [ControlGroup],
    /// For the overlays' own use, if the plan has any.
    pub(crate) overlay_work: Option<&'a OverlayWork>,
    pub(crate) terminal: Option<PathBuf>,
    pub(crate) has_broker: bool,
    pub(crate) sharing: Option<&'a Sharing>,
}

impl SandboxSpec<'_> {
    /// Has `hexward-init` build the sandbox, and start the command in it.
    pub(crate) fn launch(&self, request: &Request, descriptors: &Outgoing) -> Result<Launched, Failure> {
        // A substitute back end needs a second process.
        let idle = self.job.init.take().map_or_else(|| IdleInit::spawn(self.init), Ok);
        if let Some((quota, process)) = self.job.quota.zip(idle.as_ref().ok().and_then(IdleInit::id)) {
            quota.restrict(process);
        }
        init::launch(idle, request, descriptors, &self.command)
    }
}

fn has_broker(landlock: Landlock) -> bool {
    landlock.is_usable() && diagnosis::can_listen()
}

pub(crate) fn abilities() -> Abilities {
    let landlock = Landlock(sys::landlock::version());
    Abilities { has_broker: has_broker(landlock), closes_sockets: landlock.guards_sockets() }
}

/// Starts the job in the sandbox that `build` makes. If that `can_share`, it joins the session's processes.
pub(crate) fn start(
    mut job: Job,
    backend: &str,
    can_share: bool,
    build: impl FnOnce(&SandboxSpec) -> Result<Launched, SandboxError>,
) -> Result<Box<dyn Running>, SandboxError> {
    let init = job.host_env.sibling(init_process::PROGRAM)?;
    let landlock = Landlock(sys::landlock::version());
    let has_broker = has_broker(landlock);
    let mut enforcement = Enforcement::new(job.plan.resource_limits, job.quota)
        .map_err(SandboxError::at("make the command's cgroup"))?;
    let mut shortfalls = std::mem::take(&mut enforcement.shortfalls);
    if !has_broker && job.plan.profile == Profile::Strict {
        shortfalls
            .push(Shortfall(Guarantee::StrictProfile, "it needs the broker, which cannot run here".into()));
    }
    job.require_accepted(backend, &shortfalls)?;
    if !has_broker {
        job.reporter.warn(
            "the sandbox's broker cannot run here, so a command that changes a protected file is taken back \
             afterwards; see `hexward doctor`",
        );
    }
    job.survey.secrets.iter().filter(|_| !has_broker).for_each(|secrets| secrets.without_broker(job.steps));
    let watch = Watch::new(&job.plan.fs_policy, &job.survey);
    let rescan = (!has_broker).then(|| Rescan::begin_alone(&mut job)).transpose()?;
    let held = has_broker.then(|| Holding::new(&mut job, &init)).transpose()?;
    let overlay_work = OverlayWork::for_overlays(&job.plan.fs_policy);
    let mounts = mounts::list(&job.plan.fs_policy, &job.survey, has_broker);
    let Usage { uses, brokered } = Usage::of(&mounts, has_broker);
    let scaffolds = mounts.iter().filter(|mount| mount.content == Content::Scaffold);
    let scaffolds: Vec<PathBuf> = scaffolds.map(|mount| mount.path.into()).collect();
    let stand_ins = StandIns::among(&mounts, &job.plan.fs_policy);
    let sharing = if can_share { Sharing::find(&job, landlock) } else { Ok(None) };
    let sharing = sharing.map_err(SandboxError::at("find the session's processes"))?;
    let Launched { mut first, root, listener } = build(&SandboxSpec {
        job: &job,
        mounts,
        init: &init,
        command: Command::new(&job, landlock, held.as_ref(), &uses, &enforcement, sharing.is_some())?,
        groups: &enforcement.groups,
        overlay_work: overlay_work.as_ref(),
        terminal: job.streams.iter().filter(|_| job.shares_terminal).find_map(terminal_name),
        has_broker,
        sharing: sharing.as_ref(),
    })?;
    let mounts = first.share(sharing).map_err(SandboxError::at("keep the session's processes"))?;
    let own_root = root.try_clone().map_err(SandboxError::at("keep the sandbox's root"))?;
    let stand_ins = Arc::new(StandIns::new(own_root, stand_ins, job.reporter.clone()));
    let mut policy = job.plan.fs_policy;
    for scaffold in scaffolds {
        policy.grant(scaffold, Exposure::Text(Vec::new()), Origin::Session);
    }
    let broker = listener.zip(held).map(|(listener, held)| {
        let rules = Rules {
            policy,
            anchors: job.survey.anchors,
            repository: job.survey.repository,
            unsearched: job.survey.unsearched,
            private_folders: brokered,
            recorder: job.recorder,
            held,
            channel: first.channel.clone(),
            control: first.control(),
        };
        let mut broker = Broker::new(listener, root, rules, job.reporter.clone());
        mounts.iter().for_each(|mounts| broker.learn_namespace(Some(mounts)));
        broker
    });
    let coverer = Coverer {
        stand_ins: stand_ins.clone(),
        mounts,
        init,
        control: first.control(),
        has_broker,
        committed: std::mem::take(&mut job.survey.committed),
    };
    let hiding = Hiding { watch, coverer: Some(coverer), stand_ins, due: Some(Instant::now() + UNWATCHED) };
    Ok(Box::new(Sandbox {
        hiding: Some(hiding),
        secrets: job.survey.secrets,
        first,
        broker,
        is_listening: true,
        enforcement,
        rescan,
        _overlay_work: overlay_work,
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
    hiding: Option<Hiding>,
    secrets: Option<Arc<Secrets>>,
    first: FirstProcess,
    broker: Option<Broker>,
    is_listening: bool,
    enforcement: Enforcement,
    rescan: Option<Rescan>,
    _overlay_work: Option<OverlayWork>,
    reporter: Arc<Reporter>,
    program: OsString,
    /// Why the program could not be executed.
    failure: Option<Errno>,
}

struct Hiding {
    watch: Watch,
    /// Until the watch has it.
    coverer: Option<Coverer>,
    stand_ins: Arc<StandIns>,
    /// When to ask for the mount namespace, with which the watch starts.
    due: Option<Instant>,
}

impl Sandbox {
    /// A command that writes a secret file is watched at once, so that the next writer is told apart from it.
    fn attend_to_hiding(&mut self) {
        let is_writing = self.secrets.as_ref().is_some_and(|secrets| secrets.confirm_writes());
        let due = self.hiding.as_mut().map(|hiding| &mut hiding.due);
        if due.and_then(|due| due.take_if(|due| is_writing || *due <= Instant::now())).is_some() {
            match self.hiding.as_mut().and_then(|hiding| hiding.coverer.as_mut()?.mounts.take()) {
                Some(mounts) => self.start_watch(Some(mounts)),
                None => self.first.channel.notify(&Order::SendMountNamespace, &[]),
            }
        }
    }

    fn start_watch(&mut self, mounts: Option<OwnedFd>) {
        self.broker.iter_mut().for_each(|broker| broker.learn_namespace(mounts.as_ref()));
        if let Some(Hiding { watch, coverer, .. }) = &mut self.hiding
            && let Some(coverer) = coverer.take()
            && let Err(cause) = watch.start(Coverer { mounts, ..coverer })
        {
            self.first.control().signal_all(Signal::KILL);
            self.reporter
                .insist(format!("the command was ended: its hidden files cannot be watched: {cause}"));
        }
    }

    fn settle(&mut self) {
        self.broker.iter_mut().for_each(Broker::settle);
        self.secrets.iter().for_each(|secrets| secrets.settle());
        self.hiding.iter().for_each(|hiding| hiding.stand_ins.report_reads());
        self.rescan.iter().for_each(|rescan| rescan.inspect(&self.reporter));
    }
}

impl Running for Sandbox {
    fn ancestor(&self) -> u32 {
        self.first.pid
    }

    fn control(&self) -> Arc<dyn Control> {
        self.first.control()
    }

    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>) {
        let broker = self.broker.as_ref().filter(|_| self.is_listening);
        let due = self.hiding.as_ref().and_then(|hiding| hiding.due);
        let until_due = due.map(|due| due.saturating_duration_since(Instant::now()));
        let max_wait = broker.and_then(Broker::max_wait).into_iter().chain(until_due).min();
        ([broker.map(AsFd::as_fd), Some(self.first.channel.as_fd())], max_wait)
    }

    fn advance(&mut self, [listener, channel]: [Readiness; 2]) -> Progress {
        if let Some(broker) = &mut self.broker {
            match listener {
                Readiness::Readable => broker.serve(),
                Readiness::HungUp => self.is_listening = false,
                Readiness::Quiet => {}
            }
            broker.retry();
        }
        self.attend_to_hiding();
        if channel == Readiness::Quiet {
            return Progress::Going;
        }
        let (message, descriptors) = self.first.channel.receive().unzip();
        match message {
            Some(Report::MountNamespace) => self.start_watch(descriptors.and_then(|mut sent| sent.pop())),
            Some(Report::Failed(fault)) if fault.step == Step::Program => self.failure = Some(fault.cause()),
            Some(Report::Ended(status)) => {
                self.settle();
                self.enforcement.reached(status).into_iter().for_each(|key| self.reporter.reach_limit(key));
                let failure = self.failure.map(|cause| diagnosis::explain_program(&self.program, cause));
                return Progress::Ended(failure.map_or(Ok(status), Err));
            }
            Some(Report::Empty) | None => {
                if message.is_none() && self.first.end_orphans() {
                    self.reporter.insist(
                        "the sandbox's first process was killed, so all jobs of the session are ended".into(),
                    );
                }
                self.settle();
                // Whoever lets go of the root last takes its mounts down, and the first process has the time.
                (self.hiding, self.broker) = (None, None);
                self.first.channel.hang_up();
                return Progress::Gone;
            }
            Some(_) => {}
        }
        Progress::Going
    }
}
