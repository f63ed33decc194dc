//! On other systems than Linux calls are decided and recorded, and none runs in a sandbox.

use hexward_audit::Permit;
use hexward_core::call::SessionId;
use hexward_core::sandbox::FsPolicy;
use hexward_env::Places;

use crate::{Checkup, Execution, Exit, RunOptions, SandboxError, SandboxManager};

const NEEDS_LINUX: &str = "the sandbox needs Linux";

pub(super) fn start_in_thread(
    _: &SandboxManager,
    _: &Permit,
    _: RunOptions,
) -> Result<Execution, SandboxError> {
    Err(SandboxError::failed(NEEDS_LINUX))
}

pub(super) fn run_in_foreground(_: &SandboxManager, _: &Permit, _: RunOptions) -> Result<Exit, SandboxError> {
    Err(SandboxError::failed(NEEDS_LINUX))
}

pub(super) fn end_session(_: &Places, _: &SessionId) -> Result<(), SandboxError> {
    Ok(())
}

pub(super) fn standing_policy(manager: &SandboxManager) -> FsPolicy {
    FsPolicy::new(manager.permissions.walls())
}

pub(super) fn examine(_: &SandboxManager) -> Vec<Checkup> {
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
