//! The settings under `sandbox.bubblewrap`.

use super::{Key, Role};

pub const PROGRAM: &str = "sandbox.bubblewrap.program";

pub(super) const KEYS: &[Key] = &[Key::new(PROGRAM, Role::Grant).personal()];
