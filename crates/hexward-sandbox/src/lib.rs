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

mod config;
mod error;
mod execution;
mod guarantee;
mod hooks;
pub(crate) mod manager;
pub mod network;
mod options;
mod policies;

#[cfg(target_os = "linux")]
mod aftercare;
#[cfg(target_os = "linux")]
mod backend;
#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod configuration;
#[cfg(target_os = "linux")]
mod docker;
#[cfg(target_os = "linux")]
mod git_wrapper;
#[cfg(target_os = "linux")]
mod guest;
#[cfg(target_os = "linux")]
mod gvisor;
#[cfg(target_os = "linux")]
mod hiding;
#[cfg(target_os = "linux")]
pub(crate) mod microvm;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod native;
#[cfg(target_os = "linux")]
mod outside;
#[cfg(target_os = "linux")]
mod planner;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod site;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod survey;
#[cfg(not(target_os = "linux"))]
mod unsupported;
#[cfg(target_os = "linux")]
mod warden;
#[cfg(target_os = "linux")]
pub mod wasm;
#[cfg(target_os = "linux")]
mod workshop;

#[cfg(not(target_os = "linux"))]
pub use unsupported::run_hook_module;
#[cfg(target_os = "linux")]
pub use wasm::run_hook_module;

#[cfg(target_os = "linux")]
pub use bubblewrap::sandbox_init;
pub use error::SandboxError;
pub use execution::{Execution, Exit, Output};
pub use guarantee::Guarantee;
pub use hexward_core::net::HostError;
pub use hexward_core::path::Access;
pub use hexward_core::sandbox::ResourceLimits;
pub use hooks::{HookEvent, HookModule, HookReply, Hooks, MAX_ANSWER_BYTES};
pub use manager::Checkup;
pub use manager::{CommandValidation, PathValidation, SandboxManager};
#[cfg(target_os = "linux")]
pub use microvm::image::ImageRecipe;

pub use network::{
    AllowedHost, AllowedHosts, CredentialHandle, ProjectHost, accept_project_hosts, project_hosts,
};
pub use options::{RunOptions, Stream};
pub use policies::{FsPolicy, NetworkPolicy};
