//! The `firecracker` back end.

use super::backend::{Backend, Job, Running};
use super::site::Site;
use super::{Checkup, SandboxError};

pub(super) struct Microvm;

impl Backend for Microvm {
    fn name(&self) -> &'static str {
        "firecracker"
    }

    fn start(&self, _: Job) -> Result<Box<dyn Running>, SandboxError> {
        Err(SandboxError::failed("this build has no `firecracker` back end; choose another"))
    }

    fn examine(&self, _: Site) -> Vec<Checkup> {
        vec![Checkup::fatal("firecracker", "not in this build", "Choose another back end.")]
    }
}
