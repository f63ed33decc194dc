//! What Docker and gVisor have in common: a container of bind mounts, with the agent as its first process.

mod covers;
mod identity;
mod stage;

use std::ffi::OsString;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hexward_core::sandbox::Profile;
use hexward_protocol::unix::short_path;
use hexward_settings::keys::Key;
use hexward_settings::keys::sandbox::DEFAULT_KEEP_WARM_SECONDS;

use self::covers::{CoverGuard, Reads};
pub(crate) use self::stage::{Attachment, Source, Stage};
use super::{Host, Instance, InstanceSpec, Lease, Setup};
use crate::backends::interface::Running;
use crate::enforce::hiding::Watch;
use crate::enforce::rescan::Rescan;
use crate::host_env::HostEnv;
use crate::job::{Job, Shortfall};
use crate::plan::mounts;
use crate::plan::mounts::Mount;
use crate::plan::secrets::Secrets;
use crate::quota::Claim;
use crate::report::Reporter;
use crate::{Checkup, Guarantee, SandboxError};

/// The agent's program and arguments, in the container.
pub(crate) const AGENT_WORDS: [&str; 3] = ["/run/hexward-guest", "serve", "/run/hexward-link/agent.sock"];
const SOCKET: &str = "agent.sock";
/// Where the agent makes its socket, in the instance's folder.
const LINK: &str = "link";

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
const MOST_ATTEMPTS: usize = 4;

/// What differs between the engines of containers.
pub(crate) trait Engine {
    const NAME: &str;
    /// Whether the agent and its commands are processes of the host, in control groups that the engine makes.
    const HAS_OWN_GROUPS: bool = false;
    /// The key that says for how long an idle container is kept.
    const KEEP_WARM: Key<u64>;

    /// Whether an image provides the system's folders and the toolchains.
    fn has_image(&self) -> bool;

    /// All that its recipe depends on, besides the mounts and the limits.
    fn fingerprint(&self) -> String;

    fn instance_spec(&self, job: &Job, stage: &Stage) -> Result<InstanceSpec, SandboxError>;

    /// The container did not start, and the engine said this. Returns if another attempt may go better.
    fn mend(&mut self, said: &str, mounts: &[Mount]) -> Result<(), SandboxError>;

    /// The last step before a command starts.
    fn prepare(&self, job: &Job, lease: &Lease) -> Result<Setup, SandboxError>;
}

/// What no container enforces.
pub(crate) fn shortfalls(job: &Job) -> Vec<Shortfall> {
    let strict = || Shortfall(Guarantee::StrictProfile, "only the native broker can allow one exec".into());
    (job.plan.profile == Profile::Strict).then(strict).into_iter().collect()
}

pub(crate) fn start<E: Engine>(mut engine: E, mut job: Job) -> Result<Box<dyn Running>, SandboxError> {
    let secrets = job.survey.secrets.clone();
    secrets.iter().for_each(|secrets| secrets.without_broker(job.steps));
    let mut watch = Watch::new(&job.plan.fs_policy, &job.survey);
    let rescan = Rescan::begin(&mut job)?;
    let agent = job.host_env.sibling(super::AGENT)?.path().to_owned();
    let keep_warm =
        Duration::from_secs(job.host_env.setting(E::KEEP_WARM)?.unwrap_or(DEFAULT_KEEP_WARM_SECONDS));
    let mounts = stage::shown(mounts::list(&job.plan.fs_policy, &job.survey, false), engine.has_image());
    let limits = job.plan.resource_limits;
    let quota = job.quota.map(Claim::limits);
    let terms = format!("{} {:?} {:?} {quota:?}", engine.fingerprint(), limits.memory_mb, limits.processes);
    let mut trouble = String::new();
    for _ in 0..MOST_ATTEMPTS {
        let mut stamps = None;
        let covered = covers::covered(&mounts);
        let fingerprint = identity::fingerprint(&terms, &agent, &mounts);
        let lease = Instance::of(&job, E::NAME, &fingerprint, keep_warm).lease(|folder| {
            stamps = Some(identity::Stamps::take(&mounts)?);
            let stage = Stage::build(folder, &mounts, &agent, engine.has_image());
            let stage = stage.map_err(SandboxError::at("prepare the container's mounts"))?;
            Ok(InstanceSpec { leftovers: stage.leftovers.clone(), ..engine.instance_spec(&job, &stage)? })
        })?;
        let Some(connection) = dial(&lease) else {
            trouble = lease.destroy();
            if lease.is_fresh() {
                engine.mend(&trouble, &mounts)?;
            }
            continue;
        };
        if let Some(moved) = stamps.as_ref().and_then(identity::Stamps::first_moved) {
            trouble = format!("{} was changed each time while the container started", moved.display());
            lease.destroy();
            continue;
        }
        if let Some((quota, agent)) =
            job.quota.filter(|_| E::HAS_OWN_GROUPS).zip(hexward_sys::process::peer_of(connection.as_fd()))
        {
            quota.use_container(agent);
        }
        let setup = engine.prepare(&job, &lease)?;
        lease.ready();
        let has_memory_limit = limits.memory_mb.is_some();
        let reporter = job.reporter.clone();
        let reads = Arc::new(Reads::watch(lease.folder(), &mounts, &job.plan.fs_policy, reporter.clone()));
        let kept_watch = Arc::new(OnceLock::new());
        let host = Container {
            _watch: kept_watch.clone(),
            reads: reads.clone(),
            secrets: secrets.clone(),
            lease,
            rescan,
            reporter,
            has_memory_limit,
        };
        let running = super::run(connection, &job, setup, host)?;
        let cover_guard = CoverGuard {
            covered,
            policy: job.plan.fs_policy.clone(),
            reads,
            secrets,
            control: running.control(),
        };
        watch.start(cover_guard).map_err(SandboxError::at("watch the hidden files"))?;
        kept_watch.get_or_init(|| watch);
        return Ok(running);
    }
    Err(SandboxError::failed(format_args!("the container does not start: {trouble}")))
}

