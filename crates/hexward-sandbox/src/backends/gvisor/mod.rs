//! The `gvisor` back end: runsc answers the command's system calls in place of the host's kernel. No daemon runs.

mod bundle;

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use hexward_core::sandbox::Exposure;
use hexward_env::program::HostProgram;
use hexward_settings::keys::Key;
use hexward_settings::keys::gvisor::{KEEP_WARM, PLATFORM, PROGRAM};

use super::guest;
use super::guest::container::{Engine, Stage};
use super::guest::{InstanceSpec, Lease, Program, Setup, container};
use super::interface::{Backend, Running};
use crate::host_env::HostEnv;
use crate::job::{Job, Shortfall};
use crate::network::Transport;
use crate::plan::mounts::Mount;
use crate::{Checkup, Guarantee, SandboxError};

/// The agent ends when its input does, and runsc then clears up.
const GRACE: Duration = Duration::from_secs(5);
/// gVisor counts all of a user's threads against the limit, the agent's too.
const AGENT_THREADS: u64 = 4;

pub(crate) struct Gvisor;

impl Backend for Gvisor {
    fn name(&self) -> &'static str {
        Runsc::NAME
    }

    fn transport(&self) -> Transport {
        Transport::Guest
    }

    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let mut runsc = Runsc::find(job.host_env)?;
        let mut shortfalls = container::shortfalls(&job);
        if job.plan.resource_limits.memory_mb.is_some() && runsc.is_rootless {
            shortfalls
                .push(Shortfall(Guarantee::MemoryLimit, "rootless runsc makes no control group".into()));
        }
        job.require_accepted(self.name(), &shortfalls)?;
        let mut grants = job.plan.fs_policy.grants();
        runsc.opens_sockets = job.all_sockets || grants.any(|(_, grant)| grant.exposure == Exposure::Socket);
        drop(grants);
        container::start(runsc, job)
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let examined = || {
            let runsc = Runsc::find(host_env)?;
            host_env.sibling(guest::AGENT)?;
            let (version, lists_folders) = runsc.try_out(host_env)?;
            let memory = "rootless runsc makes no control group, so memoryMB cannot be enforced";
            let weakness =
                Checkup::weak("limits", memory, "Use the back end `native` or `docker` for that limit.");
            let engine =
                Checkup::sound("engine", format!("{version}, by {}", runsc.program.path().display()));
            let age =
                "this runsc lacks a flag of `statx` that `ls` and `stat` use, so they fail on a named path";
            let age = (!lists_folders).then(|| Checkup::weak("version", age, "Install a current gVisor."));
            Ok([engine].into_iter().chain(age).chain(runsc.is_rootless.then_some(weakness)).collect())
        };
        examined().unwrap_or_else(|error| vec![container::broken("gvisor", &error)])
    }
}

#[derive(Debug)]
struct Runsc {
    program: HostProgram,
    platform: Option<String>,
    is_rootless: bool,
    /// Whether commands may connect to the host's Unix sockets that they see.
    opens_sockets: bool,
}

