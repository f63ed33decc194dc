//! Layer 4: running a permitted command behind walls that are built from the same policy.
//!
//! [`SandboxManager`] makes a plan for each command, a back end enforces it, and a supervisor stays with the
//! command until its last process has gone.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

#![cfg_attr(
    not(target_os = "linux"),
    allow(
        dead_code,
        reason = "its settings and options are accepted everywhere, and only Linux acts on them"
    )
)]

#[cfg(target_os = "linux")]
mod backends;
mod checkup;
mod context;
#[cfg(target_os = "linux")]
mod control_group;
#[cfg(target_os = "linux")]
mod enforce;
mod error;
mod execution;
mod hooks;
#[cfg(target_os = "linux")]
mod host_env;
#[cfg(target_os = "linux")]
mod init_process;
#[cfg(target_os = "linux")]
mod job;
mod manager;
#[cfg(target_os = "linux")]
mod members;
pub mod network;
mod options;
pub mod package_caches;
#[cfg(target_os = "linux")]
mod plan;
mod policies;
mod quota;
#[cfg(target_os = "linux")]
mod recorder;
#[cfg(target_os = "linux")]
mod report;
mod settings;
#[cfg(target_os = "linux")]
mod shims;
#[cfg(target_os = "linux")]
mod supervise;
#[cfg(target_os = "linux")]
mod tree;
#[cfg(not(target_os = "linux"))]
mod unsupported;

#[cfg(target_os = "linux")]
pub use backends::microvm::image::ImageRecipe;
#[cfg(target_os = "linux")]
pub use backends::wasm::run_hook_module;
pub use checkup::Checkup;
pub use error::SandboxError;
pub use execution::{Execution, Exit, Output};
pub use hexward_core::net::HostError;
pub use hexward_core::path::Access;
pub use hexward_core::sandbox::{Guarantee, ResourceLimits};
pub use hooks::{HookEvent, HookModule, HookReply, Hooks, MAX_ANSWER_BYTES};
pub use manager::{CommandValidation, PathValidation, SandboxManager};
pub use network::{
    AllowedHost, AllowedHosts, CredentialHandle, ProjectHost, ProjectReads, accept_project_hosts,
    project_hosts, project_reads,
};
pub use options::{RunOptions, Stream};
pub use policies::{FsPolicy, NetworkPolicy};
pub use quota::{Quota, QuotaLimits, QuotaTerms, Reservation};
#[cfg(not(target_os = "linux"))]
pub use unsupported::run_hook_module;
