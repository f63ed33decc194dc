//! The pod that hexward asks for, its labels, and the check that the cluster made no other.

use hexward_protocol::guest::RESOLVER;
use hexward_protocol::pod::{GATEWAY, GATEWAY_SOCKET, Mount, PROGRAM, PodSpec, SANDBOX, Session, VOLUME};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::Fault;

const MANAGER: &str = "app.kubernetes.io/managed-by";
const OWNER: &str = "hexward-owner";
const SESSION: &str = "hexward-session";
/// An annotation: the time after which whoever made the pod has stopped waiting for it.
const START_BY: &str = "hexward-start-by";

/// `nogroup`, which every image has.
const GROUP: u32 = 65534;
/// It holds a record of every file.
const GATEWAY_MEMORY_MB: u64 = 512;
/// What the scheduler sets aside for the commands. A session is mostly idle.
const REQUESTED_MEMORY_MB: u64 = 128;
const REQUESTED_MILLI_CPUS: u64 = 50;

pub(crate) fn of_hexward() -> String {
    format!("{MANAGER}=hexward,{OWNER},{SESSION}")
}

pub(crate) fn of_owner(session: &Session) -> String {
    format!("{MANAGER}=hexward,{OWNER}={}", session.owner)
}

pub(crate) fn of_session(session: &Session) -> String {
    format!("{},{SESSION}={}", of_owner(session), session.id)
}

pub(crate) fn is_overdue(pod: &Pod) -> bool {
    let start_by = pod.annotations().get(START_BY).and_then(|time| time.parse::<Timestamp>().ok());
    start_by.is_some_and(|time| time < Timestamp::now())
}

pub(crate) fn pod(spec: &PodSpec) -> Result<Pod, Fault> {
    let start_by = Timestamp::now().checked_add(spec.start_timeout).unwrap_or(Timestamp::MAX);
    let pod = json!({
        "metadata": {
            "name": spec.name,
            "labels": {
                MANAGER: "hexward",
                OWNER: spec.session.owner,
                SESSION: spec.session.id,
                // A service mesh would put a way out on the pod's loopback.
                "sidecar.istio.io/inject": "false",
                "istio.io/dataplane-mode": "none",
            },
            "annotations": { START_BY: start_by.to_string(), "linkerd.io/inject": "disabled" },
        },
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "runtimeClassName": spec.runtime_class,
            "hostname": "sandbox",
            "dnsPolicy": "None",
            // Commands may have no UDP.
            "dnsConfig": { "nameservers": [RESOLVER], "options": [{ "name": "use-vc" }] },
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": spec.user,
                "runAsGroup": GROUP,
                "seccompProfile": { "type": "RuntimeDefault" },
                // For the resolver, and for the listeners that stand in for ports 80 and 443.
                "sysctls": [{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "0" }],
            },
            "initContainers": [preparation(spec)],
            "containers": [sandbox(spec), gateway(spec)],
            "volumes": [
                { "name": "files", "emptyDir": { "sizeLimit": mebibytes(spec.disk_mb) } },
                { "name": "program", "emptyDir": {} },
                { "name": "gateway", "emptyDir": {} },
            ],
        },
    });
    serde_json::from_value(pod).map_err(|error| format!("cannot describe the pod: {error}"))
}

/// Brings the agent, so that any image will do for commands. It also makes the parts of the volume, which the kubelet
/// would give to root: git distrusts a worktree of another user's.
fn preparation(spec: &PodSpec) -> Value {
    let mounts = vec![
        json!({ "name": "files", "mountPath": VOLUME }),
        json!({ "name": "program", "mountPath": folder_of(PROGRAM) }),
    ];
    let words = ["hexward-guest", "pod-prepare", &spec.home, &json!(spec.mounts).to_string()];
    container("prepare", &spec.agent_image, &words, mounts, overhead())
}

fn sandbox(spec: &PodSpec) -> Value {
    let milli_cpus = |count: u64| format!("{count}m");
    let mut limits = json!({ "memory": mebibytes(spec.memory_mb) });
    if let Some((limits, count)) = limits.as_object_mut().zip(spec.milli_cpus) {
        limits.insert("cpu".into(), milli_cpus(count).into());
    }
    let share = (REQUESTED_MILLI_CPUS * u64::from(spec.cpu_weight)).div_ceil(100);
    let requests = json!({
        "memory": mebibytes(spec.memory_mb.min(REQUESTED_MEMORY_MB)),
        "cpu": milli_cpus(spec.milli_cpus.unwrap_or(u64::MAX).min(share)),
    });
    let words = [PROGRAM, "pod-agent", &spec.start_timeout.as_secs().to_string()];
    let resources = json!({ "limits": limits, "requests": requests });
    container(SANDBOX, &spec.image, &words, parts(spec.mounts.iter()), resources)
}

