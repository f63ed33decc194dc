//! The settings under `sandbox.gvisor`.

use crate::settings::{Key, Role};

pub(in crate::sandbox) const PROGRAM: &str = "sandbox.gvisor.program";
pub(in crate::sandbox) const PLATFORM: &str = "sandbox.gvisor.platform";
pub(in crate::sandbox) const KEEP_WARM: &str = "sandbox.gvisor.keepWarmSeconds";

pub(super) const KEYS: &[Key] = &[
    Key::new(PROGRAM, Role::Grant).personal(),
    Key::new(PLATFORM, Role::Grant).personal(),
    Key::new(KEEP_WARM, Role::Grant),
];
