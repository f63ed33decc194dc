//! The settings under `sandbox.gvisor`.

use super::{Key, Role};

pub const PROGRAM: &str = "sandbox.gvisor.program";
pub const PLATFORM: &str = "sandbox.gvisor.platform";
pub const KEEP_WARM: &str = "sandbox.gvisor.keepWarmSeconds";

pub(super) const KEYS: &[Key] = &[
    Key::new(PROGRAM, Role::Grant).personal(),
    Key::new(PLATFORM, Role::Grant).personal(),
    Key::new(KEEP_WARM, Role::Grant),
];
