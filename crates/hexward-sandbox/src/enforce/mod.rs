//! Step 2: what mounts cannot enforce of a plan. Back ends choose among these.

pub(crate) mod hiding;
pub(crate) mod rescan;
pub(crate) mod saving;
pub(crate) mod unheld;
pub(crate) mod write_policy;
