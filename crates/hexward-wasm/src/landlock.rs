//! The runner's own confinement.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use hexward_sys::landlock::{self, Ruleset};
use rustix::fs::{Mode, OFlags};

/// Keeps this thread, and those that it starts, from opening any file outside `kept`.
///
/// It is a second wall behind wasmtime's, so a kernel without Landlock goes without it.
pub(crate) fn close_files_but(kept: Option<&Path>) -> io::Result<()> {
    const BASIC_RIGHTS: u64 = (1 << 13) - 1;
    const TRUNCATE: u64 = 1 << 14;
    const SIGNALS_AND_SOCKETS: u64 = 3;
    let (rights, scopes) = match landlock::version() {
        0 => return Ok(()),
        1 | 2 => (BASIC_RIGHTS, 0),
        3..=5 => (BASIC_RIGHTS | TRUNCATE, 0),
        _ => (BASIC_RIGHTS | TRUNCATE, SIGNALS_AND_SOCKETS),
    };
    let ruleset = Ruleset::new(rights, scopes)?;
    if let Some(folder) = kept {
        ruleset.allow(
            rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.as_fd(),
            rights,
        )?;
    }
    rustix::thread::set_no_new_privs(true)?;
    Ok(ruleset.enforce()?)
}
