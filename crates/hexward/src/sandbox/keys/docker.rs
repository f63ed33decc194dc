//! The settings under `sandbox.docker`.

use crate::settings::Key;

pub(super) const KEYS: &[Key] = &[];