impl Runsc {
    fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        let named = host_env.path_setting(PROGRAM)?;
        let program = host_env.program(named.as_deref().unwrap_or("runsc".as_ref()));
        let program = program.ok_or_else(|| {
            let fault = named
                .map_or("runsc is not on PATH".into(), |named| format!("{} does not exist", named.display()));
            SandboxError::failed(format_args!(
                "{fault}. Install gVisor (the package runsc), or set {PROGRAM}."
            ))
        })?;
        let is_rootless = !rustix::process::geteuid().is_root();
        Ok(Self { program, platform: host_env.setting(PLATFORM)?, is_rootless, opens_sockets: false })
    }

    /// The program and its flags, with its state in the working folder.
    fn words(&self, has_control_group: bool, verb: &[&str]) -> Vec<OsString> {
        let sockets = if self.opens_sockets { "--host-uds=all" } else { "--host-uds=create" };
        // Raw sockets let the agent see refused connections. Commands lack the capability.
        let flags = ["--root=state", "--network=none", "--net-raw", "--overlay2=none", sockets].into_iter();
        let flags = flags.chain(self.is_rootless.then_some("--rootless"));
        let flags = flags.chain((!has_control_group).then_some("--ignore-cgroups")).map(OsString::from);
        let platform = self.platform.as_ref().map(|platform| format!("--platform={platform}").into());
        [self.program.path().into()]
            .into_iter()
            .chain(flags)
            .chain(platform)
            .chain(verb.iter().map(Into::into))
            .collect()
    }

    /// Starts a sandbox with this version's flags, and returns the version and whether `ls` works.
    fn try_out(&self, host_env: HostEnv) -> Result<(String, bool), SandboxError> {
        let folder = tempfile::tempdir().map_err(SandboxError::at("make a temporary folder"))?;
        let output = |verb: &[&str]| {
            let mut command = self.program.command();
            command.args(self.words(false, verb).into_iter().skip(1)).current_dir(&folder);
            // Run by root, runsc makes nobody the owner of its streams, and that must not be the machine's /dev/null.
            command.stdin(Stdio::piped()).envs(container::engine_environment(host_env));
            let output = command.output().map_err(|error| self.explain(&error.to_string()))?;
            match output.status.success() {
                true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
                false => Err(self.explain(&guest::quoted(&String::from_utf8_lossy(&output.stderr)))),
            }
        };
        let listed = output(&["do", "sh", "-c", "ls -d / || true"])?;
        Ok((guest::quoted(output(&["--version"])?.lines().next().unwrap_or_default()), listed.trim() == "/"))
    }

    fn explain(&self, said: &str) -> SandboxError {
        let remedy = match self.is_rootless {
            _ if said.contains("flag provided but not defined") => "Install a gVisor of December 2022 or later.".into(),
            _ if said.contains("platform") => format!("Correct or remove {PLATFORM}."),
            true => "Rootless runsc needs user namespaces; `hexward doctor --backend native` says how to allow them.".into(),
            false => "Check that `runsc do true` works, or choose another back end.".into(),
        };
        SandboxError::failed(format_args!(
            "runsc cannot start the sandbox: {}. {remedy}",
            said.trim_end_matches('.')
        ))
    }
}

impl Engine for Runsc {
    const NAME: &str = "gvisor";
    const KEEP_WARM: Key<u64> = KEEP_WARM;

    fn has_image(&self) -> bool {
        false
    }

    fn fingerprint(&self) -> String {
        format!("{self:?}")
    }

    fn instance_spec(&self, job: &Job, stage: &Stage) -> Result<InstanceSpec, SandboxError> {
        let (name, memory) = (container::name_of(&stage.folder), job.plan.resource_limits.memory_mb);
        let memory = memory.filter(|_| !self.is_rootless);
        bundle::write(stage, &name, memory).map_err(SandboxError::at("write gVisor's bundle"))?;
        let mut arguments = vec![job.host_env.sibling(guest::AGENT)?.path().into(), "layered".into()];
        // The host's own folders lie in the root, and may change while a sandbox is kept warm.
        arguments.extend(self.words(memory.is_some(), &["--file-access=shared", "run", &name]));
        Ok(InstanceSpec {
            programs: vec![Program { arguments, ..Program::default() }],
            environment: container::engine_environment(job.host_env),
            grace: GRACE,
            cleanup: vec![self.words(memory.is_some(), &["delete", "--force", &name])],
            ..InstanceSpec::default()
        })
    }

    fn mend(&mut self, said: &str, _: &[Mount]) -> Result<(), SandboxError> {
        // Another command may have been moving the file just then.
        said.contains(hexward_protocol::guest::mounts::UNMOUNTABLE)
            .then_some(())
            .ok_or_else(|| self.explain(said))
    }

    fn prepare(&self, job: &Job, _: &Lease) -> Result<Setup, SandboxError> {
        let process_limit =
            job.guest_limits().processes.map(|count| count.get().saturating_add(AGENT_THREADS));
        Ok(Setup { process_limit, keeps_signal_keys: true, ..Setup::default() })
    }
}
