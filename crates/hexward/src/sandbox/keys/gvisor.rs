//! The settings under `sandbox.gvisor`.

use crate::settings::Key;

pub(super) const KEYS: &[Key] = &[];
