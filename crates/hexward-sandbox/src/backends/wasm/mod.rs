//! The `wasm` back end: one WASI module under wasmtime, in the program `hexward-wasm`.
//!
//! That program only computes. Every call that names a file comes back here, to be judged by the plan.

mod files;
mod hook;
mod runner;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hexward_core::sandbox::{Exposure, strict_words};
use hexward_protocol::wasm::{Ending, Limits};
use hexward_settings::keys::wasm::FUEL;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};

use self::files::{Files, Note};
pub use self::hook::run as run_hook_module;
use self::runner::{Launch, Runner, Update};
use super::interface::{Backend, Progress, Readiness, Running};
use crate::error::{NOT_FOUND, REFUSED};
use crate::execution::Control;
use crate::host_env::HostEnv;
use crate::job::{Job, Shortfall};
use crate::network::Transport;
use crate::plan::secrets::Secrets;
use crate::report::Reporter;
use crate::{Checkup, Guarantee, SandboxError};

const REMEDY: &str = "The back end `wasm` runs one WASI preview 1 module: build one for wasm32-wasip1, or choose another back end.";

pub(crate) struct Wasm;

impl Backend for Wasm {
    fn name(&self) -> &'static str {
        "wasm"
    }

    fn transport(&self) -> Transport {
        Transport::Absent
    }

    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let program = job.host_env.sibling(runner::PROGRAM)?;
        job.require_accepted(self.name(), &shortfalls(&job))?;
        let runner = Runner::spawn(&program, job.streams[2].as_fd(), job.shares_terminal);
        let runner = runner.map_err(SandboxError::at("start hexward-wasm"))?;
        let (arguments, given) = (words(job.arguments)?, job.plan.resource_limits);
        let name = PathBuf::from(arguments.first().cloned().unwrap_or_default());
        let secrets = job.survey.secrets.clone();
        let mut files = Files::new(job.plan.fs_policy, job.survey, job.cwd, job.places)
            .map_err(SandboxError::at("open the root folder"))?
            .recorded_by(job.recorder.clone());
        let search_path = job.plan.environment.get(OsStr::new("PATH"));
        let launch = Launch {
            module: open_module(&name, search_path, &mut files, &job.reporter)?,
            arguments: &arguments,
            environment: &mut job.plan.environment.iter().map(|(name, value)| (&**name, &**value)),
            limits: Limits {
                fuel: fuel(job.host_env)?,
                memory_mb: given.memory_mb,
                cpu_seconds: given.cpu_seconds,
            },
            streams: job.streams.each_ref().map(AsFd::as_fd),
            places: job.places,
        };
        let runner = launch.start(runner, Some(files)).map_err(SandboxError::at("start hexward-wasm"))?;
        let process = rustix::process::pidfd_open(Pid::from_child(&runner.child), PidfdFlags::empty());
        let process = Arc::new(Process(process.map_err(SandboxError::at("watch the module"))?));
        Ok(Box::new(Module { runner, process, reporter: job.reporter, secrets, name, has_ended: false }))
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let expected = concat!("hexward-wasm ", env!("CARGO_PKG_VERSION"));
        let version =
            |program: hexward_env::program::HostProgram| program.command().arg("--version").output();
        let advice = &format!("It is an extra: {}.", hexward_env::program::how_to_install(runner::PROGRAM));
        let runner = match host_env.sibling(runner::PROGRAM).map(version) {
            Ok(Ok(said)) if said.stdout.trim_ascii() == expected.as_bytes() => {
                Checkup::sound("runner", expected)
            }
            Ok(_) => {
                Checkup::fatal("runner", "hexward-wasm does not start, or is of another version", advice)
            }
            Err(_) => Checkup::fatal("runner", "hexward-wasm is not beside hexward", advice),
        };
        let second_wall = match hexward_sys::landlock::version() {
            0 => Checkup::weak(
                "Landlock",
                "missing, so wasmtime alone confines a module",
                "Enable it in the kernel.",
            ),
            _ => Checkup::sound("Landlock", "the runner itself can open no file"),
        };
        vec![runner, second_wall]
    }
}

/// What the plan grants and a module cannot be given. It has one thread, so the limits on processes all hold.
fn shortfalls(job: &Job) -> Vec<Shortfall> {
    let has_socket = job.plan.fs_policy.grants().any(|(_, grant)| grant.exposure == Exposure::Socket);
    let lacking = [
        (Guarantee::Network, !job.plan.network_policy.allowed().is_empty(), "reach the listed hosts"),
        (Guarantee::UnixSockets, has_socket || job.all_sockets, "connect to the granted ones"),
    ];
    let wanted = lacking.into_iter().filter(|(_, is_wanted, _)| *is_wanted);
    wanted
        .map(|(name, _, what)| Shortfall(name, format!("a module has no sockets, and cannot {what}")))
        .collect()
}

/// The lowest of all files, as with every limit.
fn fuel(host_env: HostEnv) -> Result<Option<NonZeroU64>, SandboxError> {
    Ok(host_env.context.settings.values(FUEL).map_err(SandboxError::failed)?.min())
}

