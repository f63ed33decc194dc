//! The settings under `sandbox.firecracker`.

use crate::settings::Key;

pub(super) const KEYS: &[Key] = &[];
