//! The decisions of hexward, as pure functions.
//!
//! Nothing here touches a file, a clock or a socket: callers pass in [`facts`], and get back a decision with
//! its reasoning.
//!
//! This crate is a part of hexward and promises nothing: any release may change it. The `hexward` crate is the library.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod builtin;
pub mod call;
pub mod classifier;
pub mod facts;
mod glob;
pub mod net;
mod obstacle;
pub mod path;
pub mod permission;
pub mod redact;
pub mod sandbox;
pub mod secret_files;
pub mod text;
