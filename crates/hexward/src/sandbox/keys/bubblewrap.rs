//! The settings under `sandbox.bubblewrap`.

use crate::settings::{Key, Role};

pub(in crate::sandbox) const PROGRAM: &str = "sandbox.bubblewrap.program";

pub(super) const KEYS: &[Key] = &[Key::new(PROGRAM, Role::Grant).personal()];
