//! The sandbox's first process. `hexward` starts it for each command.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    hexward_init::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the sandbox needs Linux")
}
