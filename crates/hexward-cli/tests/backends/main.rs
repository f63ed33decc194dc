//! One conformance suite on every back end, and what is special to each.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![cfg(test)]

#[macro_use]
mod suite;

mod bubblewrap;
mod containers;
mod docker;
mod filtered;
mod gvisor;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod microvm;
mod native;
mod rescan;
#[cfg(feature = "wasm")]
mod wasm;
