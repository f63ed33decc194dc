//! How a module ends, and what is said of one that cannot start.

use std::io::Read;
use std::process::Stdio;

use hexward::{Guard, Places};
use hexward_testkit::{Ran, Scratch};
use serde_json::json;

use super::{confined, rig};
use crate::suite::HEXWARD;

const SPIN: &[u8] = &[0x03, 0x40, 0x0c, 0, 0x0b];
const UNREACHABLE: &[u8] = &[0];
/// Calls the imported function with 7.
const CALL: &[u8] = &[0x41, 7, 0x10, 0];

/// A module with one import of WASI's that takes a number, a memory of `pages`, and `code` under `entry`.
fn module(import: &str, pages: u8, entry: &str, code: &[u8]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
    let sections = [
        (1, vec![2, 0x60, 1, 0x7f, 0, 0x60, 0, 0]),
        (2, [vec![1], sized(b"wasi_snapshot_preview1"), sized(import.as_bytes()), vec![0, 0]].concat()),
        (3, vec![1, 1]),
        (5, vec![1, 0, pages]),
        (7, [vec![1], sized(entry.as_bytes()), vec![0, 1]].concat()),
        (10, [vec![1], sized(&[&[0], code, &[0x0b]].concat())].concat()),
    ];
    let body = sections.into_iter().flat_map(|(id, content)| [vec![id], sized(&content)].concat());
    b"\0asm\x01\0\0\0".iter().copied().chain(body).collect()
}

fn command(code: &[u8]) -> Vec<u8> {
    module("proc_exit", 1, "_start", code)
}

fn run(scratch: &Scratch, content: &[u8]) -> Ran {
    scratch.write("m.wasm", content);
    scratch.run(&["run", "--backend", "wasm", "--", "m.wasm"])
}

#[track_caller]
fn assert_ends(ran: Ran, status: i32, words: &str) {
    assert!(ran.status == status && ran.stderr.contains(words), "not {status} with `{words}`: {ran:#?}");
}

#[test]
fn each_ending_has_its_status() {
    let scratch = Scratch::new(HEXWARD);
    assert_eq!(run(&scratch, &command(&[])).ok(), "");
    assert_eq!(run(&scratch, &command(CALL)).status, 7);
    assert_ends(run(&scratch, &command(UNREACHABLE)), 134, "m.wasm: it crashed: wasm `unreachable`");
    assert_ends(run(&scratch, &command(&[0x10, 1])), 134, "call stack exhausted");
    assert_ne!(scratch.sh("find {H}/.local/state/hexward/wasm -type f"), "", "nothing is cached");
}

#[test]
fn fuel_time_and_memory_run_out() {
    let scratch = Scratch::new(HEXWARD);
    scratch.user_settings(&json!({"sandbox": {"limits": {"timeoutSeconds": 1}}}));
    assert_ends(run(&scratch, &command(SPIN)), 124, "sandbox.limits.timeoutSeconds");
    // A project may lower the fuel without being trusted.
    scratch.user_settings(&json!({"sandbox": {"wasm": {"fuel": u64::MAX}, "limits": {"memoryMB": 4}}}));
    scratch.write_json(".hexward/settings.json", &json!({"sandbox": {"wasm": {"fuel": 1000}}}));
    assert_eq!(run(&scratch, &command(CALL)).status, 7);
    assert_ends(run(&scratch, &command(SPIN)), 152, "sandbox.wasm.fuel");
    assert!(scratch.records().iter().any(|record| record["context"]["matched_rule"] == "sandbox.wasm.fuel"));
    assert_eq!(run(&scratch, &module("proc_exit", 64, "_start", CALL)).status, 7);
    assert_ends(run(&scratch, &module("proc_exit", 65, "_start", CALL)), 137, "sandbox.limits.memoryMB");
}

