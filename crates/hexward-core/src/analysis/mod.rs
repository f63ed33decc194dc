//! The one analysis of what a shell command does.
//!
//! `shell` walks the syntax tree, `programs` holds what is known of each program, and `command` turns one
//! program with its arguments into a step.

mod command;
mod files;
mod model;
mod programs;
mod remote;
mod shell;

pub(crate) use command::secrets::{find_named_secret, find_reached_secrets};
pub use files::{FileUse, Target};
pub(crate) use files::{Filter, Reached};
pub use model::{Analysis, Arg, Effect, Finding, HostAction, Nature, Program, Reach, Step};
pub(crate) use model::{ArgKind, Launcher, Scene, Upstream};
pub use programs::Tools;
pub(crate) use programs::full_subcommand;
pub use remote::RemoteRead;
pub(crate) use shell::HOLE;

/// Finds every step of a shell command, at any depth.
pub(crate) fn analyze(command: &str, scene: &Scene<'_>) -> Analysis {
    let mut walker = shell::Walker::new(scene, command.len());
    walker.text(command, &shell::Stream::Nothing);
    walker.finish()
}
