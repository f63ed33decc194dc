//! The `hexward` command.

mod commands;
mod terminal;

use std::process::ExitCode;

use hexward_cli::failure::{self, Failure};

fn main() -> ExitCode {
    hexward_audit::run_upkeep_in_child_processes();
    Failure::status_of(commands::run)
}
