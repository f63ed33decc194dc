//! Streams, statuses, records, and how a command is ended.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use hexward_testkit::{Ran, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Engine, Guest, Rig};

pub fn streams_statuses_and_records_pass_through<E: Engine>() {
    let rig = Rig::<E>::new();
    // More than any pipe or frame holds.
    let input: String = (0..40_000).map(|number| format!("{number}\n")).collect();
    let ran = Ran::of(&mut rig.prober(&[], &["warn careful", "echo", "exit 7"]), &input);
    assert!(
        ran.stdout == format!("warn careful: ok\n{input}echo: ok\n"),
        "{:.300} {}",
        ran.stdout,
        ran.stderr
    );
    // An engine's address is among the variables that are withheld.
    let complaint = ran.stderr.split("hexward: the command ran without DOCKER_HOST,").next();
    assert_eq!((ran.status, complaint), (7, Some("careful\n")));
    assert_eq!(rig.recorded("start")[0]["backend"], E::NAME);
    assert_eq!(rig.recorded("exit")[0]["exit_code"], 7);
    rig.run(&["audit", "verify"]).ok();

    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let lost = rig.prober(&[], &["warn careful"]).stdin(Stdio::null()).stdout(full).output().unwrap();
    assert!(
        lost.status.code() == Some(125) && String::from_utf8_lossy(&lost.stderr).contains("No space"),
        "{lost:?}"
    );

    let mut prober = rig.prober(&[], &["env DRY_RUN", "env DEPLOY_TOKEN", "exit 1"]);
    let failed = Ran::of(prober.env("DRY_RUN", "surely").env("DEPLOY_TOKEN", "plain"), "");
    assert!(failed.stdout.contains("surely") && !failed.stdout.contains("plain"), "{failed:#?}");
    assert!(failed.stderr.contains("DEPLOY_TOKEN"), "{failed:#?}");

    let missing = Ran::of(rig.runner(&[]).arg("./absent"), "");
    assert!(missing.status == 127 && missing.stderr.contains("absent"), "{missing:#?}");
    wait_until("nothing of the engine's is left", || rig.engine.leftovers(&rig).is_empty());
}

pub fn the_time_limit_ends_a_command<E: Engine>() {
    let rig = Rig::<E>::new();
    rig.configure(json!({"limits": {"timeoutSeconds": 1}}));
    let ran = rig.confined(&["sleep 50"]);
    assert!(ran.status == 124 && ran.stderr.contains("sandbox.limits.timeoutSeconds"), "{ran:#?}");
    assert_eq!(ran.stdout, "");
}

pub fn a_killed_command_leaves_nothing<E: Engine>() {
    let rig = Rig::<E>::new();
    for signal in [Signal::TERM, Signal::KILL] {
        let steps = ["fork 2", "sleep 50"];
        let mut hexward =
            rig.prober(&[], &steps).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut said) = (BufReader::new(hexward.stdout.take().unwrap()), String::new());
        output.read_line(&mut said).unwrap();
        assert_eq!(said == "fork 2: ok\n", E::GUEST != Guest::Wasi, "{said}");
        kill_process(Pid::from_child(&hexward), signal).unwrap();
        output.read_to_string(&mut said).unwrap();
        assert!(!said.contains("sleep 50"), "{said}");
        assert_eq!(hexward.wait().unwrap().code(), (signal == Signal::TERM).then_some(143));
        wait_until("nothing of the engine's is left", || rig.engine.leftovers(&rig).is_empty());
        wait_until("no process works in the project", || !has_process_in(&rig.work));
    }
}

fn has_process_in(folder: &std::path::Path) -> bool {
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder))
}
