//! The two programs that can run the machine. Both boot the same image and offer the same vsock.

mod firecracker;
mod qemu;

use std::path::{Path, PathBuf};

use hexward_settings::keys::Key;
use hexward_settings::keys::microvm::{LAUNCHER, Launcher as Choice};

use self::firecracker::Firecracker;
use self::qemu::Qemu;
use super::Machine;
use crate::backends::guest::InstanceSpec;
use crate::host_env::HostEnv;
use crate::job::Shortfall;
use crate::{Checkup, SandboxError};

/// The kernel hands the first two words, which it does not know, to the agent. A panic ends the machine.
const BOOT_WORDS: &str = "vm PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin console=ttyS0 loglevel=3 panic=-1 cryptomgr.notests";
/// The guest's vsock address. Each machine has a device of its own, so all can have the same.
const GUEST_ADDRESS: u32 = 3;
const VSOCK: &str = "v.sock";

/// Its `Debug` form holds all that a warm machine depends on.
pub(super) trait Launcher: std::fmt::Debug {
    /// Prepares a machine's folder, and says what to run in it.
    fn instance_spec(&self, machine: &Machine, folder: &Path) -> Result<InstanceSpec, SandboxError>;

    /// The Unix socket that leads to the guest's vsock.
    fn vsock(&self, folder: &Path) -> PathBuf;

    fn shortfall(&self) -> Option<Shortfall>;

    /// Whether this machine has what it needs, besides its programs.
    fn examine(&self) -> Vec<Checkup>;
}

pub(super) fn chosen(host_env: HostEnv) -> Result<Box<dyn Launcher>, SandboxError> {
    Ok(match host_env.setting(LAUNCHER)?.unwrap_or_default() {
        Choice::Firecracker => Box::new(Firecracker::find(host_env)?),
        Choice::Qemu => Box::new(Qemu::find(host_env)?),
    })
}

/// The program that `key` names, or else the one called `name`.
fn program(host_env: HostEnv, key: Key<String>, name: &str, remedy: &str) -> Result<PathBuf, SandboxError> {
    let (found, fault) = match host_env.path_setting(key)? {
        Some(path) => (path.canonicalize().ok(), format!("{key} names {}, which is missing", path.display())),
        None => (
            host_env.program(name).and_then(|found| found.path().canonicalize().ok()),
            format!("{name} is not on PATH, nor named in {key}"),
        ),
    };
    found.ok_or_else(|| SandboxError::failed(format_args!("{fault}; {remedy}")))
}

fn examine_kvm(otherwise: &str) -> Checkup {
    match std::fs::File::options().read(true).write(true).open("/dev/kvm") {
        Ok(_) => Checkup::sound("KVM", "/dev/kvm can be opened"),
        Err(error) => Checkup::fatal(
            "KVM",
            format!("/dev/kvm cannot be opened: {error}"),
            format!("Turn virtualisation on and join the group kvm, or {otherwise}."),
        ),
    }
}
