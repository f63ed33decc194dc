//! The `hexward` command.

#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

mod commands;
mod failure;
mod hosts;
mod mcp;
mod page_cache;
mod terminal;

use std::process::ExitCode;

use failure::Failure;

#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
hexward::internal::lean_entry!(start);

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(test))))]
fn main() -> ExitCode {
    start()
}

fn start() -> ExitCode {
    #[cfg(target_os = "linux")]
    if std::env::args_os().skip(1).eq(["sandbox-init"]) {
        return Failure::status_of(|| match hexward::internal::sandbox_init()? {});
    }
    hexward::internal::run_upkeep_in_child_processes();
    Failure::status_of(|| hosts::intercept().map_or_else(commands::run, Ok))
}
