//! The `firecracker` back end: a virtual machine for each session, with no network device and no shared folder.
//!
//! All that passes between host and guest goes over vsock: commands and their connections by way of the agent,
//! and copies of the granted files by way of the [mirror](guest::mirror).

pub(crate) mod image;
mod launcher;
mod vsock;

use std::io;
use std::num::NonZeroU32;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, Profile};
use hexward_protocol::vm::{AGENT_PORT, FILES_PORT, USER};
use hexward_settings::keys::microvm::{
    CPUS, DEFAULT_CPUS, DEFAULT_MEMORY_MB, IMAGE, KEEP_WARM, MEMORY, MOST_CPUS, UNSHARED,
};
use hexward_settings::keys::sandbox::DEFAULT_KEEP_WARM_SECONDS;
use hexward_sys::signal::Signals;

use self::image::Image;
use self::launcher::Launcher;
use super::guest;
use super::guest::mirror::{Mirror, MirrorOptions, Wording, walls};
use super::guest::{Exchange, Host, Instance, Lease, Setup};
use super::interface::{Backend, Running};
use crate::host_env::HostEnv;
use crate::job::{Job, Shortfall};
use crate::network::Transport;
use crate::quota::Claim;
use crate::report::Reporter;
use crate::{Checkup, Guarantee, SandboxError};

/// What the guest's kernel and agent need besides the image's files.
const LEAST_MEMORY_MB: u64 = 128;

pub(crate) struct Microvm;

/// What is booted.
#[derive(Debug)]
struct Machine {
    image: Image,
    memory_mb: u64,
    cpus: u32,
}

impl Machine {
    fn configured(host_env: HostEnv) -> Result<Self, SandboxError> {
        let image = Image::open(
            host_env.path_setting(IMAGE)?.unwrap_or_else(|| image::default_folder(host_env.places())),
        )?;
        let memory_mb = u64::from(host_env.setting(MEMORY)?.unwrap_or(DEFAULT_MEMORY_MB));
        // While it boots, the guest holds the archive and what it unpacks, the latter in half of its memory.
        let least = LEAST_MEMORY_MB + (image.length >> 20) * 3;
        if memory_mb < least {
            return Err(SandboxError::failed(format_args!(
                "the microVM's image needs {least} MB of memory, and has {memory_mb}; raise {MEMORY}"
            )));
        }
        let cpus = host_env.setting(CPUS)?.map_or(DEFAULT_CPUS, NonZeroU32::get);
        if cpus > MOST_CPUS {
            return Err(SandboxError::failed(format_args!("{CPUS} must be from 1 to {MOST_CPUS}")));
        }
        Ok(Self { image, memory_mb, cpus })
    }

    /// The guest keeps its files in memory, and the other half of that is for its programs.
    fn room(&self) -> u64 {
        (self.memory_mb << 20).saturating_sub(self.image.length) / 2
    }
}

impl Backend for Microvm {
    fn name(&self) -> &'static str {
        "firecracker"
    }

    fn transport(&self) -> Transport {
        Transport::Guest
    }

    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let host_env = job.host_env;
        let (launcher, machine) = (launcher::chosen(host_env)?, Machine::configured(host_env)?);
        job.require_accepted(self.name(), &shortfalls(&job, &*launcher))?;
        crate::enforce::unheld::require_none_foreseen(&job)?;
        let files = machine.image.folder.join(image::FILES);
        let files = files.canonicalize().unwrap_or(files);
        if job.plan.fs_policy.judge(&files, Access::Write).is_ok_and(|grant| grant.exposure.writes_through())
        {
            return Err(SandboxError::failed(format_args!(
                "{IMAGE} names a folder that a command could write; move the image out of it"
            )));
        }
        let terms = MirrorOptions {
            unshared: host_env.setting(UNSHARED)?.unwrap_or_default(),
            most_bytes: machine.room(),
            quarantine: job.places.state_dir().join("quarantine"),
            recorder: Some(job.recorder.clone()),
            quota: job.quota.map(Claim::quota),
            left_out: Vec::new(),
            wording: Wording { guest: "microVM", room: MEMORY.path, unshared: UNSHARED.path },
        };
        // Not the time of its last change of status, which each link into a jail moves.
        let built = files.metadata().and_then(|found| found.modified()).ok();
        let fingerprint = format!("{launcher:?} {machine:?} {built:?} {:?} {}", terms.unshared, walls(&job));
        let mirror = Mirror::new(job.plan.fs_policy.clone(), &job.survey, terms)?;
        let keep_warm =
            Duration::from_secs(host_env.setting(KEEP_WARM)?.unwrap_or(DEFAULT_KEEP_WARM_SECONDS));
        let instance = Instance::of(&job, self.name(), fingerprint.as_bytes(), keep_warm);
        // Booting and copying can take minutes, and no command is there yet to pass a Ctrl-C on to.
        let interruptible = host_env.is_own_program.then(|| Signals::ALL.unblock());
        let lease = instance.lease(|folder| launcher.instance_spec(&machine, folder))?;
        let link = Link { vsock: launcher.vsock(lease.folder()), lease };
        let brought = mirror.bring_in(link.lease.folder(), || link.files(), &job.reporter);
        brought.map_err(|error| link.explain(error, &*launcher))?;
        drop(interruptible);
        link.lease.ready();
        let connection = link.dial(AGENT_PORT).map_err(SandboxError::at("reach the microVM's agent"))?;
        let setup = Setup {
            user: Some((USER, USER)),
            makes_control_group: true,
            image_environment: true,
            ..Setup::default()
        };
        guest::run(
            connection,
            &job,
            setup,
            MachineUse { mirror, reporter: job.reporter.clone(), is_lost: false, link },
        )
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let broken = |subject, error: SandboxError| {
            let (fault, remedy) =
                error.message.rsplit_once("; ").unwrap_or((&error.message, "Correct the setting."));
            Checkup::fatal(subject, fault, remedy)
        };
        let mut checkups = launcher::chosen(host_env)
            .map_or_else(|error| vec![broken("launcher", error)], |found| found.examine());
        checkups.push(match Machine::configured(host_env) {
            Ok(machine) => Checkup::sound(
                "image",
                format!(
                    "{}, with room for {} MB of files",
                    machine.image.folder.display(),
                    machine.room() >> 20
                ),
            ),
            Err(error) => broken("image", error),
        });
        checkups
    }
}

