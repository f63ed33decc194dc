//! What the programs `hexward` and `hexward-serve` share. Their command lines are the promise, not these items.

pub mod duration;
pub mod export;
pub mod failure;
pub mod selection;
pub mod service_args;
pub mod summary;
