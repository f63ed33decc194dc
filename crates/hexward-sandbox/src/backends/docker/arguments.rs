//! The words of `docker run`.

use std::fs;
use std::path::Path;

use super::client::Client;
use crate::SandboxError;
use crate::backends::guest::container::{AGENT_WORDS, Source, Stage};
use crate::backends::guest::quoted;
use crate::control_group::cpu_shares;
use crate::job::Job;
use crate::quota::Claim;

/// For every container that hexward starts.
const ALWAYS: &[&str] = &[
    "run",
    "--rm",
    "--pull=never",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    // Otherwise SELinux would need the user's files relabelled.
    "--security-opt=label=disable",
    "--init=false",
    "--no-healthcheck",
    "--log-driver=none",
    "--workdir=/",
    "--label=hexward",
];

/// Docker copies these from its own configuration, logins included.
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"];
/// The agent's own, and one for the command.
const AGENT_THREADS: u64 = 4;

fn always() -> Vec<String> {
    ALWAYS.iter().map(|word| (*word).into()).collect()
}

/// All but the mounts and the image.
pub(super) fn confined(client: &Client, name: &str, job: &Job) -> Vec<String> {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let mut words = always();
    words.extend([
        format!("--name={name}"),
        // The agent ends when this input does, so not even a killed monitor leaves the container behind.
        "--interactive".into(),
        "--network=none".into(),
        "--ipc=private".into(),
        // For the resolver, and for listeners at ports 80 and 443.
        "--sysctl=net.ipv4.ip_unprivileged_port_start=0".into(),
        format!("--hostname={}", rustix::system::uname().nodename().to_string_lossy()),
    ]);
    if client.is_rootless_docker() {
        words.push("--user=0:0".into());
    } else if client.is_podman && !user.is_root() {
        words.extend([format!("--user={user}:{group}"), "--userns=keep-id".into()]);
    } else {
        words.extend([format!("--user={user}:{group}"), "--userns=host".into()]);
        words.extend(
            rustix::process::getgroups().into_iter().flatten().map(|group| format!("--group-add={group}")),
        );
    }
    if client.is_podman {
        words.extend(
            ["--read-only-tmpfs=false", "--http-proxy=false", "--no-hosts", "--passwd=false"].map(Into::into),
        );
    } else {
        let names = PROXY_VARIABLES.into_iter().flat_map(|name| [name.into(), name.to_lowercase()]);
        words.extend(names.map(|name| format!("--env={name}=")));
    }
    // A rootless engine may refuse to start with a limit that it cannot set. The quota's watch then does alone.
    let is_rootless = client.is_rootless_docker() || (client.is_podman && !user.is_root());
    let limits = if is_rootless { job.plan.resource_limits } else { job.guest_limits() };
    if let Some(quota) = job.quota.filter(|_| !is_rootless).map(Claim::limits) {
        words.push(format!("--cpu-shares={}", cpu_shares(quota.cpu_weight)));
        words.extend(quota.cpu_percent.map(|percent| format!("--cpu-quota={}", percent.get() * 1000)));
        words.extend(quota.disk_mb.map(|size| format!("--ulimit=fsize={}", size.get() << 20)));
    }
    words.extend(
        limits
            .memory_mb
            .into_iter()
            .flat_map(|size| [format!("--memory={size}m"), format!("--memory-swap={size}m")]),
    );
    words.extend(
        limits.processes.map(|count| format!("--pids-limit={}", count.get().saturating_add(AGENT_THREADS))),
    );
    words
}

/// A container that lives for a moment, runs nothing but the agent, and makes every address local in the
/// network of another. So that one never needs a capability.
pub(super) fn router(client: &Client, other: &str, agent: &Path) -> Result<Vec<String>, SandboxError> {
    let is_rootless = client.is_podman && !rustix::process::geteuid().is_root();
    let mut words = always();
    words.extend([
        format!("--network=container:{other}"),
        if is_rootless { format!("--userns=container:{other}") } else { "--userns=host".into() },
        "--user=0:0".into(),
        "--cap-add=NET_ADMIN".into(),
        bind(agent, Path::new(AGENT_WORDS[0]), false)?,
    ]);
    Ok(words)
}

pub(super) fn agent(image: &str, words: &[&str]) -> Vec<String> {
    let entry = words.first().map(|program| format!("--entrypoint={program}"));
    entry
        .into_iter()
        .chain(["--", image].iter().chain(words.iter().skip(1)).map(|word| (*word).into()))
        .collect()
}

pub(super) fn mounts(
    client: &Client,
    stage: &Stage,
    has_image: bool,
    has_overlays: bool,
) -> Result<Vec<String>, SandboxError> {
    let mut words = Vec::new();
    if !has_image {
        // Podman mounts its own there.
        let made = stage
            .make(Path::new("/run/.containerenv"), false)
            .and(stage.make(Path::new("/run/secrets"), true));
        for entry in made
            .and_then(|()| fs::read_dir(&stage.root))
            .map_err(SandboxError::at("prepare the root"))?
            .flatten()
        {
            let target = Path::new("/").join(entry.file_name());
            if !entry.path().is_symlink() && !stage.attachments.iter().any(|other| other.target == target) {
                words.push(bind(&entry.path(), &target, false)?);
            }
        }
    }
    for attachment in &stage.attachments {
        let target = &attachment.target;
        words.push(match &attachment.source {
            Source::Bind { path, writable } => bind(path, target, *writable)?,
            Source::Memory => format!("--tmpfs={}:exec,nosuid,nodev,mode=1777", text(target)?),
            Source::Overlay { layer, work } => match [text(target)?, text(layer)?, text(work)?] {
                paths if !has_overlays || paths.concat().contains([',', ':', '\\', '"']) => {
                    bind(layer, target, true)?
                }
                [lower, upper, work] if client.is_podman => {
                    format!("--volume={lower}:{lower}:O,upperdir={upper},workdir={work}")
                }
                [lower, upper, work] => mount(&[
                    "type=volume",
                    &format!("target={lower}"),
                    "volume-nocopy",
                    "volume-opt=type=overlay",
                    "volume-opt=device=overlay",
                    &format!("volume-opt=o=lowerdir={lower},upperdir={upper},workdir={work},userxattr"),
                ]),
            },
        });
    }
    Ok(words)
}

/// Unlike `--volume`, this takes colons, and fails on a missing source rather than making it as root.
fn bind(source: &Path, target: &Path, writable: bool) -> Result<String, SandboxError> {
    let (source, target) = (format!("source={}", text(source)?), format!("target={}", text(target)?));
    Ok(mount(
        &["type=bind", &source, &target]
            .into_iter()
            .chain((!writable).then_some("readonly"))
            .collect::<Vec<_>>(),
    ))
}

/// The fields are a line of CSV.
fn mount(fields: &[&str]) -> String {
    let fields: Vec<_> = fields.iter().map(|field| format!("\"{}\"", field.replace('"', "\"\""))).collect();
    format!("--mount={}", fields.join(","))
}

/// An engine would change these names on the way, and the wall would stand beside what it is to guard.
fn text(path: &Path) -> Result<&str, SandboxError> {
    path.to_str().filter(|text| !text.contains('\r') && text.trim_end() == *text).ok_or_else(|| {
        SandboxError::failed(format_args!(
            "a container engine cannot mount {}: the name is not UTF-8, holds a carriage return or ends in a \
             blank. Rename it, or choose another back end.",
            quoted(&path.to_string_lossy())
        ))
    })
}
