//! The `kubernetes` back end: a pod for each session, cut off from the network and with no volume of the host's.
//!
//! The program `hexward-kubernetes` keeps a stream to the pod. Commands and their connections go over that by way of
//! the agent, and copies of the granted files by way of the [mirror](guest::mirror). All that replicas must agree on is
//! in the pod, or follows from its session.

mod client;
mod layout;
mod pod;
mod spec;

use std::num::NonZeroU64;
use std::sync::Arc;

use hexward_core::sandbox::{Exposure, Profile};
use hexward_protocol::pod::{AGENT, Request};
use hexward_settings::keys::kubernetes::{DISK, UNSHARED};
use hexward_sys::signal::Signals;

use self::client::Client;
use self::layout::Layout;
use self::pod::Pod;
use super::guest::mirror::{Mirror, MirrorOptions, Wording, walls};
use super::guest::{self, Host, Setup};
use super::interface::{Backend, Running};
use crate::host_env::HostEnv;
use crate::job::{Job, Shortfall};
use crate::network::Transport;
use crate::quota::Claim;
use crate::report::Reporter;
use crate::{Checkup, Guarantee, SandboxError};

const NAME: &str = "kubernetes";
/// The threads of the agent and the gateway, which count against the limit of the pod's one user.
const OWN_THREADS: u64 = 12;

pub(crate) struct Kubernetes;

impl Backend for Kubernetes {
    fn name(&self) -> &'static str {
        NAME
    }

    fn transport(&self) -> Transport {
        Transport::Guest
    }

    fn start(&self, mut job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let host_env = job.host_env;
        let (client, home) = (Client::find(host_env)?, host_env.context.permissions.folders().home().real());
        job.require_accepted(NAME, &shortfalls(&job))?;
        crate::enforce::unheld::require_none_foreseen(&job)?;
        // An image's own places for these would be read-only.
        for (name, folder) in [("CARGO_HOME", ".cargo"), ("GOPATH", "go")] {
            job.plan.environment.entry(name.into()).or_insert_with(|| home.join(folder).into());
        }
        let Layout { mounts, left_out } = Layout::of(&job.plan.fs_policy, home)?;
        let (unshared, limits) = (host_env.setting(UNSHARED)?.unwrap_or_default(), job.guest_limits());
        let mut spec = spec::configured(host_env, mounts, job.quota.map(|quota| quota.limits()))?;
        spec.memory_mb = limits.memory_mb.map_or(spec.memory_mb, |limit| limit.get().min(spec.memory_mb));
        let has_memory_limit = limits.memory_mb.is_some_and(|limit| limit.get() == spec.memory_mb);
        let walls = format!("{unshared:?} {}", walls(&job));
        let options = MirrorOptions {
            unshared,
            most_bytes: spec.disk_mb.saturating_mul(1 << 20),
            quarantine: job.places.state_dir().join("quarantine"),
            recorder: Some(job.recorder.clone()),
            quota: job.quota.map(Claim::quota),
            left_out,
            wording: Wording { guest: "pod", room: DISK.path, unshared: UNSHARED.path },
        };
        let mirror = Mirror::new(job.plan.fs_policy.clone(), &job.survey, options)?;
        // Pulling and copying can take minutes, and no command is there yet to pass a Ctrl-C on to.
        let interruptible = host_env.is_own_program.then(|| Signals::ALL.unblock());
        let pod = Pod::lease(&job, &client, spec, &walls)?;
        pod.exchange(|folder| mirror.bring_in(folder, || pod.files(), &job.reporter))?;
        drop(interruptible);
        let connection = pod.dial(AGENT).map_err(SandboxError::at("reach the pod's agent"))?;
        let process_limit =
            limits.processes.map(NonZeroU64::get).map(|most| most.saturating_add(OWN_THREADS));
        let setup = Setup { process_limit, image_environment: true, ..Setup::default() };
        guest::run(
            connection,
            &job,
            setup,
            PodUse { mirror, reporter: job.reporter.clone(), has_memory_limit, is_lost: false, pod },
        )
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let examined = || {
            let (client, spec) = (Client::find(host_env)?, spec::configured(host_env, Vec::new(), None)?);
            host_env.sibling(guest::AGENT)?;
            let image = Checkup::sound("image", guest::quoted(&spec.image));
            Ok(vec![Checkup::sound("cluster", client.ask(&Request::Examine(spec::private(spec)?))?), image])
        };
        examined().unwrap_or_else(|SandboxError { message, .. }| {
            let (fault, remedy) =
                message.rsplit_once("; ").unwrap_or((&message, "Correct sandbox.kubernetes."));
            vec![Checkup::fatal(NAME, fault, remedy)]
        })
    }

    fn end_session_elsewhere(&self, host_env: HostEnv) {
        // A pod that is not reached now ends by itself once it is idle.
        let _ = spec::session(host_env)
            .and_then(|session| Client::find(host_env)?.ask(&Request::Remove(session)));
    }
}

fn shortfalls(job: &Job) -> Vec<Shortfall> {
    let is_strict = job.plan.profile == Profile::Strict;
    let has_sockets = job.plan.fs_policy.grants().any(|(_, grant)| grant.exposure == Exposure::Socket);
    let strict =
        is_strict.then(|| Shortfall(Guarantee::StrictProfile, "the pod does not limit fork and exec".into()));
    let sockets = has_sockets
        .then(|| Shortfall(Guarantee::UnixSockets, "the host's sockets do not reach into a pod".into()));
    strict.into_iter().chain(sockets).collect()
}

/// One command's use of a pod.
struct PodUse {
    mirror: Mirror,
    reporter: Arc<Reporter>,
    /// The pod's memory is what the command's limits say, and not the back end's own setting.
    has_memory_limit: bool,
    is_lost: bool,
    pod: Pod,
}

impl Host for PodUse {
    fn settle(&mut self) -> Result<(), SandboxError> {
        if self.is_lost {
            return Ok(());
        }
        let brought =
            self.pod.exchange(|folder| self.mirror.bring_back(folder, || self.pod.files(), &self.reporter));
        // The next command would clear the pod's files, with the work of those that still run there.
        brought.inspect_err(|_| self.pod.retire())
    }

    fn abandon(&mut self) -> String {
        self.is_lost = true;
        let cause = self.pod.destroy();
        if self.has_memory_limit && cause.contains("OOMKilled") {
            self.reporter.reach_limit("memoryMB");
        }
        format!("The changes that had not come back are lost with it. {cause}")
    }
}
