//! The `wasm` back end.

use super::backend::{Backend, Job, Running};
use super::site::Site;
use super::{Checkup, SandboxError};

pub(super) struct Wasm;

impl Backend for Wasm {
    fn name(&self) -> &'static str {
        "wasm"
    }

    fn start(&self, _: Job) -> Result<Box<dyn Running>, SandboxError> {
        Err(SandboxError::failed("this build has no `wasm` back end; choose another"))
    }

    fn examine(&self, _: Site) -> Vec<Checkup> {
        vec![Checkup::fatal("wasm", "not in this build", "Choose another back end.")]
    }
}
