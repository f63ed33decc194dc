//! The first process of a microVM.

mod files;
mod init;

pub(crate) use init::{agent, init};
