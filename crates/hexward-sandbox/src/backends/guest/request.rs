//! A job, as the message that starts it in a guest.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use hexward_protocol::guest::{GroupLimits, Listeners, OWN_FOLDER, Process, Start, VERSION, WRAPPER_FOLDER};

use crate::SandboxError;
use crate::job::Job;
use crate::network::{Content, GuestGateway};

/// These describe the user, the terminal or a writable cache, of which an image knows nothing.
const NEVER_AN_IMAGES: &[&str] =
    &["HOME", "PWD", "TMPDIR", "TERM", "CARGO_HOME", "GOPATH", "HEXWARD_SANDBOX"];

/// What the agent does for a command besides running it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Setup {
    /// The user and group to change to, if the agent is root.
    pub user: Option<(u32, u32)>,
    /// The agent enforces `memoryMB` and `processes` by a control group. It must be root, with cgroup2.
    pub makes_control_group: bool,
    /// `RLIMIT_DATA`, in bytes.
    pub data_limit: Option<u64>,
    /// `RLIMIT_NPROC`.
    pub process_limit: Option<u64>,
    /// The agent's own variables beat those that merely passed from the host.
    pub image_environment: bool,
    /// The guest's terminal may make no signals, so the user's terminal goes on making them.
    pub keeps_signal_keys: bool,
}

/// Whether a grant travels with each command, and so is no part of a guest's walls.
pub(crate) fn is_carried(path: &Path) -> bool {
    path.parent() == Some(Path::new(OWN_FOLDER))
}

/// The message, less its streams, and the host's socket behind each of its Unix sockets.
pub(super) fn describe(
    job: &Job,
    gateway: &GuestGateway,
    setup: Setup,
) -> Result<(Start, Vec<PathBuf>), SandboxError> {
    let (limits, variables) = (job.guest_limits(), &job.plan.environment);
    let mut words = job.arguments.iter().chain(variables.iter().flat_map(|(name, value)| [name, value]));
    if words.any(|word| word.as_encoded_bytes().contains(&0)) {
        return Err(SandboxError::failed(
            "an argument or a variable holds a NUL byte, which no program can be given",
        ));
    }
    let yields = |(name, value): &(OsString, OsString)| {
        let unwrapped = value.to_str().and_then(|list| list.strip_prefix(WRAPPER_FOLDER)?.strip_prefix(':'));
        let value = unwrapped.map_or(value.as_os_str(), OsStr::new);
        let is_passed = |name| job.places.var(name).map_or(name == "PATH", |own| own == value);
        setup.image_environment
            && name.to_str().is_some_and(|name| !NEVER_AN_IMAGES.contains(&name) && is_passed(name))
    };
    let (defaults, environment) = variables.clone().into_iter().partition(yields);
    let process = Process {
        arguments: job.arguments.to_vec(),
        environment,
        defaults: setup.image_environment.then_some(defaults),
        folder: job.cwd.into(),
        umask: umask(),
        user: setup.user,
        cpu_seconds: limits.cpu_seconds.map(NonZeroU64::get),
        data_limit: setup.data_limit,
        process_limit: setup.process_limit,
    };
    let memory = limits.memory_mb.map(|size| size.get().saturating_mul(1 << 20));
    let group = GroupLimits { memory, processes: limits.processes.map(NonZeroU64::get) };
    let mut start = Start {
        version: VERSION,
        process,
        keeps_background: job.keeps_background,
        listeners: Listeners {
            proxy: Some(gateway.proxy),
            direct: gateway.direct.clone(),
            sockets: Vec::new(),
        },
        group: (setup.makes_control_group && group.memory.or(group.processes).is_some()).then_some(group),
        ..Start::default()
    };
    let mut sockets = Vec::new();
    for file in job.network.files().iter().filter(|file| is_carried(&file.path)) {
        match &file.content {
            Content::Bytes(bytes) => {
                let name = file.path.file_name().unwrap_or_default().to_string_lossy();
                start.files.push((name.into(), String::from_utf8_lossy(bytes).into()));
            }
            Content::Host(socket) => {
                start.listeners.sockets.push(file.path.clone());
                sockets.push(socket.clone());
            }
        }
    }
    Ok((start, sockets))
}

/// Asking by the system call would change it for a moment, under other threads.
fn umask() -> u32 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    mask.and_then(|mask| u32::from_str_radix(mask.trim(), 8).ok()).unwrap_or(0o022)
}
