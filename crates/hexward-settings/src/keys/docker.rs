//! The settings under `sandbox.docker`.

use super::{Key, Role};

pub const PROGRAM: &str = "sandbox.docker.program";
pub const IMAGE: &str = "sandbox.docker.image";
pub const KEEP_WARM: &str = "sandbox.docker.keepWarmSeconds";

pub(super) const KEYS: &[Key] = &[
    Key::new(PROGRAM, Role::Grant).personal(),
    Key::new(IMAGE, Role::Grant),
    Key::new(KEEP_WARM, Role::Grant),
];
