//! The `native` back end: namespaces, Landlock and a system-call filter, with no daemon and no root.

mod broker;
pub(crate) mod command;
mod covers;
pub(crate) mod diagnosis;
pub(crate) mod filter;
pub(crate) mod init;
pub(crate) mod layout;
pub(crate) mod limits;
mod processes;
mod rights;
pub(crate) mod sandbox;

use hexward_protocol::init::{Outgoing, Request, Step};

pub(crate) use self::diagnosis::explain_program;
use self::init::{Failure, Launched};
use self::sandbox::SandboxSpec;
use super::bubblewrap;
use super::interface::{Backend, Running};
use crate::host_env::HostEnv;
use crate::job::Job;
use crate::plan::planner::Abilities;
use crate::{Checkup, SandboxError};

pub(crate) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn uses_init(&self) -> bool {
        true
    }

    fn abilities(&self) -> Abilities {
        sandbox::abilities()
    }

    fn start(&self, job: Job) -> Result<Box<dyn Running>, SandboxError> {
        sandbox::start(job, self.name(), true, build)
    }

    fn examine(&self, host_env: HostEnv) -> Vec<Checkup> {
        let namespaces = diagnosis::namespaces(host_env);
        let namespaces = bubblewrap::examine_as_substitute(host_env, &namespaces).unwrap_or(namespaces);
        [vec![namespaces], diagnosis::walls()].concat()
    }
}

fn build(spec: &SandboxSpec) -> Result<Launched, SandboxError> {
    let (job, mut descriptors) = (spec.job, Outgoing::default());
    let mut setup = init::setup(layout::whole(spec), Some(job.network), spec.groups, &mut descriptors);
    setup.processes = spec.sharing.map(|sharing| sharing.to_message(&mut descriptors));
    let request = Request::Native(setup);
    spec.launch(&request, &descriptors).or_else(|failure| {
        // Up to these steps nothing of the job has been used.
        let is_not_permitted =
            matches!(&failure, Failure::Step(fault) if matches!(fault.step, Step::Namespaces | Step::Identity));
        let substitute = is_not_permitted.then(|| bubblewrap::substitute(spec)).flatten();
        substitute.unwrap_or_else(|| Err(diagnosis::explain(&failure, &request, job.arguments, job.cwd)))
    })
}
