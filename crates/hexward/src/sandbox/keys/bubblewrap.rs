//! The settings under `sandbox.bubblewrap`.

use crate::settings::Key;

pub(super) const KEYS: &[Key] = &[];
