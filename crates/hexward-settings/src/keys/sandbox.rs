//! The keys under `sandbox` that every back end shares.

use super::{Key, Role};

pub const BACKEND: &str = "sandbox.backend";
pub const ACCEPT_WEAKER: &str = "sandbox.acceptWeaker";
pub const PROFILE: &str = "sandbox.profile";
pub const ALLOW_WRITE: &str = "sandbox.filesystem.allowWrite";
pub const ALLOW_READ: &str = "sandbox.filesystem.allowRead";
pub const DENY_WRITE: &str = "sandbox.filesystem.denyWrite";
pub const DENY_READ: &str = "sandbox.filesystem.denyRead";
pub const MANAGED_READS_ONLY: &str = "sandbox.filesystem.allowManagedReadPathsOnly";
pub const SOCKETS: &str = "sandbox.network.allowUnixSockets";
pub const ALL_SOCKETS: &str = "sandbox.network.allowAllUnixSockets";
pub const PASS: &str = "sandbox.environment.pass";
pub const SET: &str = "sandbox.environment.set";
pub const OUTSIDE: &str = "sandbox.excludedCommands";

pub(super) const KEYS: &[Key] = &[
    Key::new(BACKEND, Role::Guard),
    Key::new(ACCEPT_WEAKER, Role::Grant),
    Key::new(PROFILE, Role::Restriction),
    Key::new("sandbox.limits.timeoutSeconds", Role::Restriction),
    Key::new("sandbox.limits.cpuSeconds", Role::Restriction),
    Key::new("sandbox.limits.memoryMB", Role::Restriction),
    Key::new("sandbox.limits.processes", Role::Restriction),
    Key::new(ALLOW_WRITE, Role::Grant).also_claude(),
    Key::new(ALLOW_READ, Role::Grant).also_claude(),
    Key::new(DENY_WRITE, Role::Restriction).also_claude(),
    Key::new(DENY_READ, Role::Restriction).also_claude(),
    Key::new(MANAGED_READS_ONLY, Role::Restriction).also_claude(),
    Key::new(SOCKETS, Role::Grant).also_claude(),
    Key::new(ALL_SOCKETS, Role::Grant).also_claude(),
    Key::new(PASS, Role::Grant),
    Key::new(SET, Role::Grant),
    Key::new(OUTSIDE, Role::Grant).personal(),
];
