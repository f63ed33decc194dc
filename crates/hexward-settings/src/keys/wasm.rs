//! The keys under `sandbox.wasm`.

use std::num::NonZeroU64;

use super::key::{Key, Role, keys};

keys! {
    /// About how many instructions a module may execute. The lowest of all files holds.
    FUEL: NonZeroU64 = Key::new("sandbox.wasm.fuel", Role::Restriction);
}
