//! What a command is in the machine, and when the machine ends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use hexward_testkit::{Ran, wait_until};
use serde_json::json;

use super::Microvm;
use super::image::processes;
use crate::suite::{Engine, Rig};

const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn commands_have_no_privilege_and_the_machine_lasts_for_its_session() {
    let rig = Rig::<Microvm>::new();
    let first = rig.warm(BOOT).ok();
    assert_ne!(first.trim(), rig.sh(BOOT));
    let ran = rig.warm(
        "id; grep -E 'CapEff|NoNewPrivs' /proc/self/status | tr -d '\t'; ls /sys/class/net; bash -c -- 'echo $0' shell
        exec 2>/dev/null; for attempt in 'kill 1' 'cat /init' 'touch /bin/x' 'touch /x' 'cat /proc/1/environ' 'unshare -U true' \
        'touch /run/hexward/x' 'mv {W} {W}2'; do $attempt && echo $attempt; done; true",
    );
    let expected = "uid=1000(agent) gid=1000(agent)\nCapEff:0000000000000000\nNoNewPrivs:1\nlo\nshell\n";
    assert_eq!(ran.ok(), expected);
    assert_eq!(rig.warm(BOOT).ok(), first);

    // Other walls, another machine.
    rig.configure(json!({"filesystem": {"denyRead": [rig.path("probe")]}}));
    let ran = rig.warm(&format!("{BOOT}; cat probe"));
    assert!(ran.stdout.len() == first.len() && ran.stdout != first && ran.status == 0, "{ran:#?}");
    wait_until("the older machine has gone", || processes(&rig.home, "qemu").len() == 1);

    let end = json!({"hook_event_name": "SessionEnd", "session_id": "warm", "cwd": rig.work});
    Ran::of(rig.hexward().args(["hook", "claude"]), end.to_string()).ok();
    wait_until("the machine has gone", || rig.engine.leftovers(&rig).is_empty());
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn qemu_is_never_fallen_to() {
    let rig = Rig::<Microvm>::new();
    rig.configure(json!({"firecracker": {"launcher": "firecracker", "program": "/nowhere/firecracker"}}));
    let ran = rig.warm("true");
    assert!(ran.status == 125 && ran.stderr.contains("install firecracker and jailer"), "{ran:#?}");
    rig.configure(json!({"acceptWeaker": []}));
    let ran = rig.warm("true");
    assert!(ran.status == 126 && ran.stderr.contains("--accept-weaker jailer"), "{ran:#?}");
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn commands_share_a_warm_machine_until_a_hexward_is_killed() {
    let rig = Rig::<Microvm>::new();
    rig.write("wait.sh", "echo early >first; echo ready; read go; cat second >>first; echo done; read go");
    let mut runner = rig.runner(&["--session", "warm"]);
    let mut waiting =
        runner.args(["sh", "wait.sh"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(waiting.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    assert_eq!(rig.warm("cat first; echo late >second").ok(), "early\n");
    waiting.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(lines.next().unwrap(), "done");
    assert_eq!((rig.warm("true").stderr.as_str(), rig.read("first").as_str()), ("", "early\nlate\n"));
    waiting.kill().and_then(|()| waiting.wait()).unwrap();
    wait_until("the machine has gone", || rig.engine.leftovers(&rig).is_empty());
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn a_signal_during_the_boot_ends_hexward_and_the_machine() {
    let rig = Rig::<Microvm>::new();
    let mut hexward = rig.runner(&["--session", "warm"]).args(["touch", "ran"]).spawn().unwrap();
    wait_until("the machine boots", || !processes(&rig.home, "qemu").is_empty());
    rig.sh(&format!("kill {}", hexward.id()));
    assert_eq!(hexward.wait().unwrap().signal(), Some(libc::SIGTERM));
    wait_until("the machine has gone", || rig.engine.leftovers(&rig).is_empty());
    assert!(!rig.path("ran").exists());
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn a_process_whose_name_is_not_text_ends_with_its_command() {
    let rig = Rig::<Microvm>::new();
    let stray = "printf 'stray\\377' >/proc/self/comm; : >named; while :; do sleep 1; done";
    let count = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c stray; true";
    rig.write("stray.sh", stray);
    let start = format!("sh stray.sh >/dev/null 2>&1 & until [ -e named ]; do sleep 0.1; done; {count}");
    assert_ne!(rig.warm(&start).ok(), "0\n");
    assert_eq!(rig.warm(count).ok(), "0\n");
}
