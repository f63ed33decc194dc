//! The `bubblewrap` back end: the system's bwrap makes the namespaces, and mounts what a command may see.
//!
//! ```text
//! supervisor ── bwrap ── hexward sandbox-init (pid 1) ── command
//! ```
//!
//! From its first process on, the sandbox is the same as `native`'s, and needs no capability inside.

mod arguments;
mod finisher;
mod inside;
mod launch;
mod program;

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::PathBuf;

use self::arguments::Arguments;
pub use self::inside::sandbox_init;
use self::launch::{Begun, Failure, Order};
use self::program::Program;
use super::interface::{Backend, Record, Running};
use super::native::diagnosis;
use super::native::errand::Errand;
use super::native::launch::Launched;
use super::native::launch::wire::Step;
use super::native::layout;
use super::native::sandbox;
use super::native::sandbox::SandboxSpec;
use crate::host_env::HostEnv;
use crate::job::Job;
use crate::{Checkup, SandboxError};

pub(crate) struct Bubblewrap;

impl Backend for Bubblewrap {
    fn name(&self) -> &'static str {
        "bubblewrap"
    }

    fn start(&self, job: Job, record: Record) -> Result<Box<dyn Running>, SandboxError> {
        let program = Program::find(job.host_env)?;
        sandbox::start(job, self.name(), |spec| build(&program, spec, record))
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
        build(&program, spec, &|| Ok(()))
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

fn build(program: &Program, spec: &SandboxSpec, record: Record) -> Result<Launched, SandboxError> {
    let (job, (mounts, covers)) = (spec.job, finisher::part(&spec.mounts));
    let arguments = Arguments::new(program, job.host_env, job.network.namespaces().is_some())?;
    let order = Order {
        program,
        arguments: arguments.with_mounts(&mounts, spec)?,
        covers: layout::covering(&covers, Some(spec)),
        errand: &spec.errand,
        streams: job.streams.each_ref().map(AsFd::as_fd),
        groups: spec.groups,
        network: Some(job.network),
        shares_terminal: job.shares_terminal,
        is_own_program: job.host_env.is_own_program,
    };
    let explain = |failure| match failure {
        // `native`'s remedy for the namespaces would mislead.
        Failure::Inside(fault) if fault.step != Step::Namespaces => {
            diagnosis::explain(fault, &order.covers, job.arguments, job.cwd)
        }
        _ => SandboxError::failed(format_args!("the command did not run: {}", describe(&failure))),
    };
    let begun = launch::begin(&order).map_err(explain)?;
    record()?;
    begun.release().map_err(explain)
}

/// Builds a sandbox with little in it.
fn trial(host_env: HostEnv) -> Result<Program, SandboxError> {
    let program = Program::find(host_env)?;
    let null = fs::File::open("/dev/null").map_err(SandboxError::at("open /dev/null"))?;
    let begun = launch::begin(&Order {
        program: &program,
        arguments: Arguments::new(&program, host_env, false)?.with_system_only(),
        covers: layout::covering(&[], None),
        errand: &Errand::trial(arguments::INIT),
        streams: [null.as_fd(); 3],
        groups: &[],
        network: None,
        shares_terminal: false,
        is_own_program: host_env.is_own_program,
    });
    begun.and_then(Begun::release).map_err(|failure| SandboxError::failed(describe(&failure)))?;
    Ok(program)
}

fn describe(failure: &Failure) -> String {
    match failure {
        Failure::Bwrap(words)
            if ["namespace", "uid map", "RTM_NEWADDR"].iter().any(|sign| words.contains(sign)) =>
        {
            format!(
                "bwrap may not make user namespaces ({words}). On Ubuntu, install apparmor-profiles and load its \
                 bwrap-userns-restrict; `hexward doctor --backend native` has the remedy for other machines."
            )
        }
        Failure::Bwrap(words) => {
            format!("bwrap failed ({words}). Install a later version, or choose another back end.")
        }
        Failure::Outside(cause) => format!("bwrap's sandbox cannot be started and connected ({cause})."),
        Failure::Inside(fault) => {
            format!("the sandbox failed at the step \"{:?}\" ({}).", fault.step, fault.cause)
        }
    }
}
