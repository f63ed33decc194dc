//! What the first process is to run, and under which restrictions.

use std::ffi::CString;

use serde::{Deserialize, Serialize};

use super::Slot;

/// One command.
#[derive(Serialize, Deserialize)]
pub struct CommandSpec {
    /// Standard input, output and error.
    pub streams: [Slot; 3],
    /// The `cgroup.procs` of each control group that it joins.
    pub control_groups: Vec<Slot>,
    /// Its resource limits.
    pub limits: ProcessLimits,
    /// None without Landlock.
    pub rights: Option<Rights>,
    /// Its system-call filter.
    pub filter: Filter,
    /// It stays in the supervisor's process group, so that the terminal treats both as one job.
    pub shares_terminal: bool,
    /// Other processes may outlive it.
    pub keeps_background: bool,
    /// The broker has held changes to mount. It does so when the command changes into its folder.
    pub awaits_held: bool,
    /// Its working folder.
    pub folder: CString,
    /// The first of these that can be executed is its program.
    pub program_candidates: Vec<CString>,
    /// Its arguments, the first of which is its name.
    pub arguments: Vec<CString>,
    /// Each as `NAME=value`.
    pub environment: Vec<CString>,
}

/// The limits that each process gets for itself.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ProcessLimits {
    /// `RLIMIT_CPU`.
    pub cpu_seconds: Option<u64>,
    /// `RLIMIT_DATA`.
    pub data_bytes: Option<u64>,
    /// `RLIMIT_NPROC`.
    pub processes: Option<u64>,
}

/// A Landlock ruleset, in the kernel's bits.
#[derive(Serialize, Deserialize)]
pub struct Rights {
    /// Refused everywhere but where they are given.
    pub withheld: u64,
    /// What may not reach out of the ruleset.
    pub scopes: u64,
    /// Paths are relative to the new root.
    pub given: Vec<(CString, u64)>,
    /// For opening standard input, output and error again by name.
    pub streams: [u64; 3],
}

/// A seccomp filter.
#[derive(Serialize, Deserialize)]
pub struct Filter {
    /// Classic BPF: the code, the two jumps and the operand of each instruction.
    pub program: Vec<(u16, u8, u8, u32)>,
    /// Whether it hands calls to the broker.
    pub has_listener: bool,
}
