//! The `bubblewrap` back end.

use super::backend::{Backend, Job, Running};
use super::site::Site;
use super::{Checkup, SandboxError};

pub(super) struct Bubblewrap;

impl Backend for Bubblewrap {
    fn name(&self) -> &'static str {
        "bubblewrap"
    }

    fn start(&self, _: Job) -> Result<Box<dyn Running>, SandboxError> {
        Err(SandboxError::failed("this build has no `bubblewrap` back end; choose another"))
    }

    fn examine(&self, _: Site) -> Vec<Checkup> {
        vec![Checkup::fatal("bubblewrap", "not in this build", "Choose another back end.")]
    }
}
