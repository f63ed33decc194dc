//! The `docker` back end.

use super::backend::{Backend, Job, Running};
use super::site::Site;
use super::{Checkup, SandboxError};

pub(super) struct Docker;

impl Backend for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn start(&self, _: Job) -> Result<Box<dyn Running>, SandboxError> {
        Err(SandboxError::failed("this build has no `docker` back end; choose another"))
    }

    fn examine(&self, _: Site) -> Vec<Checkup> {
        vec![Checkup::fatal("docker", "not in this build", "Choose another back end.")]
    }
}
