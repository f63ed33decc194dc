//! The settings under `sandbox.firecracker`.

use super::{Key, Role};

pub const LAUNCHER: &str = "sandbox.firecracker.launcher";
pub const IMAGE: &str = "sandbox.firecracker.image";
pub const MEMORY: &str = "sandbox.firecracker.memoryMB";
pub const CPUS: &str = "sandbox.firecracker.cpus";
pub const KEEP_WARM: &str = "sandbox.firecracker.keepWarmSeconds";
pub const UNSHARED: &str = "sandbox.firecracker.unsharedFolders";
pub const PROGRAM: &str = "sandbox.firecracker.program";
pub const JAILER: &str = "sandbox.firecracker.jailer";
pub const JAIL_USER: &str = "sandbox.firecracker.jailUser";
pub const QEMU: &str = "sandbox.firecracker.qemu.program";
pub const VSOCK_DEVICE: &str = "sandbox.firecracker.qemu.vsockDevice";
pub const ACCELERATOR: &str = "sandbox.firecracker.qemu.accelerator";

pub(super) const KEYS: &[Key] = &[
    Key::new(LAUNCHER, Role::Grant).personal(),
    Key::new(IMAGE, Role::Grant).personal(),
    Key::new(MEMORY, Role::Grant),
    Key::new(CPUS, Role::Grant),
    Key::new(KEEP_WARM, Role::Grant),
    Key::new(UNSHARED, Role::Grant),
    Key::new(PROGRAM, Role::Grant).personal(),
    Key::new(JAILER, Role::Grant).personal(),
    Key::new(JAIL_USER, Role::Grant).personal(),
    Key::new(QEMU, Role::Grant).personal(),
    Key::new(VSOCK_DEVICE, Role::Grant).personal(),
    Key::new(ACCELERATOR, Role::Grant).personal(),
];
