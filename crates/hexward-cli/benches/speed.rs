//! What one call costs with every layer on, beside other sandboxes: `cargo bench --bench speed [-- COMMANDS]`.
//!
//! `COMMANDS` is a file of JSON lines, each with a `command`, to decide in place of the built-in sample.

#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has no result")]

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hexward_testkit::timing::{medians, seconds};
use hexward_testkit::{Scratch, json_lines, tools_dir, wait_until};
use serde_json::json;

const BUBBLEWRAP: &str =
    "--ro-bind / / --dev /dev --proc /proc --unshare-all --die-with-parent --new-session true";
/// Their names, programs, and arguments to run `true`.
const OTHERS: [(&str, &str, &str); 2] =
    [("Codex", "codex", "sandbox true"), ("sandbox-runtime", "srt", "true")];
const SAMPLE: &[&str] = &[
    "git status && git diff --stat | tail -5",
    "sed -n '1,80p' src/main.rs",
    "cd src && grep -rn 'fn main' . --include='*.rs' | head -20",
    "cargo test --workspace 2>&1 | tail -30",
    "git add -A && git commit -m \"$(cat <<'END'\nFix the parser\n\nIt lost the last word.\nEND\n)\"",
    "find . -name '*.py' -not -path './.venv/*' | xargs wc -l | sort -n | tail",
    "python3 - <<'END'\nimport json\nprint(json.load(open('package.json'))['version'])\nEND",
    "for file in src/a.rs src/b.rs; do echo \"== $file\"; head -5 \"$file\"; done",
    "CI=1 timeout 300 npm run build >/tmp/build.log 2>&1; echo \"exit $?\"; tail -20 /tmp/build.log",
    "gh pr view 12 --json title,state --jq .state",
];

fn main() -> io::Result<()> {
    let out = &mut io::stdout().lock();
    let scratch = project(145);
    let payload = json!({
        "session_id": "s", "hook_event_name": "PreToolUse", "permission_mode": "default", "cwd": "{W}",
        "tool_name": "Bash", "tool_input": {"command": "git status && ls -la | head"},
    });
    let payload = scratch.write_json("{H}/payload.json", &payload);
    let bwrap = installed("bwrap").expect("bubblewrap is installed");
    let idle = || seconds(&mut scratch.command("/bin/true"), Stdio::null());
    let hook = || seconds(scratch.hexward().args(["hook", "claude"]), open(&payload));
    let bare = || seconds(scratch.command(&bwrap).args(BUBBLEWRAP.split(' ')), Stdio::null());
    let [idle_time, bare_time, hook_time, run] = medians(300, [&idle, &bare, &hook, &|| start(&scratch)]);
    report(out, "hook with 145 rules / true (at most 4)", [hook_time, idle_time])?;
    writeln!(out, "hook's peak memory: {:.1} MB", peak_megabytes(&scratch, &payload)?)?;
    report(out, "run -- true / bubblewrap (at most 1.3)", [run, bare_time])?;
    for (name, program, arguments) in OTHERS {
        let Some(program) = installed(program) else {
            writeln!(out, "{name} is not installed")?;
            continue;
        };
        let theirs = || seconds(scratch.command(&program).args(arguments.split(' ')), Stdio::null());
        report(out, &format!("{name} / bubblewrap"), medians(9, [&theirs, &bare]))?;
    }

    let (commands, crowded) = (commands()?, project(10_000));
    let (usual, with_many) = (decision(&scratch, &commands, &[]), decision(&crowded, &commands, &[]));
    let on_one = decision(&scratch, &commands, &["taskset", "--cpu-list", "0"]);
    let [usual, on_one, with_many] = medians(5, [&usual, &on_one, &with_many]);
    report(out, "batch decision / true (at most 0.07)", [usual, idle_time])?;
    report(out, "  held to one processor", [on_one, idle_time])?;
    report(out, "10,000 rules / 145 rules (at most 2)", [with_many, usual])?;

    scratch.run(&["install", "claude"]).ok();
    scratch.run(&["trust", "--yes"]).ok();
    report(out, "hook after `install claude` and `trust` / true", medians(300, [&hook, &idle]))?;

    let large = project(145);
    for number in 0..100_000 {
        large.write(&format!("tree/{}/{}/file{number}.txt", number / 100, number / 10 % 10), "text\n");
    }
    large.sh("git -c gc.auto=0 add -A; git -c gc.auto=0 commit -qm tree; echo A=1 >tree/7/7/.env; sleep 3");
    let status = || seconds(large.command("git").args(["status", "--short"]), Stdio::null());
    status();
    report(out, "first start / git status, 100,000 files (at most 1)", [start(&large), status()])?;
    report(out, "  later starts", medians(9, [&|| start(&large), &status]))
}

