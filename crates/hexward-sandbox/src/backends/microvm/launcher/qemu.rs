//! QEMU's `microvm`, with a vsock device in a process of its own that answers as Firecracker's does.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hexward_settings::keys::microvm::{ACCELERATOR, Accelerator, QEMU, VSOCK_DEVICE};

use super::{BOOT_WORDS, GUEST_ADDRESS, Launcher, VSOCK, examine_kvm, program};
use crate::backends::guest::{InstanceSpec, Program};
use crate::backends::microvm::Machine;
use crate::backends::microvm::image::{FILES, KERNEL};
use crate::host_env::HostEnv;
use crate::job::Shortfall;
use crate::{Checkup, Guarantee, SandboxError};

const DEVICE_SOCKET: &str = "device.sock";
/// No device but the console and vsock, and QEMU's own system-call filter.
const FIXED: &str = "-M microvm,rtc=on,memory-backend=memory -nodefaults -no-user-config -nic none -display none \
    -no-reboot -serial stdio -global virtio-mmio.force-legacy=false -device vhost-user-vsock-device,chardev=vsock \
    -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

#[derive(Debug)]
pub(super) struct Qemu {
    program: PathBuf,
    device: PathBuf,
    accelerator: Accelerator,
}

impl Qemu {
    pub(super) fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        Ok(Self {
            program: program(host_env, QEMU, "qemu-system-x86_64", "install the package qemu-system-x86")?,
            device: program(
                host_env,
                VSOCK_DEVICE,
                "vhost-device-vsock",
                "run `cargo install vhost-device-vsock`",
            )?,
            accelerator: host_env.setting(ACCELERATOR)?.unwrap_or_default(),
        })
    }
}

impl Launcher for Qemu {
    /// Sockets are named relative to the folder, whose own path may be too long for one.
    fn instance_spec(&self, machine: &Machine, _: &Path) -> Result<InstanceSpec, SandboxError> {
        let Machine { image, memory_mb, cpus, .. } = machine;
        let (accelerator, timing) = match self.accelerator {
            Accelerator::Kvm => ("kvm -cpu host", String::new()),
            // An emulated guest hangs while it measures its clock.
            Accelerator::Tcg => {
                ("tcg", format!(" tsc_early_khz={} tsc=reliable no_timer_check", clock_khz()))
            }
        };
        let options = format!(
            "{FIXED} -accel {accelerator} -smp {cpus} -m {memory_mb} -chardev socket,id=vsock,path={DEVICE_SOCKET} \
             -object memory-backend-memfd,id=memory,size={memory_mb}M,share=on"
        );
        let mut arguments: Vec<OsString> = vec![self.program.clone().into()];
        arguments.extend(options.split_whitespace().map(Into::into));
        arguments.extend(["-kernel".into(), image.folder.join(KERNEL).into()]);
        arguments.extend(["-initrd".into(), image.folder.join(FILES).into()]);
        arguments.extend(["-append".into(), format!("{BOOT_WORDS} reboot=t{timing}").into()]);
        let device = format!("guest-cid={GUEST_ADDRESS},socket={DEVICE_SOCKET},uds-path={VSOCK}");
        let device = vec![self.device.clone().into(), "--vm".into(), device.into()];
        let programs = vec![
            Program { arguments: device, awaits: None, is_tied: true },
            Program { arguments, awaits: Some(DEVICE_SOCKET.into()), is_tied: true },
        ];
        Ok(InstanceSpec { programs, ..InstanceSpec::default() })
    }

    fn vsock(&self, folder: &Path) -> PathBuf {
        folder.join(VSOCK)
    }

    fn shortfall(&self) -> Option<Shortfall> {
        Some(Shortfall(Guarantee::Jailer, "QEMU runs as the user, outside any jail".into()))
    }

    fn examine(&self) -> Vec<Checkup> {
        let message = format!("{}, which runs as the user, outside any jail", self.program.display());
        let advice =
            "Commands run once `jailer` is in sandbox.acceptWeaker. For hostile code, use Firecracker.";
        let accelerator = match self.accelerator {
            Accelerator::Kvm => examine_kvm(&format!("set {ACCELERATOR} to `tcg`")),
            Accelerator::Tcg => {
                Checkup::weak("KVM", "not used; emulation is slow", "Use it where there is one.")
            }
        };
        vec![Checkup::weak("launcher", message, advice), accelerator]
    }
}

/// Near enough the rate of the time-stamp counter, which an emulated guest shares with the host.
fn clock_khz() -> u64 {
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let line = processors.lines().find_map(|line| line.strip_prefix("cpu MHz"));
    let mhz = line.and_then(|line| line.trim_start_matches([' ', '\t', ':']).parse::<f64>().ok());
    (mhz.unwrap_or(2500.0) * 1000.0) as u64
}
