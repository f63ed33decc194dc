//! A command in a new microVM and in a warm one, against the engine's own boot. Needs `scripts/setup/microvm.sh`.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot be set up has no result")]

#[path = "../tests/backends/microvm/image.rs"]
mod image;

use std::fs;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use hexward_protocol::vm::LISTENING;
use hexward_testkit::timing::{median, medians};
use hexward_testkit::{Ran, Scratch, wait_until};
use serde_json::json;

const ROUNDS: usize = 7;
/// Of a kilobyte each, in the worktree.
const FILES: usize = 100;

fn main() -> io::Result<()> {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.user_settings(&json!({"sandbox": image::settings(&scratch)}));
    (0..FILES).for_each(|number| drop(scratch.write(&format!("src/{number}"), [b'x'; 1024])));
    let run = |options: &[&str]| {
        let since = Instant::now();
        scratch.run(&[&["run", "--backend", "firecracker"], options, &["--", "true"]].concat()).ok();
        since.elapsed().as_secs_f64()
    };
    let session = ["--session", "warm"];
    run(&session);
    let warm = median((0..3 * ROUNDS).map(|_| run(&session)));
    let engine = ["vhost", "qemu"].map(|name| {
        let (_, id) = image::processes(&scratch.home, name).remove(0);
        fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap()
    });
    let end = json!({"hook_event_name": "SessionEnd", "session_id": "warm", "cwd": scratch.work});
    Ran::of(scratch.hexward().args(["hook", "claude"]), end.to_string()).ok();

    // The test run only shows that it works.
    let rounds = if cfg!(debug_assertions) { 1 } else { ROUNDS };
    let [own, cold] = medians(rounds, [&|| boot(&engine), &|| run(&[])]);
    let mut out = io::stdout();
    writeln!(out, "QEMU's own boot, until the guest listens  {:7.0} ms", own * 1e3)?;
    writeln!(
        out,
        "hexward run, cold, to its end             {:7.0} ms  {:.2} of the boot",
        cold * 1e3,
        cold / own
    )?;
    writeln!(
        out,
        "hexward run, warm                         {:7.0} ms  {:.1} times as fast",
        warm * 1e3,
        cold / warm
    )
}

/// Boots the same image with the very command lines that hexward used.
fn boot([device, qemu]: &[String; 2]) -> f64 {
    let (folder, since) = (tempfile::tempdir().unwrap(), Instant::now());
    let console = folder.path().join("console");
    let start = |line: &str| -> Child {
        let mut words = line.split_terminator('\0');
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(fs::File::create(&console).unwrap())
            .stderr(Stdio::null());
        command.spawn().unwrap()
    };
    let device = start(device);
    wait_until("the device listens", || folder.path().join("device.sock").exists());
    let qemu = start(qemu);
    wait_until("the guest listens", || fs::read_to_string(&console).unwrap().contains(LISTENING));
    let time = since.elapsed().as_secs_f64();
    for mut process in [qemu, device] {
        let _ = (process.kill(), process.wait());
    }
    time
}
