//! The agent for containers and virtual machines.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    hexward_guest::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), b"hexward-guest runs on Linux only\n");
    ExitCode::FAILURE
}
