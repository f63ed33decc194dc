//! What undo costs, as ratios of medians from interleaved rounds: `cargo bench --bench undo`.

#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has no result")]

use std::io::{self, Write};
use std::process::Stdio;

use hexward_testkit::Scratch;
use hexward_testkit::timing::{medians, seconds};
use hexward_undo::{Call, Config, Intent, Store};
use serde_json::json;

/// Compiles, links and runs a small suite, which rewrites its results and uses scratch files in the project.
const TESTS: &str = "for unit in unit*.c; do cc -O1 -o ${unit%.c} $unit; ./${unit%.c} >${unit%.c}.out; done
    mkdir scratch; for i in $(seq 100); do echo $i >scratch/$i; done; rm -r scratch; date +%N >report";

fn main() -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mut report = |name: &str, [ours, theirs]: [f64; 2], target: f64| {
        let (ratio, ours, theirs) = (ours / theirs, ours * 1e3, theirs * 1e3);
        writeln!(out, "{name}: {ratio:.2} (at most {target}; {ours:.1} ms against {theirs:.1} ms)")
    };
    let [with, without] = [true, false].map(project);
    let run = |scratch: &Scratch, words: &[&str]| {
        seconds(
            scratch.hexward().args(["run", "--mode", "accept_all", "--"]).args(words).stderr(Stdio::null()),
            Stdio::null(),
        )
    };
    let compare = |rounds, words: &[&str]| medians(rounds, [&|| run(&with, words), &|| run(&without, words)]);
    report("a call that changes nothing / without undo", compare(101, &["true"]), 1.02)?;
    report("a project's tests / without undo", compare(9, &["bash", "tests.sh"]), 1.05)?;

    // A copy would take time in proportion to the size.
    let deleting = |size: &str| {
        with.sh(&format!("fallocate -l {size} data; rm -rf {{H}}/.local/state/hexward/undo"));
        let (inode, took) = (with.sh("stat -c %i data"), run(&with, &["bash", "wipe.sh"]));
        assert_eq!(with.sh(&format!("find {{H}} -inum {inode} | wc -l")), "1", "the file was copied");
        took
    };
    report("deleting 1 GB / deleting 200 MB", medians(5, [&|| deleting("1G"), &|| deleting("200M")]), 1.2)?;

    let [many, few] = [10_000, 20].map(with_history);
    let list = |scratch: &Scratch| seconds(scratch.hexward().arg("changes"), Stdio::null());
    report("listing at 10,000 calls / at 20", medians(11, [&|| list(&many), &|| list(&few)]), 10.0)
}

fn project(has_undo: bool) -> Scratch {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.user_settings(&json!({"undo": {"enabled": has_undo}}));
    scratch.write("tests.sh", TESTS);
    scratch.write("wipe.sh", "rm data");
    for unit in 0..20 {
        scratch.write(
            &format!("unit{unit}.c"),
            format!("#include <stdio.h>\nint main(void) {{ puts(\"{unit}\"); }}\n"),
        );
    }
    scratch
}

fn with_history(calls: usize) -> Scratch {
    let scratch = project(true);
    let (store, file) =
        (Store::at(scratch.home.join(".local/state/hexward/undo"), Config::default()), scratch.path("notes"));
    for call in 0..calls {
        let mut recording = store.record(Call::new("bench", format!("edit {call}"), &scratch.work));
        recording.before(Intent::Write(&file)).expect("the file can be saved");
        scratch.write("notes", call.to_string());
        recording.finish().expect("the call can be recorded");
    }
    scratch
}
