//! The `native` back end: namespaces, Landlock and a system-call filter, with no daemon, root or helper.

mod broker;
mod covers;
pub(crate) mod diagnosis;
pub(crate) mod errand;
pub(crate) mod filter;
pub(crate) mod launch;
pub(crate) mod layout;
pub(crate) mod limits;
mod rights;
pub(crate) mod sandbox;

use std::os::fd::AsFd;

pub(crate) use self::diagnosis::explain_program;
use self::launch::wire::Step;
use self::launch::{Launch, Launched};
use self::sandbox::SandboxSpec;
use super::bubblewrap;
use super::interface::{Backend, Record, Running};
use crate::host_env::HostEnv;
use crate::job::Job;
use crate::{Checkup, SandboxError};

pub(crate) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn start(&self, job: Job, record: Record) -> Result<Box<dyn Running>, SandboxError> {
        sandbox::start(job, self.name(), |spec| build(spec, record))
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let namespaces = diagnosis::namespaces();
        let namespaces = bubblewrap::examine_as_substitute(host_env, &namespaces).unwrap_or(namespaces);
        [vec![namespaces], diagnosis::walls()].concat()
    }
}

fn build(spec: &SandboxSpec, record: Record) -> Result<Launched, SandboxError> {
    let job = spec.job;
    let (joined, channel) = (job.network.namespaces(), job.network.channel());
    let (mounts, streams) = (layout::particular(spec), job.streams.each_ref().map(AsFd::as_fd));
    record()?;
    let launch = Launch {
        joined,
        network_channel: Some(channel),
        mounts: [layout::common(), mounts].concat(),
        ..spec.errand.launch(streams, spec.groups)
    };
    launch.start().or_else(|fault| {
        // Up to these steps nothing of the job has been used.
        let is_not_permitted = matches!(fault.step, Step::Namespaces | Step::Identity);
        let substitute = is_not_permitted.then(|| bubblewrap::substitute(spec)).flatten();
        substitute.unwrap_or_else(|| Err(diagnosis::explain(fault, &launch.mounts, job.arguments, job.cwd)))
    })
}
