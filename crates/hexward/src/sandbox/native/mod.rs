//! The `native` back end: namespaces, Landlock and a system-call filter, with no daemon, root or helper.

mod broker;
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
use self::launch::{Launch, Launched};
use super::backend::{Backend, Job, Running};
use super::site::Site;
use super::{Checkup, SandboxError, bubblewrap};

pub(super) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError> {
        enclosure::start(job, self.name(), build)
    }

    fn examine(&self, site: Site) -> Vec<Checkup> {
        let namespaces = diagnosis::namespaces();
        let namespaces = bubblewrap::examine_as_substitute(site, &namespaces).unwrap_or(namespaces);
        [vec![namespaces], diagnosis::walls()].concat()
    }
}

fn build(blueprint: &Blueprint) -> Result<Launched, SandboxError> {
    let job = blueprint.job;
    let launch = Launch {
        joined: job.network.namespaces(),
        network_channel: Some(job.network.channel()),
        mounts: layout::entries(blueprint),
        ..blueprint.errand.launch(job.streams.each_ref().map(AsFd::as_fd), blueprint.groups)
    };
    launch.start().or_else(|fault| {
        // Up to these steps nothing of the job has been used.
        let is_not_permitted = matches!(fault.step, Step::Namespaces | Step::Identity);
        let substitute = is_not_permitted.then(|| bubblewrap::substitute(blueprint)).flatten();
        substitute.unwrap_or_else(|| Err(diagnosis::explain(fault, &launch.mounts, job.arguments, job.cwd)))
    })
}