/// A shell command can run here if it is no more than a module's name and arguments.
fn words(arguments: &[OsString]) -> Result<Vec<OsString>, SandboxError> {
    match arguments {
        [shell, flag, end, script] if shell == "bash" && flag == "-c" && end == "--" => {
            let words = strict_words(&script.to_string_lossy()).map_err(|obstacle| {
                SandboxError::new(REFUSED, format_args!("there is no shell here to run {obstacle}. {REMEDY}"))
            })?;
            Ok(words.into_iter().map(Into::into).collect())
        }
        _ => Ok(arguments.to_vec()),
    }
}

/// A lone name is looked for on `PATH`, and first in the working folder if it ends in `.wasm`.
fn open_module(
    name: &Path,
    search_path: Option<&OsString>,
    files: &mut Files,
    reporter: &Reporter,
) -> Result<File, SandboxError> {
    let is_lone = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    let here =
        (!is_lone || name.extension().is_some_and(|ending| ending == "wasm")).then(|| name.to_path_buf());
    let listed = search_path.filter(|_| is_lone).into_iter().flat_map(std::env::split_paths);
    let mut attempts = here.into_iter().chain(listed.map(|folder| folder.join(name)));
    let mut open = |path: PathBuf| files.read(&path, &mut |note| report(reporter, note));
    match attempts.find_map(|path| Some(open(path)).filter(|opened| !matches!(opened, Err(Errno::NOENT)))) {
        Some(Ok(module)) => {
            let module = File::from(module);
            runner::vet(&module).map(|()| module).map_err(|why| unfit(name, why))
        }
        Some(Err(cause)) => Err(SandboxError::new(
            REFUSED,
            format_args!("{}: cannot be read: {}", name.display(), io::Error::from(cause)),
        )),
        None => Err(SandboxError::new(
            NOT_FOUND,
            format_args!(
                "{}: not found in the sandbox. If it exists outside, put its folder in sandbox.filesystem.allowRead.",
                name.display()
            ),
        )),
    }
}

fn unfit(name: &Path, why: &str) -> SandboxError {
    SandboxError::new(REFUSED, format_args!("{} cannot run: {why}. {REMEDY}", name.display()))
}

fn report(reporter: &Reporter, note: Note) {
    match note {
        Note::Hidden(path, obstacle) => reporter.note_stand_in(&path, &obstacle),
        Note::Refused(path, access, obstacle) => reporter.refuse_file(&path, access, &obstacle),
        Note::Parted(path) => reporter.note_parted_link(&path),
    }
}

struct Module {
    runner: Runner,
    process: Arc<Process>,
    reporter: Arc<Reporter>,
    secrets: Option<Arc<Secrets>>,
    name: PathBuf,
    has_ended: bool,
}

impl Module {
    /// Each ending gets the status that a native program's would.
    fn status(&self, ending: Ending) -> Result<i32, SandboxError> {
        match &ending {
            Ending::Exited(status) => Ok((*status).into()),
            Ending::BrokenPipe => Ok(-libc::SIGPIPE),
            Ending::OutOfMemory => Ok(-libc::SIGKILL),
            Ending::OutOfFuel => {
                self.reporter.reach_limit_of(FUEL.path);
                Ok(-libc::SIGXCPU)
            }
            Ending::Trapped(_) => {
                self.reporter.warn(format!("{}: {ending}", self.name.display()));
                Ok(-libc::SIGABRT)
            }
            Ending::Unfit(why) => Err(unfit(&self.name, why)),
            Ending::Failed(_) => Err(SandboxError::failed(format_args!("{}: {ending}", self.name.display()))),
        }
    }
}

impl Running for Module {
    fn ancestor(&self) -> u32 {
        self.runner.child.id()
    }

    fn control(&self) -> Arc<dyn Control> {
        self.process.clone()
    }

    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>) {
        // The module closes a file without a word, and whoever writes it next is somebody else.
        let is_writing = self.secrets.as_ref().is_some_and(|secrets| secrets.confirm_writes());
        let max_wait =
            self.has_ended.then_some(Duration::ZERO).or(is_writing.then_some(Duration::from_millis(10)));
        ([Some(self.runner.as_fd()), None], max_wait)
    }

    fn advance(&mut self, [channel, _]: [Readiness; 2]) -> Progress {
        self.secrets.iter().for_each(|secrets| secrets.settle_closed());
        if self.has_ended {
            return Progress::Gone;
        } else if channel == Readiness::Quiet {
            return Progress::Going;
        }
        let status = match self.runner.serve(&mut |note| report(&self.reporter, note)) {
            Update::Nothing => return Progress::Going,
            Update::MemoryRefused => {
                self.reporter.reach_limit("memoryMB");
                return Progress::Going;
            }
            Update::Ended(ending) => self.status(ending),
            Update::Died(status) => match status.ok().and_then(|status| status.signal()) {
                Some(libc::SIGXCPU) => {
                    self.reporter.reach_limit("cpuSeconds");
                    Ok(-libc::SIGXCPU)
                }
                Some(signal) => Ok(-signal),
                None => {
                    Err(SandboxError::failed("hexward-wasm ended early; see `hexward doctor --backend wasm`"))
                }
            },
        };
        self.has_ended = true;
        self.secrets.iter().for_each(|secrets| secrets.settle());
        Progress::Ended(status)
    }
}

/// A module has no handlers, so each signal has its default effect on the runner.
struct Process(OwnedFd);

impl Control for Process {
    fn signal(&self, signal: Signal) {
        let _ = rustix::process::pidfd_send_signal(&self.0, signal);
    }

    fn signal_all(&self, signal: Signal) {
        self.signal(signal);
    }
}
