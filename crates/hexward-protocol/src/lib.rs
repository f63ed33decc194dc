//! What hexward's programs say to each other: one module for each program that a supervisor talks to.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

#![forbid(unsafe_code)]

pub mod address;
#[cfg(target_os = "linux")]
pub mod guest;
#[cfg(target_os = "linux")]
pub mod init;
#[cfg(target_os = "linux")]
pub mod pod;
#[cfg(feature = "proxy")]
pub mod proxy;
#[cfg(target_os = "linux")]
pub mod shim;
#[cfg(target_os = "linux")]
pub mod unix;
#[cfg(target_os = "linux")]
pub mod vm;
#[cfg(target_os = "linux")]
pub mod wasm;
