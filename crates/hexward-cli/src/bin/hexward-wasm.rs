//! Runs WebAssembly modules for `hexward`, which would start more slowly with wasmtime in it.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    hexward_wasm::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the WebAssembly runner needs Linux")
}
