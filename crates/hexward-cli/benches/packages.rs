//! What a decision costs from Python and Node, beside Rust: `cargo bench --bench packages [-- CALLS]`.
//!
//! It needs `scripts/setup/typescript.sh`. Each figure is the median of calls that are made one after another.

#[path = "../tests/packages/node.rs"]
mod node;

use std::error::Error;
use std::io::{Write, stdout};
use std::time::Instant;

use hexward::{Guard, Places, ToolCall};
use hexward_testkit::manual::repository;
use hexward_testkit::timing::median;
use hexward_testkit::{Ran, Scratch};

const COMMAND: &str = "git status --short && cargo test --workspace 2>&1 | tail -20";
const MOST_ADDED_MS: f64 = 1.0;

fn main() -> Result<(), Box<dyn Error>> {
    let calls: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(2000);
    let mut scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.env = scratch.env_with_hexward();
    scratch.set_var("PYTHONPATH", repository().join("python"));
    node::install_package(&scratch);
    let scripts = [
        ("python3", repository().join("python/benches/decide.py")),
        ("node", scratch.write("decide.js", std::fs::read(repository().join("node/bench/decide.js"))?)),
    ];

    let guard = Guard::builder().places(Places::new(&scratch.work, scratch.env.clone())?).open()?;
    let call = ToolCall::bash(COMMAND);
    let check =
        milliseconds(calls, || guard.permissions().check_permission(&call, guard.session()).map(drop))?;
    let decide = milliseconds(calls, || guard.decide(&call, guard.session()).map(drop))?;
    guard.end_session()?;

    let out = &mut stdout();
    writeln!(out, "Rust: check {check:.3} ms, decide and record {decide:.3} ms")?;
    let mut most_added = 0.0_f64;
    for (program, script) in scripts {
        let printed =
            Ran::of(scratch.command(program).arg(script).args([COMMAND, &calls.to_string()]), "").ok();
        for line in printed.lines() {
            let (name, checked, decided): (String, f64, f64) = serde_json::from_str(line)?;
            let (on_check, on_decide) = (checked - check, decided - decide);
            writeln!(out, "{name}: check {on_check:+.3} ms, decide and record {on_decide:+.3} ms")?;
            most_added = most_added.max(on_check).max(on_decide);
        }
    }
    let verdict = if most_added < MOST_ADDED_MS { "met" } else { "MISSED" };
    Ok(writeln!(out, "under {MOST_ADDED_MS} ms more than in Rust: {verdict}")?)
}

fn milliseconds(calls: usize, call: impl Fn() -> Result<(), hexward::Error>) -> Result<f64, hexward::Error> {
    let once = |_| {
        let began = Instant::now();
        call().map(|()| began.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..calls).map(once).collect::<Result<Vec<_>, _>>()?))
}
