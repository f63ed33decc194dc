//! What the audit log costs: appending at two sizes, and the time and memory of verifying and exporting.
//!
//! It writes about 1 GB to a scratch folder, and needs `sha256sum`.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark that cannot run should stop")]

use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use hexward::Places;
use hexward::audit::{Actor, AuditLog, Event, Layer};
use hexward_settings::Settings;
use hexward_testkit::Scratch;
use serde_json::json;

const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");
const SESSIONS: usize = 20_000;

struct Bench {
    scratch: Scratch,
    places: Places,
    settings: Settings,
}

impl Bench {
    fn new() -> Self {
        let scratch = Scratch::new(HEXWARD);
        let places = Places::new(&scratch.work, scratch.env.clone()).unwrap();
        Self { settings: Settings::load(&places, &[]).unwrap(), scratch, places }
    }

    fn log(&self, session: &str) -> AuditLog {
        AuditLog::open(&self.places, &session.parse().unwrap(), Actor::local(), &self.settings).unwrap()
    }

    fn fill(&self, session: &str, records: usize) {
        let (log, event) = (self.log(session), decision());
        (0..records / 1000).for_each(|_| log.append_all(vec![event.clone(); 1000]).unwrap());
        log.flush().unwrap();
    }

    /// All that a hook's process does: open, read the key, append, sign.
    fn time_append(&self, session: &str) -> Duration {
        let (event, began) = (decision(), Instant::now());
        self.log(session).append(event).unwrap();
        began.elapsed()
    }

    fn audit(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.hexward();
        command.arg("audit").args(args);
        command
    }

    /// The time of `audit verify` over that of `sha256sum` on every file that it reads, and its memory.
    fn verify(&self) -> (f64, f64) {
        let mut sum = self.scratch.command("find");
        sum.arg(self.places.state_dir()).args(["-type", "f", "-exec", "sha256sum", "{}", "+"]);
        let rounds: Vec<_> =
            (0..3).map(|_| (measure(&mut self.audit(&["verify"])), measure(&mut sum))).collect();
        let ratio =
            median(rounds.iter().map(|round| round.0.0)) / median(rounds.iter().map(|round| round.1.0));
        (ratio, rounds[0].0.1)
    }
}

fn decision() -> Event {
    let step = |level| json!({"level": level, "action": null, "matched_rule": null});
    let context = json!({
        "kind": "decision", "tool": "Bash", "input": {"command": "git status && cargo test --workspace"},
        "cwd": "/home/me/project", "mode": "default", "level": 5, "matched_rule": "Bash(cargo test *)",
        "chain": (0..7).map(step).collect::<Vec<_>>(),
    });
    Event::new(Layer::Permission, "allow", context)
}

fn median(times: impl Iterator<Item = Duration>) -> f64 {
    hexward_testkit::timing::median(times.map(|time| time.as_secs_f64()))
}

/// A command's time, and the peak of its resident memory in MB as last seen while it ran.
fn measure(command: &mut Command) -> (Duration, f64) {
    let began = Instant::now();
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (status_file, mut peak) = (format!("/proc/{}/status", child.id()), 0.0);
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            assert!(status.success(), "{command:?}");
            return (began.elapsed(), peak);
        }
        let status = fs::read_to_string(&status_file).unwrap_or_default();
        let kilobytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak = kilobytes.map_or(peak, |kilobytes: f64| kilobytes / 1000.0);
        thread::sleep(Duration::from_millis(2));
    }
}

fn main() -> ExitCode {
    let mut is_met = true;
    let mut row = |name: &str, value: f64, limit: Option<f64>| {
        is_met &= limit.is_none_or(|limit| value <= limit);
        let limit = limit.map(|limit| format!("  (at most {limit})")).unwrap_or_default();
        writeln!(io::stdout().lock(), "{name:58}{value:8.2}{limit}").unwrap();
    };

    let long = Bench::new();
    long.fill("short", 1000);
    long.fill("long", 1_000_000);
    let rounds: Vec<_> =
        (0..200).map(|_| ["short", "long"].map(|session| long.time_append(session))).collect();
    let [at_thousand, at_million] = [0, 1].map(|size| median(rounds.iter().map(|round| round[size])));
    row("open and append, microseconds", at_thousand * 1e6, None);
    row("append at 1,000,000 records / at 1,000", at_million / at_thousand, Some(1.25));
    let (ratio, memory) = long.verify();
    row("1,000,000 records: verify / sha256sum", ratio, Some(3.0));
    row("1,000,000 records: verify, MB", memory, Some(50.0));
    for format in ["jsonl", "csv", "ocsf", "bundle"] {
        let (_, memory) = measure(&mut long.audit(&["export", "--format", format]));
        row(&format!("1,000,000 records: export as {format}, MB"), memory, Some(50.0));
    }
    drop(long);

    let many = Bench::new();
    let name = |number: usize| format!("00000000-0000-4000-8000-{number:012}");
    let begin = |number| {
        let time = many.time_append(&name(number));
        many.log(&name(number)).append_all([decision(), decision()]).unwrap();
        time
    };
    let times: Vec<Duration> = (0..SESSIONS).map(begin).collect();
    row("first append of a new session, microseconds", median(times.iter().copied()) * 1e6, None);
    let (ratio, memory) = many.verify();
    row("20,000 sessions: verify / sha256sum", ratio, Some(3.0));
    row("20,000 sessions: verify, MB", memory, Some(50.0));
    row("20,000 sessions: export as jsonl, MB", measure(&mut many.audit(&["export"])).1, Some(50.0));
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
