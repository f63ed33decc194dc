//! The keys under `sandbox.firecracker`.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::key::{Key, Role, keys};
use super::sandbox::DEFAULT_KEEP_WARM_SECONDS;

keys! {
    /// The program that runs the machine.
    LAUNCHER: Launcher = Key::new("sandbox.firecracker.launcher", Role::Grant)
        .personal()
        .with_keywords(|| json!({ "default": Launcher::default() }));
    /// A folder from `hexward vm build --output`.
    IMAGE: String = Key::new("sandbox.firecracker.image", Role::Grant).personal();
    /// The machine's memory.
    MEMORY: u32 = Key::new("sandbox.firecracker.memoryMB", Role::Grant)
        .with_keywords(|| json!({ "minimum": 1, "default": DEFAULT_MEMORY_MB }));
    /// The machine's processors.
    CPUS: NonZeroU32 = Key::new("sandbox.firecracker.cpus", Role::Grant)
        .with_keywords(|| json!({ "maximum": MOST_CPUS, "default": DEFAULT_CPUS }));
    /// How long an idle machine waits for its session's next command.
    KEEP_WARM: u64 = Key::new("sandbox.firecracker.keepWarmSeconds", Role::Grant)
        .with_keywords(|| json!({ "default": DEFAULT_KEEP_WARM_SECONDS }));
    /// Names of folders, such as `target`, that travel neither into the machine nor out of it.
    UNSHARED: Vec<String> = Key::new("sandbox.firecracker.unsharedFolders", Role::Grant);
    /// Firecracker; by default the one on `PATH`.
    PROGRAM: String = Key::new("sandbox.firecracker.program", Role::Grant).personal();
    /// Firecracker's jailer; by default the one on `PATH`.
    JAILER: String = Key::new("sandbox.firecracker.jailer", Role::Grant).personal();
    /// The user and group that Firecracker runs as; by default a random id.
    JAIL_USER: NonZeroU32 = Key::new("sandbox.firecracker.jailUser", Role::Grant).personal();
    /// QEMU; by default the one on `PATH`.
    QEMU: String = Key::new("sandbox.firecracker.qemu.program", Role::Grant).personal();
    /// `vhost-device-vsock`; by default the one on `PATH`.
    VSOCK_DEVICE: String = Key::new("sandbox.firecracker.qemu.vsockDevice", Role::Grant).personal();
    /// What runs the processor under QEMU.
    ACCELERATOR: Accelerator = Key::new("sandbox.firecracker.qemu.accelerator", Role::Grant)
        .personal()
        .with_keywords(|| json!({ "default": Accelerator::default() }));
}

/// For [`MEMORY`].
pub const DEFAULT_MEMORY_MB: u32 = 1024;
/// For [`CPUS`].
pub const DEFAULT_CPUS: u32 = 1;
/// Firecracker's own limit.
pub const MOST_CPUS: u32 = 32;

/// The program that runs the machine.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Launcher {
    /// Firecracker, in its jailer.
    #[default]
    Firecracker,
    /// QEMU's machine type `microvm`.
    Qemu,
}

/// What runs the processor under QEMU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Accelerator {
    /// The kernel's hypervisor.
    #[default]
    Kvm,
    /// Emulation.
    Tcg,
}