fn report(out: &mut impl Write, name: &str, [ours, theirs]: [f64; 2]) -> io::Result<()> {
    writeln!(out, "{name}: {:.3} ({:.3} ms against {:.3} ms)", ours / theirs, ours * 1e3, theirs * 1e3)
}

fn project(rules: usize) -> Scratch {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    let usual = ["git status", "git diff", "ls", "head", "cargo test"].map(str::to_owned);
    let more = (0..).flat_map(|number| [format!("git verb{number}"), format!("tool{number} run")]);
    let allow: Vec<_> =
        usual.into_iter().chain(more).take(rules).map(|words| format!("Bash({words}:*)")).collect();
    scratch.user_settings(&json!({"permissions": {"allow": allow, "deny": ["Read(**/.env)"]}}));
    scratch.write("src/main.rs", "fn main() {}\n");
    scratch
}

fn installed(program: &str) -> Option<PathBuf> {
    let set_up = ["sandbox/bin", "clients/node_modules/.bin"].map(|folder| tools_dir().join(folder));
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(set_up).map(|folder| folder.join(program)).find(|path| path.exists())
}

fn commands() -> io::Result<Vec<String>> {
    let Some(file) = std::env::args().skip(1).find(|word| !word.starts_with('-')) else {
        return Ok(SAMPLE.repeat(1000).into_iter().map(str::to_owned).collect());
    };
    let lines = json_lines(&fs::read_to_string(file)?);
    Ok(lines.iter().filter_map(|line| Some(line.get("command")?.as_str()?.to_owned())).collect())
}

/// Measures a whole batch, with its start, for each of its lines.
fn decision(scratch: &Scratch, commands: &[String], launcher: &[&str]) -> impl Fn() -> f64 {
    let line = |command| format!("{}\n", json!({"tool_name": "Bash", "tool_input": {"command": command}}));
    let batch =
        scratch.write("{H}/batch.jsonl", scratch.fill(&commands.iter().map(line).collect::<String>()));
    move || {
        let mut hexward = scratch.command("env");
        hexward.args(launcher).args([env!("CARGO_BIN_EXE_hexward"), "check", "--batch"]);
        seconds(&mut hexward, open(&batch)) / commands.len() as f64
    }
}

fn start(scratch: &Scratch) -> f64 {
    seconds(scratch.hexward().args(["run", "--", "true"]), Stdio::null())
}

fn open(file: &Path) -> File {
    File::open(file).expect("the input exists")
}

/// Looks while the hook waits to write its answer to a full socket.
fn peak_megabytes(scratch: &Scratch, payload: &Path) -> io::Result<f64> {
    let (mut full, _unread) = UnixStream::pair()?;
    full.set_nonblocking(true)?;
    while full.write(&[0; 4096]).is_ok() {}
    full.set_nonblocking(false)?;
    let (mut command, records): (Command, _) = (scratch.hexward(), scratch.records().len());
    let mut hook =
        command.args(["hook", "claude"]).stdin(open(payload)).stdout(OwnedFd::from(full)).spawn()?;
    let status = || fs::read_to_string(format!("/proc/{}/status", hook.id())).unwrap_or_default();
    wait_until("the hook answers", || status().contains("S (sleeping)") && scratch.records().len() > records);
    let peak = |line: &str| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<f64>().ok();
    let kilobytes = status().lines().find_map(peak).expect("the kernel tells the peak");
    hook.kill().and_then(|()| hook.wait()).map(|_| kilobytes / 1024.0)
}
