//! Makes this machine lack something, for the programs that one test starts.

use std::path::PathBuf;

use hexward_testkit::Scratch;

/// A program that runs its arguments under a filter. Its source lists the values of `lack`.
pub fn wrapper(scratch: &Scratch, lack: &str) -> PathBuf {
    scratch.write("../filtered.c", include_str!("../sandbox/filtered.c"));
    scratch.sh(&format!("cc -D{lack} -o ../{lack} ../filtered.c"));
    scratch.root.join(lack)
}