fn shortfalls(job: &Job, launcher: &dyn Launcher) -> Vec<Shortfall> {
    let is_strict = job.plan.profile == Profile::Strict;
    let has_sockets = job.plan.fs_policy.grants().any(|(_, grant)| grant.exposure == Exposure::Socket);
    let strict = is_strict
        .then(|| Shortfall(Guarantee::StrictProfile, "the guest does not limit fork and exec".into()));
    let sockets = has_sockets
        .then(|| Shortfall(Guarantee::UnixSockets, "the host's sockets do not reach into a VM".into()));
    [launcher.shortfall(), strict, sockets].into_iter().flatten().collect()
}

/// The way to one running machine, which lasts at least as long as this does.
struct Link {
    vsock: PathBuf,
    lease: Lease,
}

impl Link {
    fn dial(&self, port: u32) -> io::Result<UnixStream> {
        let dialled = vsock::dial(&self.vsock, port, &self.lease);
        // A machine that hangs would otherwise stay warm, and fail every command of its session.
        dialled.map_err(|error| io::Error::other(format!("{error}: {}", self.lease.destroy())))
    }

    fn files(&self) -> io::Result<Exchange> {
        Exchange::on(self.dial(FILES_PORT)?)
    }

    /// Adds the remedy for a machine that did not come up.
    fn explain(&self, error: SandboxError, launcher: &dyn Launcher) -> SandboxError {
        if !self.lease.ends_within(Duration::ZERO) {
            return error;
        }
        let faults = launcher.examine().into_iter().filter(|checkup| checkup.is_fatal);
        let remedy: Vec<_> =
            faults.map(|fault| format!("{}. {}", fault.message, fault.advice.unwrap_or_default())).collect();
        let remedy = if remedy.is_empty() {
            "Check the image's kernel, and see `hexward doctor`.".into()
        } else {
            remedy.join(" ")
        };
        // If it ended before it was dialled, its last words are still to be had.
        match self.lease.destroy().as_str() {
            "" => SandboxError::failed(format_args!("{error}. {remedy}")),
            log => SandboxError::failed(format_args!("the microVM has ended: {log}. {remedy}")),
        }
    }
}

/// One command's use of a machine.
struct MachineUse {
    mirror: Mirror,
    reporter: Arc<Reporter>,
    is_lost: bool,
    link: Link,
}

impl Host for MachineUse {
    fn settle(&mut self) -> Result<(), SandboxError> {
        if self.is_lost {
            return Ok(());
        }
        let brought = self.mirror.bring_back(self.link.lease.folder(), || self.link.files(), &self.reporter);
        // The next command would clear the guest's files, with the work of those that still run there.
        brought.inspect_err(|_| self.link.lease.retire())
    }

    fn abandon(&mut self) -> String {
        self.is_lost = true;
        format!("The changes that had not come back are lost with it. {}", self.link.lease.destroy())
    }
}
