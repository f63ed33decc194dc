//! What real work costs in hexward and in other sandboxes, as ratios of medians from interleaved rounds:
//! `scripts/prepare-benchmarks`, and then `cargo bench --bench work [-- PART_OF_A_NAME]`.

#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has no result")]

use std::io::{self, Write};
use std::process::Stdio;

use hexward_testkit::timing::{median, medians, seconds};
use hexward_testkit::{Ran, Scratch, json_lines, tools_dir};
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const CALLS: usize = 30;
const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hosts/drive.py");

/// The project and the home folder are one mount here and for sandbox-runtime, so that hard links work.
const BUBBLEWRAP: &str = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind {W}/.. {W}/.. \
    --unshare-all --die-with-parent --new-session";
/// Otherwise it names a temporary folder that only Claude Code makes.
const RUNTIME: &str = "CLAUDE_CODE_TMPDIR=/tmp srt --";
/// What starts a program bare, and in each sandbox.
const LAUNCHERS: [&str; 4] = ["env", "hexward run --mode accept_all --", BUBBLEWRAP, RUNTIME];

const UNPACKED: &str = "rm -rf node_modules; tar xf packages.tar";
/// A name, what is prepared outside, what is timed, and hexward's goal.
const WORK: &[(&str, &str, &str, f64)] = &[
    ("unpacking 10,000 files", "rm -rf node_modules; mkdir node_modules", "tar xf packages.tar", 1.7),
    ("hard-linking them", UNPACKED, "cp -al node_modules/a node_modules/b", 2.4),
    ("removing them", UNPACKED, "rm -rf node_modules/a", 2.0),
    ("npm ci", "rm -rf node_modules", "npm ci --ignore-scripts --silent", 1.25),
    ("pnpm install", "rm -rf node_modules", "pnpm install --frozen-lockfile --ignore-scripts --silent", 1.25),
    ("uv sync", "rm -rf .venv", "uv sync --frozen --quiet --python /usr/bin/python3", 2.0),
    (
        "a project's tests",
        "uv sync --frozen --quiet --python /usr/bin/python3",
        ".venv/bin/pytest -q tests",
        1.05,
    ),
];

/// Tests that compute, start programs, and write to temporary folders and to the project.
const TESTS: &str = "import pathlib, subprocess, sys
import django.template, numpy, pytest

@pytest.mark.parametrize('size', range(1, 301))
def test_saving(size, tmp_path):
    matrix = numpy.arange(size * size).reshape(size, size)
    numpy.save(tmp_path / 'matrix.npy', matrix)
    assert (numpy.load(tmp_path / 'matrix.npy') == matrix).all()

@pytest.mark.parametrize('number', range(20))
def test_program(number):
    printed = subprocess.check_output([sys.executable, '-c', f'print({number})'])
    assert pathlib.Path(f'tests/{number}.out').write_bytes(printed) > 1
";

fn main() -> io::Result<()> {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut out = io::stdout().lock();
    let mut report = |name: &str, [bare, guarded @ ..]: [f64; 4], goal: f64| {
        let ([hexward, bubblewrap, runtime], bare) = (guarded.map(|time| time / bare), bare * 1e3);
        let others = format!("bubblewrap {bubblewrap:.2}, sandbox-runtime {runtime:.2}");
        writeln!(out, "{name}: hexward {hexward:.2} (at most {goal}), {others}; bare {bare:.0} ms")
    };
    let scratch = &project();
    for (name, preparation, work, goal) in WORK.iter().filter(|(name, ..)| name.contains(&wanted)) {
        let measures = LAUNCHERS.map(|launcher| {
            move || {
                scratch.sh(preparation);
                let words = launcher.split_whitespace().chain(work.split(' ')).map(|word| scratch.fill(word));
                seconds(scratch.command("env").args(words).stderr(Stdio::null()), Stdio::null())
            }
        });
        report(name, medians(ROUNDS, measures.each_ref().map(|measure| measure as _)), *goal)?;
    }
    let name = "a Bash call through Claude Code";
    if name.contains(&wanted) {
        report(name, agent_calls(scratch), 1.35)?;
    }
    Ok(())
}

