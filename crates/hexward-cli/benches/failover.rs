//! 200 sessions across two replicas on a real PostgreSQL, of which one is killed halfway. No record may be lost.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a benchmark that cannot be set up fails"
)]
#![allow(clippy::disallowed_methods, dead_code, reason = "it shares the service's test fixtures")]

#[path = "../tests/serve/database.rs"]
mod database;
#[path = "../tests/serve/failover.rs"]
mod failover;
#[path = "../tests/serve/fixture.rs"]
mod fixture;

use std::io::{self, Write};
use std::process::ExitCode;

const SESSIONS: usize = 200;
const CALLS_EACH: usize = 5;

fn main() -> io::Result<ExitCode> {
    let (found, mut out) = (failover::run(SESSIONS, CALLS_EACH), io::stdout().lock());
    writeln!(out, "{SESSIONS} sessions with {CALLS_EACH} calls each across 2 replicas, one killed halfway")?;
    for (name, count) in [
        ("calls answered", found.answered),
        ("calls sent again to the other replica", found.resent),
        ("calls cut off, and not repeated", found.cut_off),
        ("records", found.records),
        ("chains", found.chains),
        ("records missing (target 0)", found.missing_records),
        ("effects missing or doubled (target 0)", found.wrong_effects),
        ("chains broken (target 0)", found.broken_chains),
    ] {
        writeln!(out, "  {name:<40} {count:>6}")?;
    }
    let faults = found.missing_records + found.wrong_effects + found.broken_chains;
    Ok(if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
