//! The settings keys of the sandbox and its back ends. They are known on every system, so that one file serves all.

pub(super) mod bubblewrap;
pub(super) mod docker;
pub(super) mod gvisor;
pub(super) mod microvm;
pub(super) mod wasm;

use crate::settings::Key;

pub(crate) fn all() -> impl Iterator<Item = &'static Key> {
    [super::config::KEYS, bubblewrap::KEYS, docker::KEYS, gvisor::KEYS, wasm::KEYS, microvm::KEYS]
        .into_iter()
        .flatten()
}
