//! The keys under `sandbox` that every back end shares.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use hexward_core::sandbox::{Guarantee, Profile};
use serde_json::json;

use super::key::{Key, Role, keys};

keys! {
    /// What enforces the sandbox.
    BACKEND: String = Key::new("sandbox.backend", Role::Guard).with_keywords(|| json!({ "enum": BACKENDS }));
    /// Guarantees without which a command may run, if the back end cannot give them. Each use is recorded.
    ACCEPT_WEAKER: Vec<Guarantee> = Key::new("sandbox.acceptWeaker", Role::Grant);
    /// `strict` runs one program in one process.
    PROFILE: Profile = Key::new("sandbox.profile", Role::Restriction);
    /// A command's time on the clock.
    TIMEOUT: NonZeroU64 = Key::new("sandbox.limits.timeoutSeconds", Role::Restriction);
    /// Processor time, for each process.
    CPU_TIME: NonZeroU64 = Key::new("sandbox.limits.cpuSeconds", Role::Restriction);
    /// A command's memory.
    MEMORY: NonZeroU64 = Key::new("sandbox.limits.memoryMB", Role::Restriction);
    /// Processes and threads alive at once.
    PROCESSES: NonZeroU64 = Key::new("sandbox.limits.processes", Role::Restriction);
    /// More files or folders that commands may change.
    ALLOW_WRITE: Vec<String> = Key::new("sandbox.filesystem.allowWrite", Role::Grant).also_claude();
    /// More files or folders that commands may read.
    ALLOW_READ: Vec<String> = Key::new("sandbox.filesystem.allowRead", Role::Grant).also_claude();
    /// Paths or patterns that commands may not change.
    DENY_WRITE: Vec<String> = Key::new("sandbox.filesystem.denyWrite", Role::Restriction).also_claude();
    /// Paths or patterns that commands may not read.
    DENY_READ: Vec<String> = Key::new("sandbox.filesystem.denyRead", Role::Restriction).also_claude();
    /// In managed settings: only their `allowRead` counts.
    MANAGED_READS_ONLY: bool =
        Key::new("sandbox.filesystem.allowManagedReadPathsOnly", Role::Restriction).also_claude();
    /// Sockets of the host, or folders of them.
    SOCKETS: Vec<String> = Key::new("sandbox.network.allowUnixSockets", Role::Grant).also_claude();
    /// Any socket in a folder that the command sees.
    ALL_SOCKETS: bool = Key::new("sandbox.network.allowAllUnixSockets", Role::Grant).also_claude();
    /// More variables that enter the sandbox, by name or pattern.
    PASS: Vec<String> = Key::new("sandbox.environment.pass", Role::Grant);
    /// Variables that are set in the sandbox.
    SET: BTreeMap<String, String> = Key::new("sandbox.environment.set", Role::Grant);
    /// Commands, by their first words, that always ask and then run outside the sandbox.
    OUTSIDE: Vec<String> = Key::new("sandbox.excludedCommands", Role::Grant).personal();
}

/// The values of [`BACKEND`]. A system that has no sandbox knows them too.
pub const BACKENDS: &[&str] =
    &["native", "bubblewrap", "docker", "gvisor", "wasm", "firecracker", "kubernetes"];
/// For each back end's `keepWarmSeconds`.
pub const DEFAULT_KEEP_WARM_SECONDS: u64 = 600;
