//! The `docker` back end: a container without capabilities or network, through Docker's or Podman's own program.

mod arguments;
mod client;
mod image;

use std::net::IpAddr;
use std::time::Duration;

use hexward_protocol::guest::monitor;
use hexward_settings::keys::Key;
use hexward_settings::keys::docker::{IMAGE, KEEP_WARM};

use self::client::Client;
use super::guest;
use super::guest::container::{Engine, Stage};
use super::guest::{InstanceSpec, Lease, Program, Setup, container};
use super::interface::{Backend, Running};
use crate::host_env::HostEnv;
use crate::job::{Job, Shortfall};
use crate::network::Transport;
use crate::plan::mounts::{Content, Mount};
use crate::{Checkup, Guarantee, SandboxError};

/// The agent ends when its input does. A daemon that is slower than this gets `rm --force`.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Docker;

impl Backend for Docker {
    fn name(&self) -> &'static str {
        Containers::NAME
    }

    fn transport(&self) -> Transport {
        Transport::Guest
    }

    fn start(&self, mut job: Job) -> Result<Box<dyn Running>, SandboxError> {
        let (client, image) = (Client::find(job.host_env)?, job.host_env.setting(IMAGE)?);
        job.require_accepted(self.name(), &container::shortfalls(&job))?;
        if image.is_some() {
            // An image's own places for these would be read-only.
            let home = job.host_env.context.permissions.folders().home().real();
            for (name, folder) in [("CARGO_HOME", ".cargo"), ("GOPATH", "go")] {
                job.plan.environment.entry(name.into()).or_insert_with(|| home.join(folder).into());
            }
        }
        let is_outside = |address: IpAddr| address.is_ipv4() && !address.is_loopback();
        let mut listed = job.network.guest().into_iter().flat_map(|gateway| &gateway.direct);
        let needs_route = listed.any(|address| is_outside(address.ip()));
        container::start(Containers { client, image, needs_route, has_overlays: true }, job)
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let examined = || {
            let (client, image) = (Client::find(host_env)?, host_env.setting(IMAGE)?);
            host_env.sibling(guest::AGENT)?;
            client.require_local_context()?;
            let mut checkups = vec![Checkup::sound("engine", client.describe()?)];
            checkups.push(match image {
                Some(image) if client.run(&["image", "inspect", "--", &image], &[]).is_err() => {
                    return Err(client.missing_image(&image));
                }
                Some(image) => Checkup::sound("image", guest::quoted(&image)),
                None => {
                    Checkup::sound("image", "none is set, so commands get this machine's programs, read-only")
                }
            });
            Ok(checkups)
        };
        examined().unwrap_or_else(|error| vec![container::broken("docker", &error)])
    }
}

struct Containers {
    client: Client,
    image: Option<String>,
    /// An address beyond the loopback's is listed.
    needs_route: bool,
    has_overlays: bool,
}

impl Containers {
    fn image_for(&self, stage_root: &std::path::Path) -> String {
        self.image.clone().unwrap_or_else(|| image::Empty::of(stage_root).name())
    }
}

impl Engine for Containers {
    const NAME: &str = "docker";
    const HAS_OWN_GROUPS: bool = true;
    const KEEP_WARM: Key<u64> = KEEP_WARM;

    fn has_image(&self) -> bool {
        self.image.is_some()
    }

    fn fingerprint(&self) -> String {
        format!("{:?} {:?} {}", self.client.identity(), self.image, self.needs_route)
    }

    fn instance_spec(&self, job: &Job, stage: &Stage) -> Result<InstanceSpec, SandboxError> {
        let (client, name) = (&self.client, container::name_of(&stage.folder));
        let mut words = arguments::confined(client, &name, job);
        words.extend(arguments::mounts(client, stage, self.has_image(), self.has_overlays)?);
        words.extend(arguments::agent(&self.image_for(&stage.root), &container::AGENT_WORDS));
        Ok(InstanceSpec {
            programs: vec![Program { arguments: client.words(&words), ..Program::default() }],
            environment: client.environment.clone(),
            grace: GRACE,
            cleanup: vec![client.words(&["rm", "--force", "--volumes", &name])],
            ..InstanceSpec::default()
        })
    }

