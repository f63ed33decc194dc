//! The settings under `sandbox.docker`.

use crate::settings::{Key, Role};

pub(in crate::sandbox) const PROGRAM: &str = "sandbox.docker.program";
pub(in crate::sandbox) const IMAGE: &str = "sandbox.docker.image";
pub(in crate::sandbox) const KEEP_WARM: &str = "sandbox.docker.keepWarmSeconds";

pub(super) const KEYS: &[Key] = &[
    Key::new(PROGRAM, Role::Grant).personal(),
    Key::new(IMAGE, Role::Grant),
    Key::new(KEEP_WARM, Role::Grant),
];
