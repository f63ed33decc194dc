//! The settings under `sandbox.wasm`.

use crate::settings::Key;

pub(super) const KEYS: &[Key] = &[];
