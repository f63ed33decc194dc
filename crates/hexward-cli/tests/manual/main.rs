//! The manual says what is so: its examples work, its links lead somewhere, and its policies decide as told.
//! That its command lines parse is tested beside the parser.
#![cfg(test)]

mod links;
mod policies;
mod settings;
#[cfg(target_os = "linux")]
mod transcripts;

use std::path::Path;

use hexward_testkit::Scratch;

/// With hexward on `PATH`, as after installing it.
fn scratch() -> Scratch {
    let program = Path::new(env!("CARGO_BIN_EXE_hexward"));
    let mut scratch = Scratch::new(program);
    scratch.set_var("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", program.parent().unwrap().display()));
    scratch
}
