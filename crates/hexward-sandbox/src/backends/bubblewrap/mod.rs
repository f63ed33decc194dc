//! The `bubblewrap` back end: the system's bwrap makes the namespaces, and mounts what a command may see.
//!
//! ```text
//! supervisor ── hexward-init ── bwrap ── hexward-init (pid 1) ── command
//! ```
//!
//! From its first process on, the sandbox is the same as `native`'s, and needs no capability inside.

mod arguments;
mod covers;
mod program;

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::PathBuf;

use hexward_protocol::init::{Outgoing, PATH_IN_BWRAP, Request, Setup};

use self::arguments::Arguments;
use self::program::Program;
use super::interface::{Backend, Running};
use super::native::command::Command;
use super::native::init::{self, Launched};
use super::native::sandbox::SandboxSpec;
use super::native::{diagnosis, layout, sandbox};
use crate::host_env::HostEnv;
use crate::init_process::{self, IdleInit};
use crate::job::Job;
use crate::plan::planner::Abilities;
use crate::{Checkup, SandboxError};

pub(crate) struct Bubblewrap;

impl Backend for Bubblewrap {
    fn name(&self) -> &'static str {
        "bubblewrap"
    }

    fn uses_init(&self) -> bool {
        true
    }

    fn abilities(&self) -> Abilities {
        sandbox::abilities()
    }

    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let program = Program::find(job.host_env)?;
        sandbox::start(job, self.name(), false, |spec| build(&program, spec))
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let program = match trial(host_env) {
            Ok(program) => program,
            Err(error) => return vec![Checkup::fatal("bwrap", error.message, "Or choose another back end.")],
        };
        let works = format!("{} makes the namespaces and the mounts", program.path.display());
        let checkup = if program.offers("--overlay") {
            Checkup::sound("bwrap", works)
        } else {
            let message = format!("{works}, but no overlay, so the host's package downloads do not show");
            Checkup::weak("bwrap", message, "Install bubblewrap 0.11 or later.")
        };
        [vec![checkup], diagnosis::walls()].concat()
    }
}

/// Builds the sandbox in place of `native`, which may not. `None` if a back end was named, or bwrap may not either.
pub(crate) fn substitute(spec: &SandboxSpec) -> Option<Result<Launched, SandboxError>> {
    let (job, announce) = (spec.job, spec.job.on_substitution?);
    let program = trial(job.host_env).ok()?;
    let substitute = || {
        announce(Bubblewrap.name(), "hexward may not make user namespaces here")?;
        if !job.is_only_command {
            File::create(marker(job.host_env)).map_err(SandboxError::at("note the session's back end"))?;
        }
        build(&program, spec)
    };
    Some(substitute())
}

/// Whether an earlier command of the session had to use bwrap, whose namespaces the next may join.
pub(crate) fn has_substituted(host_env: HostEnv) -> bool {
    marker(host_env).exists()
}

fn marker(host_env: HostEnv) -> PathBuf {
    host_env.places().session_dir(host_env.session()).join("bubblewrap")
}

/// What to say in place of the fatal finding that hexward may not make namespaces, if bwrap would step in.
pub(crate) fn examine_as_substitute(host_env: HostEnv, native: &Checkup) -> Option<Checkup> {
    let is_wanted = native.is_fatal && host_env.context.config.backend.is_none();
    let program = is_wanted.then(|| trial(host_env).ok())??;
    let message = format!(
        "hexward may not make them, so commands use the back end `bubblewrap` ({}), which starts more slowly",
        program.path.display()
    );
    Some(Checkup::weak(native.subject, message, native.advice.clone()?))
}

fn build(program: &Program, spec: &SandboxSpec) -> Result<Launched, SandboxError> {
    let (job, (mounts, covers)) = (spec.job, covers::part(&spec.mounts));
    let arguments =
        Arguments::new(program, spec.init, job.network.namespaces().is_some()).with_mounts(&mounts, spec)?;
    let mut descriptors = Outgoing::default();
    let setup =
        init::setup(layout::covering(&covers, Some(spec)), Some(job.network), spec.groups, &mut descriptors);
    let request = Request::Bubblewrap(setup, arguments.to_message(job.shares_terminal, &mut descriptors));
    spec.launch(&request, &descriptors)
        .map_err(|failure| diagnosis::explain(&failure, &request, job.arguments, job.cwd))
}

/// Builds a sandbox with little in it.
fn trial(host_env: HostEnv) -> Result<Program, SandboxError> {
    let (program, init) = (Program::find(host_env)?, host_env.sibling(init_process::PROGRAM)?);
    let null = fs::File::open("/dev/null").map_err(SandboxError::at("open /dev/null"))?;
    let arguments = Arguments::new(&program, &init, false).with_system_only();
    let mut descriptors = Outgoing::default();
    let setup = Setup { mounts: layout::covering(&[], None), ..Setup::default() };
    let request = Request::Bubblewrap(setup, arguments.to_message(false, &mut descriptors));
    init::launch(
        IdleInit::spawn(&init),
        &request,
        &descriptors,
        &Command::trial(PATH_IN_BWRAP, null.as_fd()),
    )
    .map_err(|failure| {
        let (problem, advice) = diagnosis::describe(&failure, &request);
        SandboxError::failed(format_args!("{problem}. {advice}"))
    })?;
    Ok(program)
}
