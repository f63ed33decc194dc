//! Step 1: works out what one command may see and use, from the policy and from what is on the disk.

mod account;
pub(crate) mod git_wrapper;
pub(crate) mod mounts;
pub(crate) mod overlay_work;
mod own_secrets;
pub(crate) mod planner;
mod private_folders;
pub(crate) mod secrets;
pub(crate) mod survey;
pub(crate) mod tool_files;
mod writable;
