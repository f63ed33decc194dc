//! The settings under `sandbox.wasm`.

use crate::settings::{Key, Role};

pub(in crate::sandbox) const FUEL: &str = "sandbox.wasm.fuel";

pub(super) const KEYS: &[Key] = &[Key::new(FUEL, Role::Restriction)];
