//! The `gvisor` back end.

use super::backend::{Backend, Job, Running};
use super::site::Site;
use super::{Checkup, SandboxError};

pub(super) struct Gvisor;

impl Backend for Gvisor {
    fn name(&self) -> &'static str {
        "gvisor"
    }

    fn start(&self, _: Job) -> Result<Box<dyn Running>, SandboxError> {
        Err(SandboxError::failed("this build has no `gvisor` back end; choose another"))
    }

    fn examine(&self, _: Site) -> Vec<Checkup> {
        vec![Checkup::fatal("gvisor", "not in this build", "Choose another back end.")]
    }
}
