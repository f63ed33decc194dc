//! The keys under `sandbox.gvisor`.

use serde_json::json;

use super::key::{Key, Role, keys};
use super::sandbox::DEFAULT_KEEP_WARM_SECONDS;

keys! {
    /// gVisor's program; by default `runsc` on `PATH`.
    PROGRAM: String = Key::new("sandbox.gvisor.program", Role::Grant).personal();
    /// How system calls are caught: `systrap`, `kvm` or `ptrace`, as runsc offers.
    PLATFORM: String = Key::new("sandbox.gvisor.platform", Role::Grant).personal();
    /// How long a session's idle sandbox is kept. With 0, each command gets its own.
    KEEP_WARM: u64 = Key::new("sandbox.gvisor.keepWarmSeconds", Role::Grant)
        .with_keywords(|| json!({ "default": DEFAULT_KEEP_WARM_SECONDS }));
}