fn project() -> Scratch {
    let (mut scratch, tools) = (Scratch::new(env!("CARGO_BIN_EXE_hexward")), tools_dir());
    let prepared = tools.join("benchmarks");
    assert!(prepared.exists(), "run scripts/prepare-benchmarks first");
    let path = scratch.env_with_hexward().remove(std::ffi::OsStr::new("PATH")).unwrap_or_default();
    let folders = [prepared.join("node_modules/.bin"), tools.join("sandbox/bin")];
    let path = std::env::join_paths(std::env::split_paths(&path).chain(folders));
    scratch.set_var("PATH", path.expect("no folder has a colon"));
    scratch.sh(&format!("cp -a '{0}/home/.' {{H}}; cp -a '{0}/project/.' .", prepared.display()));

    scratch.user_settings(&json!({"permissions": {"deny": ["Read(.env)", "Read(**/*.pem)"]}}));
    let files = json!({"denyRead": ["{W}/.env"], "allowWrite": [scratch.root, "/tmp"], "denyWrite": []});
    let network = json!({"allowedDomains": [], "deniedDomains": []});
    scratch.write_json("{H}/.srt-settings.json", &json!({"filesystem": files, "network": network}));
    for number in 0..10_000 {
        scratch
            .write(&format!("node_modules/a/p{}/lib{}/f{number}.js", number / 50, number % 5), [b'x'; 2000]);
    }
    for number in 0..2000 {
        scratch.write(&format!("src/m{}/f{number}.js", number / 10), "text\n");
    }
    scratch.write("tests/test_app.py", TESTS);
    scratch.write(".gitignore", "node_modules\n*.tar\n*.out\n.env\n");
    scratch.sh("echo A=1 >.env; git add -A; git commit -qm start; tar cf packages.tar node_modules");
    scratch
}

/// Claude Code's own sandbox is sandbox-runtime.
fn agent_calls(scratch: &Scratch) -> [f64; 4] {
    let wrapper =
        scratch.write("{H}/wrapper", scratch.fill(&format!("#!/bin/sh\nexec {BUBBLEWRAP} bash -c \"$1\"\n")));
    scratch.sh(&format!("chmod +x {{H}}/wrapper; rm -rf .venv; {UNPACKED}"));
    let configure = |key: &str, value: Value| {
        let settings = json!({"permissions": {"allow": ["Bash(date:*)"]}, key: value});
        scratch.write_json("{H}/.claude/settings.json", &settings);
    };
    let with = |key: &str, value: Value| {
        configure(key, value);
        agent_call(scratch)
    };
    let guarded = || {
        configure("env", json!({}));
        scratch.run(&["install", "claude"]).ok();
        let took = agent_call(scratch);
        scratch.run(&["uninstall", "claude"]).ok();
        took
    };
    let bare = || with("env", json!({}));
    let bubblewrap = || with("env", json!({"CLAUDE_CODE_SHELL_PREFIX": wrapper}));
    let runtime = || with("sandbox", json!({"enabled": true, "failIfUnavailable": true}));
    medians(3, [&bare, &guarded, &bubblewrap, &runtime])
}

/// The median time from one of the client's Bash calls to the next.
fn agent_call(scratch: &Scratch) -> f64 {
    let call = json!({"tool": "Bash", "input": {"command": "date +%s.%N"}});
    let calls = scratch.write_json("{H}/calls.json", &json!(vec![call; CALLS]));
    let mut driver = scratch.command("python3");
    driver
        .env_remove("HOME")
        .args([DRIVER, "claude", "--client"])
        .arg(tools_dir().join("clients/node_modules/.bin/claude"));
    driver.arg("--home").arg(&scratch.home).arg("--cwd").arg(&scratch.work).arg("--calls").arg(calls);
    let time = |line: &Value| line.get("result")?.as_str()?.split_whitespace().next()?.parse::<f64>().ok();
    let lines = json_lines(&Ran::of(&mut driver, "").ok());
    let times: Vec<f64> = lines.iter().map(|line| time(line).expect("the call printed the time")).collect();
    median(times.iter().zip(times.iter().skip(1)).map(|(earlier, later)| later - earlier))
}
