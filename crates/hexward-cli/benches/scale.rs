//! How the cost of a call grows with the project, the session, the rules and other calls: `cargo bench --bench scale`.
//!
//! A call is what Claude Code starts for one command: the hook before it, and a sandbox in the same session.

#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has no result")]

use std::fs::File;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Instant;

use hexward::audit::{Event, Layer};
use hexward::{Guard, Places};
use hexward_testkit::Scratch;
use hexward_testkit::timing::{medians, seconds};
use serde_json::json;

const SESSION: &str = "bench";
const AT_ONCE: u8 = 16;

fn main() -> io::Result<()> {
    let mut out = io::stdout().lock();
    let usual = project(145);
    let mut report = |name: &str, larger: &dyn Fn() -> f64| {
        // A folder's listing is remembered once it has been still for a moment.
        usual.sh("sleep 3");
        larger();
        let [larger, usual] = medians(21, [larger, &|| call(&usual)]).map(|time| time * 1e3);
        writeln!(out, "{name}: {:.2} ({larger:.1} ms against {usual:.1} ms)", larger / usual)
    };
    for (name, folder) in [("among packages", "node_modules"), ("of the project's own", "src")] {
        let large = project(145);
        for number in 0..500_000 {
            large.write(&format!("{folder}/{}/{}/file{number}.js", number / 1000, number / 20 % 50), "");
        }
        report(&format!("500,000 files {name}, 20 to a folder"), &|| call(&large))?;
    }
    let long = project(145);
    add_records(&long, 100_000);
    report("100,000 records in the session", &|| call(&long))?;
    let strict = project(5000);
    report("5,000 rules", &|| call(&strict))?;
    report(&format!("{AT_ONCE} calls at once, for each"), &|| {
        let began = Instant::now();
        std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(|| call(&usual)))));
        began.elapsed().as_secs_f64() / f64::from(AT_ONCE)
    })
}

/// One rule in ten denies a path.
fn project(rules: usize) -> Scratch {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    let allow: Vec<_> = (rules / 10..rules).map(|number| format!("Bash(tool{number} run:*)")).collect();
    let deny: Vec<_> = (0..rules / 10).map(|number| format!("Read(**/secret{number}.txt)")).collect();
    scratch.user_settings(&json!({"permissions": {"allow": allow, "deny": deny}}));
    scratch.write("package.json", "{}");
    let payload = json!({
        "session_id": SESSION, "hook_event_name": "PreToolUse", "permission_mode": "default", "cwd": "{W}",
        "tool_name": "Bash", "tool_input": {"command": "ls"},
    });
    scratch.write_json("{H}/payload.json", &payload);
    scratch
}

fn add_records(scratch: &Scratch, records: usize) {
    let places = Places::new(&scratch.work, scratch.env_with_hexward()).expect("the project exists");
    let guard = Guard::builder().places(places).session(SESSION.parse().expect("it is a name")).open();
    let guard = guard.expect("the session opens");
    for number in 0..records {
        let event = Event::new(Layer::Sandbox, "warn", json!({"kind": "sandbox", "number": number}));
        guard.audit().append(event).expect("the log takes the record");
    }
}

fn call(scratch: &Scratch) -> f64 {
    let payload = File::open(scratch.path("{H}/payload.json")).expect("the payload exists");
    seconds(scratch.hexward().args(["hook", "claude"]), payload)
        + seconds(scratch.hexward().args(["run", "--session", SESSION, "--", "ls"]), Stdio::null())
}
