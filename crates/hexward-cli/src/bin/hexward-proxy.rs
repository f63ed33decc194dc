//! A session's proxy and holder of credentials. `hexward` starts it when a command first needs it.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    hexward_proxy::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the sandbox's proxy needs Linux")
}