#[test]
fn what_is_no_command_module_is_told_why() {
    let (scratch, whole) = (Scratch::new(HEXWARD), command(CALL));
    for (content, why) in [
        (b"".to_vec(), "it is not a WebAssembly module"),
        (b"#!/bin/sh\necho hello\n".to_vec(), "it is not a WebAssembly module"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "it is a WebAssembly component"),
        (whole[..whole.len() - 2].to_vec(), "it is not valid"),
        (module("sock_connect", 1, "_start", CALL), "it imports `wasi_snapshot_preview1::sock_connect`"),
        (module("fd_write", 1, "_start", CALL), "it imports `wasi_snapshot_preview1::fd_write`"),
        (module("proc_exit", 1, "helper", CALL), "it is a library"),
    ] {
        assert_ends(run(&scratch, &content), 126, &format!("m.wasm cannot run: {why}"));
    }
    assert_ends(scratch.run(&["run", "--backend", "wasm", "--", "ls"]), 126, "it is a Linux program");
    assert_ends(scratch.run(&["run", "--backend", "wasm", "--", "none.wasm"]), 127, "none.wasm: not found");
    scratch.user_settings(&json!({"sandbox": {"filesystem": {"denyRead": ["{W}/m.wasm"]}}}));
    assert_ends(run(&scratch, &whole), 126, "sandbox.filesystem.denyRead");
}

#[test]
fn a_missing_runner_gets_its_remedy() {
    let elsewhere = Scratch::new(HEXWARD);
    elsewhere.sh(&format!("cp {HEXWARD} hexward"));
    let scratch = Scratch::new(elsewhere.path("hexward"));
    assert_ends(run(&scratch, &command(CALL)), 125, "crates/hexward-cli --features wasm`");
    let doctor = scratch.run(&["doctor", "--backend", "wasm"]);
    assert!(doctor.status == 1 && doctor.stdout.contains("--features wasm`"), "{doctor:#?}");
}

#[test]
fn the_library_runs_a_plain_command_and_no_shell_syntax() {
    let mut scratch = Scratch::new(HEXWARD);
    scratch.set_var("PATH", std::path::Path::new(HEXWARD).parent().unwrap());
    scratch.user_settings(&json!({"sandbox": {"backend": "wasm"}}));
    scratch.write("m.wasm", command(CALL));
    let guard = Guard::builder().places(Places::new(&scratch.work, &scratch.env).unwrap()).open().unwrap();
    assert_eq!(guard.bash("./m.wasm 'a b'").unwrap().exit.code(), 7);
    let refusal = guard.bash("./m.wasm | ./m.wasm").unwrap_err().to_string();
    assert!(refusal.contains("there is no shell here to run a pipe"), "{refusal}");
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_program_survives_a_refused_allocation_and_not_a_closed_pipe() {
    let rig = rig();
    rig.configure(json!({"limits": {"memoryMB": 32}}));
    let ran = confined(&rig, ".", &["eat 20", "eat 20", "eat 1", "crash"]);
    assert_eq!(ran.stdout, "ok\nENOMEM\nok\n");
    assert_ends(ran, 134, "sandbox.limits.memoryMB");

    let orders = std::fs::File::open(rig.write("orders", "flood\n")).unwrap();
    let mut module =
        rig.runner(&[]).arg("probe-calls.wasm").stdin(orders).stdout(Stdio::piped()).spawn().unwrap();
    module.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
    assert_eq!(module.wait().unwrap().code(), Some(141));
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn the_time_limit_ends_a_module_that_waits_in_a_call() {
    let rig = rig();
    rig.sh("mkfifo pipe");
    assert_eq!(confined(&rig, ".", &["stat README"]).ok().trim(), "file 10");
    rig.configure(json!({"limits": {"timeoutSeconds": 1}}));
    for call in ["get pipe", "put pipe x"] {
        assert_ends(confined(&rig, ".", &[call]), 124, "sandbox.limits.timeoutSeconds");
    }
    let mut reader =
        rig.runner(&[]).arg("probe-calls.wasm").stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _open_and_silent = reader.stdin.take();
    assert_eq!(reader.wait().unwrap().code(), Some(124));
}
