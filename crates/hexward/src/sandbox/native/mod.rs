//! The `native` back end: namespaces, Landlock and a system-call filter, with no daemon, root or helper.

mod broker;
mod diagnosis;
mod filter;
mod launch;
mod layout;
mod limits;
mod rights;

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hexward_core::sandbox::{Exposure, Origin, Profile};
use rustix::io::Errno;
use rustix::process::Signal;

use self::broker::{Broker, Rules};
pub(super) use self::diagnosis::explain_program;
use self::filter::{Filter, Parts};
use self::launch::wire::{Fault, Line, Message, Step};
use self::launch::{FirstProcess, Identity, Launch, Launched};
use self::layout::{Circumstances, Layout, text};
use self::limits::Enforcement;
use self::rights::{Landlock, Rights};
use super::aftercare::Aftercare;
use super::backend::{Backend, Job, Progress, Readiness, Running};
use super::execution::Control;
use super::report::Reporter;
use super::site::Site;
use super::workshop::Workshop;
use super::{Checkup, SandboxError};
use crate::sys;
use crate::sys::process::Image;

pub(super) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn start(&self, mut job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let landlock = Landlock(sys::landlock::version());
        let has_broker = landlock.is_usable() && diagnosis::can_listen();
        if !has_broker && job.plan.profile == Profile::Strict {
            return Err(SandboxError::failed(
                "the profile `strict` needs the broker, which cannot run here; see `hexward doctor`",
            ));
        }
        if !has_broker {
            job.reporter.warn(
                "the sandbox's broker cannot run here, so new protected files are moved aside afterwards instead of \
                 refused; see `hexward doctor`",
            );
        }
        let aftercare = (!has_broker).then(|| Aftercare::begin(&mut job)).transpose()?;
        let enforcement = Enforcement::new(job.plan.resource_limits);
        enforcement.shortfalls.iter().for_each(|shortfall| job.reporter.warn(*shortfall));
        let workshop = Workshop::for_overlays(&job.plan.fs_policy);
        let terminal = job.streams.iter().filter(|_| job.shares_terminal).find_map(terminal_name);
        let circumstances = Circumstances {
            has_broker,
            overlay_work: workshop.as_ref().map(Workshop::path),
            terminal: terminal.as_deref(),
            memory_mb: job.plan.resource_limits.memory_mb,
        };
        let mut layout = Layout::new(&job.plan.fs_policy, &job.survey, &circumstances);
        let launch = describe(&job, &mut layout, landlock, has_broker, &enforcement)?;
        let launched =
            launch.start().map_err(|fault| diagnosis::explain(fault, &launch.mounts, job.arguments, job.cwd));
        let Launched { first, root, listener } = launched?;
        drop(launch);
        let mut policy = job.plan.fs_policy;
        for scaffold in layout.scaffolds {
            policy.grant(scaffold, Exposure::Text(Vec::new()), Origin::Session);
        }
        let rules = Rules {
            policy,
            anchors: job.survey.anchors,
            repository: job.survey.repository,
            private_folders: layout.brokered,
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

    fn examine(&self, _: Site) -> Vec<Checkup> {
        diagnosis::examine()
    }
}

fn describe<'a>(
    job: &'a Job,
    layout: &mut Layout,
    landlock: Landlock,
    has_broker: bool,
    enforcement: &'a Enforcement,
) -> Result<Launch<'a>, SandboxError> {
    let c_strings = |strings: &mut dyn Iterator<Item = Vec<u8>>| {
        let converted: Result<Vec<CString>, _> = strings.map(CString::new).collect();
        converted.map_err(|_| {
            SandboxError::failed("an argument or a variable holds a NUL byte, which no program can be given")
        })
    };
    let variables = &job.plan.environment;
    let environment = c_strings(
        &mut variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
    )?;
    let arguments = c_strings(&mut job.arguments.iter().map(|word| word.as_bytes().to_vec()))?;
    let program = Path::new(job.arguments.first().map_or(OsStr::new(""), OsString::as_os_str));
    let search_path = variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
    let program_candidates = match program.as_os_str().as_bytes() {
        [] => Vec::new(),
        name if name.contains(&b'/') => vec![text(program)],
        _ => search_path.map(|folder| text(folder.join(program))).collect(),
    };
    let as_script =
        [c"sh", c"-c", c"exec \"$0\" \"$@\""].map(CString::from).into_iter().chain(arguments.iter().cloned());
    let streams = job.streams.each_ref().map(AsFd::as_fd);
    Ok(Launch {
        joined: job.network.namespaces(),
        network_channel: Some(job.network.channel()),
        identity: Identity::current(),
        mounts: std::mem::take(&mut layout.mounts),
        rights: Rights::new(landlock, &layout.uses, streams, job.all_sockets),
        filter: Filter::new(Parts {
            broker: has_broker,
            strict: job.plan.profile == Profile::Strict,
            unscoped_group: job.shares_terminal && !landlock.scopes_signals(),
        }),
        control_groups: &enforcement.groups,
        limits: enforcement.per_process.clone(),
        streams,
        shares_terminal: job.shares_terminal,
        keeps_background: job.keeps_background,
        folder: text(job.cwd),
        program_candidates,
        image_as_script: Image::new(as_script.collect(), environment.clone()),
        image: Image::new(arguments, environment),
    })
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
