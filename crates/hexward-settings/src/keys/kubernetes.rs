//! The keys under `sandbox.kubernetes`.

use std::num::NonZeroU64;

use serde_json::json;

use super::key::{Key, Role, keys};
use super::sandbox::DEFAULT_KEEP_WARM_SECONDS;

keys! {
    /// The image that commands run in.
    IMAGE: String = Key::new("sandbox.kubernetes.image", Role::Grant).personal();
    /// An image with this version's `hexward-guest` on its `PATH`; by default the one that commands run in.
    AGENT_IMAGE: String = Key::new("sandbox.kubernetes.agentImage", Role::Grant).personal();
    /// Where the pods are made; by default the namespace of the kubeconfig's context, or of hexward's own pod.
    NAMESPACE: String = Key::new("sandbox.kubernetes.namespace", Role::Grant).personal();
    /// The pods' runtime class, such as one for gVisor or Kata.
    RUNTIME_CLASS: String = Key::new("sandbox.kubernetes.runtimeClass", Role::Grant).personal();
    /// The kubeconfig file; by default the one that `kubectl` uses, or the service account of hexward's own pod.
    KUBECONFIG: String = Key::new("sandbox.kubernetes.kubeconfig", Role::Grant).personal();
    /// The memory of a pod's commands.
    MEMORY: NonZeroU64 = Key::new("sandbox.kubernetes.memoryMB", Role::Grant)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_MEMORY_MB }));
    /// The room for a pod's files.
    DISK: NonZeroU64 = Key::new("sandbox.kubernetes.diskMB", Role::Grant)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_DISK_MB }));
    /// The processor time of a pod's commands, in thousandths of a processor.
    MILLI_CPUS: NonZeroU64 = Key::new("sandbox.kubernetes.milliCpus", Role::Grant).personal();
    /// How long an idle pod waits for its session's next command. With 0, each command gets its own.
    KEEP_WARM: u64 = Key::new("sandbox.kubernetes.keepWarmSeconds", Role::Grant)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_KEEP_WARM_SECONDS }));
    /// How long a pod may take to be scheduled, pull its images and start.
    START_TIMEOUT: NonZeroU64 = Key::new("sandbox.kubernetes.startTimeoutSeconds", Role::Grant)
        .personal()
        .with_keywords(|| json!({ "default": DEFAULT_START_TIMEOUT_SECONDS }));
    /// Names of folders, such as `target`, that travel neither into the pod nor out of it.
    UNSHARED: Vec<String> = Key::new("sandbox.kubernetes.unsharedFolders", Role::Grant);
}

/// For [`MEMORY`].
pub const DEFAULT_MEMORY_MB: u64 = 2048;
/// For [`DISK`].
pub const DEFAULT_DISK_MB: u64 = 4096;
/// For [`START_TIMEOUT`].
pub const DEFAULT_START_TIMEOUT_SECONDS: u64 = 300;