fn gateway(spec: &PodSpec) -> Value {
    let mut mounts = parts(spec.mounts.iter().filter(|mount| mount.part == mount.path));
    mounts.push(json!({ "name": "gateway", "mountPath": folder_of(GATEWAY_SOCKET) }));
    let [start_timeout, keep_warm] =
        [spec.start_timeout, spec.keep_warm].map(|time| time.as_secs().to_string());
    container(
        GATEWAY,
        &spec.agent_image,
        &[PROGRAM, "pod-gateway", &start_timeout, &keep_warm],
        mounts,
        overhead(),
    )
}

fn parts<'a>(mounts: impl Iterator<Item = &'a Mount>) -> Vec<Value> {
    let part = |mount: &Mount| json!({ "name": "files", "mountPath": mount.path, "subPath": mount.part.trim_start_matches('/') });
    let program = json!({ "name": "program", "mountPath": folder_of(PROGRAM), "readOnly": true });
    mounts.map(part).chain([program]).collect()
}

fn container(name: &str, image: &str, words: &[&str], mounts: Vec<Value>, resources: Value) -> Value {
    json!({
        "name": name,
        "image": image,
        // The kubelet expands `$(NAME)`.
        "command": Vec::from_iter(words.iter().map(|word| word.replace('$', "$$"))),
        "workingDir": "/",
        "volumeMounts": mounts,
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
    })
}

fn overhead() -> Value {
    json!({ "limits": { "memory": mebibytes(GATEWAY_MEMORY_MB) }, "requests": { "memory": "16Mi", "cpu": "10m" } })
}

fn mebibytes(count: u64) -> String {
    format!("{count}Mi")
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(folder, _)| folder)
}

/// Admission plug-ins add sidecars, tokens and variables. Each could give a command a secret or a way out.
pub(crate) fn require_unchanged(wanted: &Pod, admitted: &Pod) -> Result<(), Fault> {
    let mut walls = walls(wanted).into_iter().zip(walls(admitted));
    let is_other_runtime = |class: &str| runtime_class(admitted) != Some(class);
    let changed = walls.find(|(one, other)| one != other).map(|((name, _), _)| name);
    match changed.or(runtime_class(wanted).is_some_and(is_other_runtime).then_some("runtime class")) {
        None => Ok(()),
        Some(name) => Err(format!(
            "the cluster has changed the {name} of the pod {}, so it may not be cut off; exempt its namespace from \
             admission plug-ins that change pods",
            wanted.name_any()
        )),
    }
}

fn runtime_class(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.runtime_class_name.as_deref()
}

/// What must be as it was asked for. A mirror's name in an image, default resources and scheduling hints may differ.
fn walls(pod: &Pod) -> [(&'static str, Value); 7] {
    let spec = pod.spec.clone().unwrap_or_default();
    let containers = || spec.init_containers.iter().flatten().chain(&spec.containers);
    let commands = containers().map(|one| json!([one.name, one.command, one.args, one.lifecycle]));
    let probes = containers().map(|one| json!([one.startup_probe, one.liveness_probe, one.readiness_probe]));
    let guests = spec.ephemeral_containers.iter().flatten().map(|one| json!(one.name));
    let volumes = spec.volumes.iter().flatten().map(|one| json!([one.name, one.empty_dir.is_some()]));
    let shared = [spec.host_network, spec.host_pid, spec.host_ipc, spec.share_process_namespace];
    let identity = spec.security_context.as_ref().map(|all| json!([all.run_as_user, all.seccomp_profile]));
    [
        ("containers", commands.chain(probes).chain(guests).collect()),
        ("volumes", volumes.collect()),
        ("mounts", containers().map(|one| json!(one.volume_mounts)).collect()),
        ("variables", containers().map(|one| json!([one.env, one.env_from])).collect()),
        ("privileges", containers().map(|one| json!(one.security_context)).chain(identity).collect()),
        ("namespaces", shared.map(|is_shared| is_shared.unwrap_or_default()).into_iter().collect()),
        ("restart policy", json!(spec.restart_policy)),
    ]
}
