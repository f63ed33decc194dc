//! The permission and security layer for AI agents.
//!
//! A [`Guard`] decides each tool call by one policy, runs commands in a sandbox built from that policy, and
//! records all of it.
//!
//! ```no_run
//! let guard = hexward::Guard::builder().cwd("my-project").open()?;
//! println!("{}", guard.bash("cargo test")?.stdout);
//! # Ok::<(), hexward::Error>(())
//! ```
//!
//! What these pages show is the public interface, and follows semantic versioning. Items that they hide serve
//! hexward's own programs, and any release may change them.

pub mod audit;
mod classifier;
mod error;
mod facts;
mod files;
mod git;
mod guard;
pub mod hooks;
mod http;
#[doc(hidden)]
pub mod internal;
pub mod permission;
mod places;
mod program;
pub mod sandbox;
pub mod settings;
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the one module that makes raw system calls")]
mod sys;

pub use error::Error;

pub use audit::permit::Permit;
pub use guard::{BashOutput, Builder, Guard, Ruling};
pub use hexward_core::call::{InvalidSessionId, SessionContext, SessionId, ToolCall};
pub use hexward_core::permission::{Action, Answer, Decision, Mode};
pub use permission::manager::{PermissionManager, PermissionRule};
pub use places::{Places, PlacesError};
use settings::Settings;
