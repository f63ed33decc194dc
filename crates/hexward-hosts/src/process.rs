//! What the kernel remembers of how a host's process was started. Only Linux tells.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// An environment.
pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// A process, by its id.
#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// The parent of this process.
    pub(crate) fn caller() -> Self {
        Self(std::os::unix::process::parent_id())
    }

    pub(crate) fn parent(self) -> Option<Self> {
        let status = fs::read(self.file("status")).ok()?;
        let id = status.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"PPid:"))?;
        str::from_utf8(id).ok()?.trim().parse().ok().map(Self)
    }

    /// The nearest of itself and its ancestors that is not a shell running a `-c` text.
    pub(crate) fn beyond_shells(self) -> Self {
        let is_shell = |process: &Self| {
            let arguments = process.arguments();
            arguments.first().is_some_and(|program| program.ends_with("sh"))
                && arguments.iter().any(|word| word == "-c" || word == "-lc")
        };
        std::iter::successors(Some(self), |process| process.parent())
            .find(|process| !is_shell(process))
            .unwrap_or(self)
    }

    /// When it started, in ticks since the machine did.
    pub(crate) fn started(self) -> Option<u64> {
        let status = fs::read(self.file("stat")).ok()?;
        String::from_utf8_lossy(&status).rsplit(") ").next()?.split(' ').nth(19)?.parse().ok()
    }

    pub(crate) fn cwd(self) -> Option<PathBuf> {
        fs::read_link(self.file("cwd")).ok()
    }

    /// Its arguments, with the program first.
    pub(crate) fn arguments(self) -> Vec<String> {
        let bytes = fs::read(self.file("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }

    /// The environment that it was started with. What it has set since does not show.
    pub(crate) fn initial_variables(self) -> Option<Variables> {
        let bytes = fs::read(self.file("environ")).ok()?;
        let pair = |entry: &[u8]| {
            let mut halves =
                entry.splitn(2, |byte| *byte == b'=').map(|half| OsStr::from_bytes(half).to_owned());
            halves.next().zip(halves.next())
        };
        Some(bytes.split(|byte| *byte == 0).filter_map(pair).collect::<Variables>())
            .filter(|all| !all.is_empty())
    }

    /// One of its entries in `/proc`.
    pub(crate) fn file(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }
}
