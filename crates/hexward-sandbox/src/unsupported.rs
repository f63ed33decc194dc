//! On other systems than Linux calls are decided and recorded, and none runs in a sandbox.

use hexward_audit::Permit;
use hexward_core::call::SessionId;
use hexward_core::sandbox::FsPolicy;
use hexward_env::Places;

use crate::context::Context;
use crate::{Checkup, Execution, Exit, RunOptions, SandboxError};

const NEEDS_LINUX: &str = "the sandbox needs Linux";

pub(crate) fn start_in_thread(_: &Context, _: &Permit, _: RunOptions) -> Result<Execution, SandboxError> {
    Err(SandboxError::failed(NEEDS_LINUX))
}

pub(crate) fn run_in_foreground(_: &Context, _: &Permit, _: RunOptions) -> Result<Exit, SandboxError> {
    Err(SandboxError::failed(NEEDS_LINUX))
}

pub(crate) fn end_session(_: &Places, _: &SessionId) -> Result<(), SandboxError> {
    Ok(())
}

pub(crate) fn standing_policy(context: &Context) -> FsPolicy {
    FsPolicy::new(context.permissions.walls())
}

pub(crate) fn add_project_caches(_: &Context, _: &mut FsPolicy) {}

pub(crate) fn examine(_: &Context) -> Vec<Checkup> {
    let advice = Some("Run the agent in a Linux virtual machine.".into());
    vec![Checkup { subject: "system", message: NEEDS_LINUX.into(), advice, is_fatal: true }]
}

/// Fails.
pub fn run_hook_module(
    _: &crate::HookModule,
    _: &[u8],
    _: &Places,
    _: &[std::path::PathBuf],
    _: std::time::Duration,
) -> std::io::Result<std::process::Output> {
    Err(std::io::Error::other("WebAssembly hooks need Linux"))
}
