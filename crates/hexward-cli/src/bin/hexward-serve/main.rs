//! The service and its operator's commands, apart from `hexward`, which starts for every tool call.

mod serve;
mod storage;
mod tenant;

use std::process::ExitCode;

use clap::Parser;
use hexward_cli::failure::{FAILED, Failure};
use hexward_cli::service_args;

/// Carries out `hexward serve` and `hexward tenant`.
#[derive(Parser)]
#[command(name = "hexward-serve", version)]
enum Command {
    /// Decide and run calls for tenants, over HTTP
    Serve(service_args::serve::Args),
    /// Manage the tenants and tokens of the service
    Tenant(service_args::tenant::Args),
}

fn main() -> ExitCode {
    Failure::status_of(|| match Command::try_parse() {
        Ok(Command::Serve(args)) => serve::run(args),
        Ok(Command::Tenant(args)) => tenant::run(args),
        Err(usage) => {
            usage.print()?;
            Ok(if usage.use_stderr() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
        }
    })
}
