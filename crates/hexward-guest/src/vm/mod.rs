//! The first process of a microVM.

mod init;

pub(crate) use init::{agent, init};
