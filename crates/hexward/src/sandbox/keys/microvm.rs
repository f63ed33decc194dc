//! The settings under `sandbox.firecracker`.

use crate::settings::{Key, Role};

pub(in crate::sandbox) const LAUNCHER: &str = "sandbox.firecracker.launcher";
pub(in crate::sandbox) const IMAGE: &str = "sandbox.firecracker.image";
pub(in crate::sandbox) const MEMORY: &str = "sandbox.firecracker.memoryMB";
pub(in crate::sandbox) const CPUS: &str = "sandbox.firecracker.cpus";
pub(in crate::sandbox) const KEEP_WARM: &str = "sandbox.firecracker.keepWarmSeconds";
pub(in crate::sandbox) const UNSHARED: &str = "sandbox.firecracker.unsharedFolders";
pub(in crate::sandbox) const PROGRAM: &str = "sandbox.firecracker.program";
pub(in crate::sandbox) const JAILER: &str = "sandbox.firecracker.jailer";
pub(in crate::sandbox) const JAIL_USER: &str = "sandbox.firecracker.jailUser";
pub(in crate::sandbox) const QEMU: &str = "sandbox.firecracker.qemu.program";
pub(in crate::sandbox) const VSOCK_DEVICE: &str = "sandbox.firecracker.qemu.vsockDevice";
pub(in crate::sandbox) const ACCELERATOR: &str = "sandbox.firecracker.qemu.accelerator";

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
