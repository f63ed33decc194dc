//! Runs WebAssembly modules for `hexward`, which would start more slowly with wasmtime in it.

fn main() -> std::process::ExitCode {
    hexward_wasm::main()
}
