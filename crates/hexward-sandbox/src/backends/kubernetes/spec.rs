//! From the settings and the session to the description of a pod.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use hexward_env::{Places, sha256};
use hexward_protocol::pod::{Mount, PodSpec, Session};
use hexward_settings::keys::kubernetes::{
    AGENT_IMAGE, DEFAULT_DISK_MB, DEFAULT_MEMORY_MB, DEFAULT_START_TIMEOUT_SECONDS, DISK, IMAGE, KEEP_WARM,
    KUBECONFIG, MEMORY, MILLI_CPUS, NAMESPACE, RUNTIME_CLASS, START_TIMEOUT,
};
use hexward_settings::keys::sandbox::DEFAULT_KEEP_WARM_SECONDS;

use crate::SandboxError;
use crate::host_env::HostEnv;
use crate::quota::QuotaLimits;

/// Each pod has a user of its own from here up, since the kernel counts a user's processes across the node.
const FIRST_USER: u32 = 1 << 30;

/// It still needs a name, from [`shared`] or [`private`].
pub(super) fn configured(
    host_env: HostEnv,
    mounts: Vec<Mount>,
    quota: Option<QuotaLimits>,
) -> Result<PodSpec, SandboxError> {
    let lowest = |key, quota: Option<NonZeroU64>| {
        Ok::<_, SandboxError>(host_env.setting(key)?.into_iter().chain(quota).min().map(NonZeroU64::get))
    };
    let milli_cpus = quota.and_then(|quota| NonZeroU64::new(quota.cpu_percent?.get().saturating_mul(10)));
    let image = host_env.setting(IMAGE)?.ok_or_else(|| {
        SandboxError::failed(format_args!(
            "no image is set for the pods; name one in {IMAGE}, in your own settings"
        ))
    })?;
    Ok(PodSpec {
        session: session(host_env)?,
        name: String::new(),
        user: FIRST_USER,
        home: host_env.context.permissions.folders().home().real().to_string_lossy().into(),
        agent_image: host_env.setting(AGENT_IMAGE)?.unwrap_or_else(|| image.clone()),
        image,
        runtime_class: host_env.setting(RUNTIME_CLASS)?,
        mounts,
        memory_mb: lowest(MEMORY, quota.and_then(|quota| quota.memory_mb))?.unwrap_or(DEFAULT_MEMORY_MB),
        disk_mb: lowest(DISK, quota.and_then(|quota| quota.disk_mb))?.unwrap_or(DEFAULT_DISK_MB),
        milli_cpus: lowest(MILLI_CPUS, milli_cpus)?,
        cpu_weight: quota.map_or(100, |quota| quota.cpu_weight),
        most_pods: quota.and_then(|quota| quota.machines).map(NonZeroU64::get),
        keep_warm: Duration::from_secs(host_env.setting(KEEP_WARM)?.unwrap_or(DEFAULT_KEEP_WARM_SECONDS)),
        start_timeout: Duration::from_secs(
            host_env.setting(START_TIMEOUT)?.map_or(DEFAULT_START_TIMEOUT_SECONDS, NonZeroU64::get),
        ),
    })
}

/// The session's pod for commands with these walls. Every replica arrives at the same name.
pub(super) fn shared(spec: PodSpec, walls: &str) -> PodSpec {
    let mut described = spec.clone();
    described.session.kubeconfigs.clear();
    named(spec, &format!("{} {described:?} {walls}", env!("CARGO_PKG_VERSION")))
}

/// A pod for one command alone.
pub(super) fn private(spec: PodSpec) -> Result<PodSpec, SandboxError> {
    let mut seed = [0; 16];
    getrandom::fill(&mut seed).map_err(SandboxError::failed)?;
    Ok(named(PodSpec { keep_warm: Duration::ZERO, ..spec }, &hex::encode(seed)))
}

fn named(spec: PodSpec, seed: &str) -> PodSpec {
    let digest = label(seed.as_bytes());
    let offset = digest.get(..7).and_then(|digits| u32::from_str_radix(digits, 16).ok()).unwrap_or_default();
    PodSpec { name: format!("hexward-{digest}"), user: FIRST_USER + offset, ..spec }
}

pub(super) fn session(host_env: HostEnv) -> Result<Session, SandboxError> {
    let owner = owner(host_env.places());
    Ok(Session {
        kubeconfigs: kubeconfigs(host_env)?,
        namespace: host_env.setting(NAMESPACE)?,
        id: label(format!("{owner} {}", host_env.session()).as_bytes()),
        owner,
    })
}

/// A tenant's state folder has its name, and is the same on every replica. A user's is the same on many machines.
fn owner(places: &Places) -> String {
    let machine = (!places.is_hosted()).then(|| {
        let id = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
        (id, rustix::system::uname().nodename().to_owned())
    });
    label(format!("{:?} {machine:?}", places.state_dir()).as_bytes())
}

/// Short enough for a label's value.
fn label(text: &[u8]) -> String {
    format!("{:.32}", sha256(text))
}

/// A kubeconfig can name a program to run, so it must be no command's work.
fn kubeconfigs(host_env: HostEnv) -> Result<Vec<PathBuf>, SandboxError> {
    if let Some(file) = host_env.path_setting(KUBECONFIG)? {
        return Ok(vec![file]);
    }
    let owner = host_env.places().owner();
    let mut files: Vec<PathBuf> = match owner.var("KUBECONFIG") {
        Some(list) => std::env::split_paths(list).map(|file| owner.cwd().join(file)).collect(),
        None => vec![owner.home().join(".kube/config")],
    };
    files.retain(|file| file.is_file());
    match files.iter().find(|file| host_env.places().writable_folders().holder_of(file).is_some()) {
        None => Ok(files),
        Some(file) => Err(SandboxError::failed(format_args!(
            "the kubeconfig {} is one that a command could replace; move it out of the allowed folders",
            file.display()
        ))),
    }
}
