//! The `hexward` command.

mod commands;
mod terminal;

use std::process::ExitCode;

use hexward_cli::failure::{self, Failure};

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if std::env::args_os().skip(1).eq(["sandbox-init"]) {
        return Failure::status_of(|| match hexward_sandbox::sandbox_init()? {});
    }
    hexward_audit::run_upkeep_in_child_processes();
    Failure::status_of(commands::run)
}
