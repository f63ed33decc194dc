//! The settings under `sandbox.wasm`.

use super::{Key, Role};

pub const FUEL: &str = "sandbox.wasm.fuel";

pub(super) const KEYS: &[Key] = &[Key::new(FUEL, Role::Restriction)];
