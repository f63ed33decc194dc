//! The runner of hexward's WebAssembly sandbox and hooks.
