//! What work in the sandbox costs, as ratios of medians from interleaved rounds: `cargo bench --bench sandbox`.

#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has no result")]

use std::io::{self, Write};
use std::process::Command;

use hexward_testkit::Scratch;
use hexward_testkit::timing::medians;
use serde_json::json;

/// Work that is timed from inside, so that start-up is left out: what to prepare, what to time, and the target.
const WORKLOADS: &[(&str, &str, &str, f64)] = &[
    ("C build, 20 files", "rm -f *.o", "cc -O1 -c unit*.c && ar rcs lib.a *.o", 1.1),
    ("git status, 5,000 files", "", "for i in 1 2 3 4 5; do git status --short >/dev/null; done", 1.1),
    ("unpacking 5,000 files", "mkdir $out", "tar xf tree.tar -C $out", 3.0),
];

fn main() -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mut report = |name: &str, [ours, theirs]: [f64; 2], target: f64| {
        let (ratio, ours, theirs) = (ours / theirs, ours * 1e3, theirs * 1e3);
        writeln!(out, "{name}: {ratio:.2} (at most {target}; {ours:.1} ms against {theirs:.1} ms)")
    };
    let scratch = project();
    fill(&scratch);
    scratch.sh(
        "tar cf tree.tar tree; printf '*.o\\n*.a\\n*.tar\\nout-*\\n' >.gitignore
        for i in $(seq 20); do printf '#include <stdio.h>\\nint f%d(void) { return puts(\"x\"); }' $i >unit$i.c; done
        git add -A; git commit -qm tree",
    );
    for (name, prepare, work, target) in WORKLOADS {
        let script = format!(
            "out=out-$EPOCHREALTIME; {prepare}\nstart=$EPOCHREALTIME; {work}; echo $start $EPOCHREALTIME"
        );
        scratch.write("work.sh", script);
        let confined = || inner_seconds(scratch.hexward().args(["run", "--", "bash", "work.sh"]));
        let unconfined = || inner_seconds(scratch.command("bash").arg("work.sh"));
        report(&format!("{name} / unconfined"), medians(9, [&confined, &unconfined]), *target)?;
    }
    Ok(())
}

fn project() -> Scratch {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.user_settings(&json!({"permissions": {"deny": ["Read(**/.env)"]}}));
    scratch
}

/// Makes 5,000 files, ten to a folder.
fn fill(scratch: &Scratch) {
    for number in 0..5000 {
        scratch.write(&format!("tree/{}/{}/file{number}.txt", number / 100, number / 10 % 10), "text\n");
    }
}

/// The difference between the two times that the command prints.
fn inner_seconds(command: &mut Command) -> f64 {
    let printed = hexward_testkit::Ran::of(command, "").ok();
    let times = printed.split_whitespace().map(|time| time.parse::<f64>().expect("a time is printed"));
    times.reduce(|start, end| end - start).expect("two times are printed")
}