    fn mend(&mut self, said: &str, mounts: &[Mount]) -> Result<(), SandboxError> {
        let lower = said.to_lowercase();
        let has_layers = mounts.iter().any(|mount| matches!(mount.content, Content::Layered(_)));
        match &self.image {
            _ if !["no such image", "image not known"].iter().any(|words| lower.contains(words)) => {}
            Some(image) => return Err(self.client.missing_image(image)),
            None => return image::Empty::from_mounts(mounts).import(&self.client),
        }
        // As on the other back ends, the command then gets only its private layers.
        if has_layers && lower.contains("upperdir") && std::mem::take(&mut self.has_overlays) {
            return Ok(());
        }
        self.client.require_local_context().and(Err(self.client.explain(said)))
    }

    fn prepare(&self, job: &Job, lease: &Lease) -> Result<Setup, SandboxError> {
        let said = monitor::log_tail(&lease.folder().join(monitor::LOG));
        let shortfalls = discarded_limits(&String::from_utf8_lossy(&said), job.plan.resource_limits);
        job.require_accepted(Self::NAME, &shortfalls)?;
        if self.needs_route && lease.is_fresh() {
            let agent = job.host_env.sibling(guest::AGENT)?.path().to_owned();
            let mut words = arguments::router(&self.client, &container::name_of(lease.folder()), &agent)?;
            let [program, ..] = container::AGENT_WORDS;
            words
                .extend(arguments::agent(&self.image_for(&lease.folder().join("root")), &[program, "route"]));
            if let Err(said) = self.client.run(&words, &[]) {
                job.reporter
                    .warn(format!("listed addresses are reached through the proxy variables only: {said}"));
            }
        }
        let lacks_memory =
            shortfalls.iter().any(|Shortfall(guarantee, _)| *guarantee == Guarantee::MemoryLimit);
        let memory = job.plan.resource_limits.memory_mb.filter(|_| lacks_memory);
        let data_limit = memory.map(|size| size.get().saturating_mul(1 << 20));
        Ok(Setup { image_environment: self.has_image(), data_limit, ..Setup::default() })
    }
}

/// Without control groups, both engines drop a limit with a mere warning.
fn discarded_limits(said: &str, limits: hexward_core::sandbox::ResourceLimits) -> Vec<Shortfall> {
    let said = said.to_lowercase();
    let is_about = |line: &str, word| line.contains(word) || line.contains("resource limits");
    let warning = |word| {
        said.lines()
            .find(|line| (line.contains("discard") || line.contains("ignored")) && is_about(line, word))
    };
    let asked = [
        (Guarantee::MemoryLimit, limits.memory_mb, "memory limit"),
        (Guarantee::ProcessLimit, limits.processes, "pids"),
    ];
    let shortfall = |(guarantee, limit, word): (_, Option<_>, _)| {
        Some(Shortfall(guarantee, format!("the engine says: {}", guest::quoted(limit.and(warning(word))?))))
    };
    asked.into_iter().filter_map(shortfall).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_the_engine_drops_is_a_shortfall() {
        use Guarantee::{MemoryLimit, ProcessLimit};
        let limits = serde_json::from_str(r#"{"memoryMB": 64, "processes": 9}"#).unwrap();
        let lacks = |what| {
            format!("WARNING: Your kernel does not support {what} capabilities or the cgroup is not mounted.")
        };
        for (said, dropped) in [
            (lacks("memory limit") + " Limitation discarded.", vec![MemoryLimit]),
            (lacks("PIDs limit") + " PIDs limit discarded.", vec![ProcessLimit]),
            (lacks("swap limit") + " Memory limited without swap.", vec![]),
            (
                "Resource limits are not supported and ignored on cgroups V1".into(),
                vec![MemoryLimit, ProcessLimit],
            ),
        ] {
            let found: Vec<_> =
                discarded_limits(&said, limits).into_iter().map(|shortfall| shortfall.0).collect();
            assert_eq!(found, dropped, "{said}");
            assert!(discarded_limits(&said, Default::default()).is_empty());
        }
    }
}
