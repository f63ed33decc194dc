//! Talks to a Kubernetes cluster for `hexward`, which starts no async runtime.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    hexward_kubernetes::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the Kubernetes back end needs Linux")
}
