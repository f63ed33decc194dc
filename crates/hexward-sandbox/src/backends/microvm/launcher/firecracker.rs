//! Firecracker under its jailer. It is configured by a file, and has no API socket.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::num::NonZeroU32;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hexward_env::files::make_private_folder;
use hexward_env::program::{HostProgram, printed_by};
use hexward_settings::keys::microvm::{JAIL_USER, JAILER, LAUNCHER, PROGRAM};
use rustix::fs::StatVfsMountFlags;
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
/// It brought ACPI, without which Debian's cloud kernel finds no vsock.
const OLDEST_VERSION: (u32, u32) = (1, 8);
const OTHER_MOUNT: &str = "Set XDG_STATE_HOME to a folder on another mount.";

#[derive(Debug)]
pub(super) struct Firecracker {
    program: HostProgram,
    jailer: PathBuf,
    user: Option<NonZeroU32>,
    /// The jails lie below it.
    state: PathBuf,
}

impl Firecracker {
    pub(super) fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        let remedy = format!(
            "install firecracker and jailer from one release of Firecracker, or set {LAUNCHER} to `qemu`"
        );
        let (found, places) = (program(host_env, PROGRAM, "firecracker", &remedy)?, host_env.places());
        Ok(Self {
            program: HostProgram::named_by_person(found, places.cwd(), places)
                .map_err(SandboxError::failed)?,
            jailer: program(host_env, JAILER, "jailer", &remedy)?,
            user: host_env.setting(JAIL_USER)?,
            state: places.state_dir().to_path_buf(),
        })
    }

    /// The folder that the jailer makes Firecracker's root.
    fn jail(&self, folder: &Path) -> PathBuf {
        folder.join(self.program.path().file_name().unwrap_or_default()).join(ID).join("root")
    }

    fn examine_version(&self) -> Checkup {
        let remedy = format!(
            "Install Firecracker {}.{} or later, with its jailer.",
            OLDEST_VERSION.0, OLDEST_VERSION.1
        );
        match printed_by(self.program.command().arg("--version")).as_deref().and_then(version) {
            Some(found @ (major, minor)) if found >= OLDEST_VERSION => {
                Checkup::sound("version", format!("Firecracker {major}.{minor}"))
            }
            Some((major, minor)) => {
                Checkup::fatal("version", format!("Firecracker {major}.{minor} is too old"), remedy)
            }
            None => Checkup::fatal(
                "version",
                format!("{} gives no version", self.program.path().display()),
                remedy,
            ),
        }
    }
}

/// From `Firecracker v1.16.1`.
fn version(printed: &str) -> Option<(u32, u32)> {
    let mut numbers = printed.split_once("Firecracker v")?.1.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// What keeps a jail in this folder from working. The jailer puts device files and a copy of Firecracker there.
fn unfit_mount(folder: &Path) -> Option<String> {
    let flags = folder.ancestors().find_map(|existing| rustix::fs::statvfs(existing).ok())?.f_flag;
    let options = [(StatVfsMountFlags::NODEV, "nodev"), (StatVfsMountFlags::NOEXEC, "noexec")];
    let (_, option) = options.into_iter().find(|(flag, _)| flags.contains(*flag))?;
    Some(format!("{} is on a `{option}` mount, where Firecracker's jail cannot work", folder.display()))
}

impl Launcher for Firecracker {
    fn instance_spec(&self, machine: &Machine, folder: &Path) -> Result<InstanceSpec, SandboxError> {
        if let Some(fault) = unfit_mount(&self.state) {
            return Err(SandboxError::failed(format_args!("{fault}. {OTHER_MOUNT}")));
        }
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
            vec![self.jailer.clone().into(), "--exec-file".into(), self.program.path().into()];
        arguments.extend(["--chroot-base-dir".into(), folder.into()]);
        arguments.extend(["--id", ID, "--uid", &user, "--gid", &user].map(Into::into));
        // Its warnings about devices that the guest probes for would bury the cause of a failed boot.
        arguments
            .extend(["--", "--no-api", "--level", "Error", "--config-file", CONFIGURATION].map(Into::into));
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
                format!("{}, under {}", self.program.path().display(), self.jailer.display()),
            ),
            false => Checkup::fatal(
                "launcher",
                "the jailer needs root",
                format!("Run hexward as root, or {otherwise}."),
            ),
        };
        let mount = unfit_mount(&self.state).map(|fault| Checkup::fatal("jail", fault, OTHER_MOUNT));
        [jailer, self.examine_version(), examine_kvm(&otherwise)].into_iter().chain(mount).collect()
    }
}