fn dial(lease: &Lease) -> Option<UnixStream> {
    let (kept, link) = (lease.folder().join(SOCKET), lease.folder().join(LINK));
    let connect =
        |socket: &Path| short_path(socket).and_then(|(_folder, path)| UnixStream::connect(path)).ok();
    if !lease.is_fresh() {
        return connect(&kept);
    }
    let since = Instant::now();
    while !lease.ends_within(Duration::from_millis(2)) && since.elapsed() < BOOT_TIMEOUT {
        if let Some(connection) = connect(&link.join(SOCKET)) {
            // Before any command runs: now none can reach the socket, or put another in its place.
            fs::rename(link.join(SOCKET), kept).and_then(|()| fs::remove_dir(link)).ok()?;
            return Some(connection);
        }
    }
    None
}

/// The variables that an engine's own program needs. Its `PATH` has no folder that a command can write.
pub(crate) fn engine_environment(host_env: HostEnv) -> Vec<(OsString, OsString)> {
    const PREFIXES: &[&str] = &["HOME", "USER", "XDG_", "DOCKER_", "CONTAINER", "DBUS_SESSION_BUS_ADDRESS"];
    let is_needed = |name: &str| PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let variables = hexward_env::program::host_variables(host_env.places()).into_iter();
    variables.filter(|(name, _)| name == "PATH" || name.to_str().is_some_and(is_needed)).collect()
}

/// The last part of an instance's folder, as a name for the engine.
pub(crate) fn name_of(folder: &Path) -> String {
    format!("hexward-{}", folder.file_name().unwrap_or_default().display())
}

/// The lease goes first, so that no process is left when the placeholders are removed.
struct Container {
    _watch: Arc<OnceLock<Watch>>,
    reads: Arc<Reads>,
    secrets: Option<Arc<Secrets>>,
    lease: Lease,
    rescan: Rescan,
    reporter: Arc<Reporter>,
    has_memory_limit: bool,
}

impl Host for Container {
    fn settle(&mut self) -> Result<(), SandboxError> {
        self.reads.report();
        self.secrets.iter().for_each(|secrets| secrets.settle());
        self.rescan.inspect(&self.reporter);
        Ok(())
    }

    fn abandon(&mut self) -> String {
        let guess = "It may have run into sandbox.limits.memoryMB. ";
        format!("{}{}", if self.has_memory_limit { guess } else { "" }, self.lease.destroy())
    }
}

/// A failure as a finding of `doctor`. The last sentence of each is its remedy.
pub(crate) fn broken(subject: &'static str, error: &SandboxError) -> Checkup {
    let (fault, remedy) =
        error.message.rsplit_once(". ").unwrap_or((&error.message, "Choose another back end."));
    Checkup::fatal(subject, fault, remedy)
}
