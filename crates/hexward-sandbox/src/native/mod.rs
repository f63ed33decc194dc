//! The `native` back end: namespaces, Landlock and a system-call filter, with no daemon, root or helper.

mod broker;
mod covers;
pub(super) mod diagnosis;
pub(super) mod enclosure;
pub(super) mod errand;
pub(super) mod filter;
pub(super) mod launch;
pub(super) mod layout;
pub(super) mod limits;
mod rights;

use std::os::fd::AsFd;

pub(super) use self::diagnosis::explain_program;
use self::enclosure::Blueprint;
use self::launch::wire::Step;
pub(super) use self::launch::{Adopted, HeadStart};
use self::launch::{Launch, Launched};
use crate::backend::{Backend, Job, Record, Running};
use crate::site::Site;
use crate::{Checkup, SandboxError, bubblewrap};

pub(super) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn start(&self, mut job: Job, record: Record) -> Result<Box<dyn Running>, SandboxError> {
        let head_start = job.head_start.take();
        enclosure::start(job, self.name(), |blueprint| build(blueprint, head_start, record))
    }

    fn examine(&self, site: Site) -> Vec<Checkup> {
        let namespaces = diagnosis::namespaces();
        let namespaces = bubblewrap::examine_as_substitute(site, &namespaces).unwrap_or(namespaces);
        [vec![namespaces], diagnosis::walls()].concat()
    }
}

fn build(
    blueprint: &Blueprint,
    head_start: Option<Adopted>,
    record: Record,
) -> Result<Launched, SandboxError> {
    let job = blueprint.job;
    let (joined, channel) = (job.network.namespaces(), job.network.channel());
    let (mounts, streams) = (layout::particular(blueprint), job.streams.each_ref().map(AsFd::as_fd));
    let ordered = head_start.and_then(|begun| begun.order(&blueprint.errand, &mounts, streams));
    record()?;
    if let Some(ordered) = ordered {
        return ordered.release().map_err(|fault| diagnosis::explain(fault, &mounts, job.arguments, job.cwd));
    }
    let launch = Launch {
        joined,
        network_channel: Some(channel),
        mounts: [layout::common(), mounts].concat(),
        ..blueprint.errand.launch(streams, blueprint.groups)
    };
    launch.start().or_else(|fault| {
        // Up to these steps nothing of the job has been used.
        let is_not_permitted = matches!(fault.step, Step::Namespaces | Step::Identity);
        let substitute = is_not_permitted.then(|| bubblewrap::substitute(blueprint)).flatten();
        substitute.unwrap_or_else(|| Err(diagnosis::explain(fault, &launch.mounts, job.arguments, job.cwd)))
    })
}
