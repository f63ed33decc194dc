//! Firecracker under its jailer. It is configured by a file, and has no API socket.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::num::NonZeroU32;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hexward_env::files::make_private_folder;
use hexward_settings::keys::microvm::{JAIL_USER, JAILER, LAUNCHER, PROGRAM};
use serde_json::json;

use super::{BOOT_WORDS, GUEST_ADDRESS, Launcher, VSOCK, examine_kvm, program};
use crate::backends::guest::{InstanceSpec, Program};
use crate::backends::microvm::Machine;
use crate::backends::microvm::image::{FILES, KERNEL};
use crate::host_env::HostEnv;
use crate::job::Shortfall;
use crate::{Checkup, SandboxError};

/// Each machine has a folder of its own for jails, so its name in there need not differ.
const ID: &str = "hexward";
const CONFIGURATION: &str = "machine.json";
/// Firecracker ends when its guest resets the keyboard controller, which need not be probed for anything else.
const OWN_BOOT_WORDS: &str = "reboot=k i8042.noaux i8042.nomux i8042.dumbkbd";
/// Above the ids of accounts and of containers, and below those that some programs take for negative.
const FIRST_JAIL_USER: u32 = 0x7100_0000;

#[derive(Debug)]
pub(super) struct Firecracker {
    program: PathBuf,
    jailer: PathBuf,
    user: Option<NonZeroU32>,
}

impl Firecracker {
    pub(super) fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        let remedy = format!(
            "install firecracker and jailer from one release of Firecracker, or set {LAUNCHER} to `qemu`"
        );
        Ok(Self {
            program: program(host_env, PROGRAM, "firecracker", &remedy)?,
            jailer: program(host_env, JAILER, "jailer", &remedy)?,
            user: host_env.setting(JAIL_USER)?,
        })
    }

    /// The folder that the jailer makes Firecracker's root.
    fn jail(&self, folder: &Path) -> PathBuf {
        folder.join(self.program.file_name().unwrap_or_default()).join(ID).join("root")
    }
}

impl Launcher for Firecracker {
    fn instance_spec(&self, machine: &Machine, folder: &Path) -> Result<InstanceSpec, SandboxError> {
        let configuration = json!({
            "boot-source": {
                "kernel_image_path": KERNEL,
                "initrd_path": FILES,
                "boot_args": format!("{BOOT_WORDS} {OWN_BOOT_WORDS}"),
            },
            "machine-config": {"vcpu_count": machine.cpus, "mem_size_mib": machine.memory_mb},
            "drives": [],
            "network-interfaces": [],
            "vsock": {"guest_cid": GUEST_ADDRESS, "uds_path": VSOCK},
        });
        let jail = self.jail(folder);
        let listeners = || {
            make_private_folder(&jail)?;
            for name in [KERNEL, FILES] {
                let (source, own) = (machine.image.folder.join(name).canonicalize()?, jail.join(name));
                fs::hard_link(&source, &own).or_else(|_| fs::copy(&source, &own).map(drop))?;
            }
            fs::write(jail.join(CONFIGURATION), configuration.to_string())?;
            fs::set_permissions(jail.join(CONFIGURATION), Permissions::from_mode(0o644))?;
            // A user of its own, so that a Firecracker that is broken into cannot signal or trace another.
            let drawn = FIRST_JAIL_USER + (getrandom::u32().map_err(std::io::Error::other)? >> 8);
            std::io::Result::Ok(self.user.map_or(drawn, NonZeroU32::get).to_string())
        };
        let user = listeners().map_err(SandboxError::at("prepare Firecracker's jail"))?;
        // Neither `--daemonize` nor `--new-pid-ns`: the jailer would end, and leave the monitor nothing to hold.
        let mut arguments: Vec<OsString> =
            vec![self.jailer.clone().into(), "--exec-file".into(), self.program.clone().into()];
        arguments.extend(["--chroot-base-dir".into(), folder.into()]);
        arguments.extend(["--id", ID, "--uid", &user, "--gid", &user].map(Into::into));
        arguments.extend(["--", "--no-api", "--config-file", CONFIGURATION].map(Into::into));
        Ok(InstanceSpec {
            programs: vec![Program { arguments, awaits: None, is_tied: true }],
            ..InstanceSpec::default()
        })
    }

    fn vsock(&self, folder: &Path) -> PathBuf {
        self.jail(folder).join(VSOCK)
    }

    fn shortfall(&self) -> Option<Shortfall> {
        None
    }

    fn examine(&self) -> Vec<Checkup> {
        let otherwise = format!("set {LAUNCHER} to `qemu`");
        let jailer = match rustix::process::geteuid().is_root() {
            true => Checkup::sound(
                "launcher",
                format!("{}, under {}", self.program.display(), self.jailer.display()),
            ),
            false => Checkup::fatal(
                "launcher",
                "the jailer needs root",
                format!("Run hexward as root, or {otherwise}."),
            ),
        };
        vec![jailer, examine_kvm(&otherwise)]
    }
}
