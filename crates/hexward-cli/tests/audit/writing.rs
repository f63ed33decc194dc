//! No record is lost: many writers, kills, torn lines, a full disk.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use hexward::Places;
use hexward::audit::{Event, Layer};
use hexward_testkit::{Ran, wait_until};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::site::{HEXWARD, Running, Site, decision, open_log};

/// Set in a copy of this test program that is to act as a writer.
const WRITER: &str = "AUDIT_TEST_WRITER";

fn start_writer(site: &Site, test: &str, name: usize) -> Running {
    let mut command = site.command(env::current_exe().unwrap());
    command
        .args(["--exact", &format!("writing::{test}")])
        .env(WRITER, name.to_string())
        .stdout(Stdio::null());
    Running(command.spawn().unwrap())
}

fn commands(records: &[Value]) -> Vec<&str> {
    let decisions = records.iter().filter(|record| record["context"]["kind"] == "decision");
    decisions.map(|record| record["context"]["input"]["command"].as_str().unwrap()).collect()
}

fn random_share_of(whole: Duration) -> Duration {
    whole * (RandomState::new().hash_one(0) % 1000) as u32 / 1000
}

#[test]
fn eight_processes_with_a_thousand_calls_each_leave_one_whole_chain() {
    if let Ok(name) = env::var(WRITER) {
        let places = Places::current().unwrap();
        // Opened anew for each call, as a hook's process does.
        return (0..1000).for_each(|call| {
            open_log(&places, "s").append(decision("allow", &format!("{name} {call}"))).unwrap()
        });
    }
    let site = Site::new();
    let test = "eight_processes_with_a_thousand_calls_each_leave_one_whole_chain";
    let writers: Vec<Running> = (0..8).map(|name| start_writer(&site, test, name)).collect();
    site.assert_whole();
    writers.into_iter().for_each(|mut writer| assert!(writer.0.wait().unwrap().success()));

    assert_eq!(site.audit(&["verify"]).ok(), "whole: 8000 records in 1 session\n");
    let records = site.records();
    for name in 0..8 {
        let own = commands(&records).into_iter().filter(|command| command.starts_with(&format!("{name} ")));
        assert!(own.eq((0..1000).map(|call| format!("{name} {call}"))));
    }
}

#[test]
fn verifying_while_sessions_begin_finds_nothing() {
    let site = Site::new();
    let trail = hexward::audit::Trail::new(&site.places());
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..150).for_each(|session| site.record(&format!("s{session}"), 1)));
        while !writer.is_finished() {
            assert_eq!(trail.verify(&Default::default()).unwrap().findings, []);
        }
    });
    assert_eq!(site.audit(&["verify"]).ok(), "whole: 150 records in 150 sessions\n");
}

#[test]
fn two_hundred_random_kills_lose_no_started_command() {
    let site = Site::new();
    let start = |marker: &str| {
        let mut run = site.hexward();
        run.args(["run", "--session", "s", "--", "touch", marker]).stdin(Stdio::null()).stderr(Stdio::null());
        run.process_group(0).spawn().unwrap()
    };
    let began = Instant::now();
    assert!(start("started-first").wait().unwrap().success());
    // The wait follows the machine's pace, so that about half of the commands get to start.
    let mut span = began.elapsed();
    for round in 0..200 {
        let marker = format!("started-{round}");
        let mut run = start(&marker);
        thread::sleep(random_share_of(span));
        kill_process_group(Pid::from_child(&run), Signal::KILL).unwrap();
        run.wait().unwrap();
        span = if site.path(&marker).exists() { span * 9 / 10 } else { span * 10 / 9 };
    }
    assert!(start("started-last").wait().unwrap().success(), "the session goes on");

    let started: BTreeSet<String> =
        site.sh("printf 'touch %s\\n' started-*").lines().map(str::to_owned).collect();
    let records = site.shown(&[]);
    let recorded: BTreeSet<String> = commands(&records).into_iter().map(str::to_owned).collect();
    assert!(
        (20..200).contains(&started.len()),
        "the kills fell on both sides of the start: {}",
        started.len()
    );
    assert_eq!(started.difference(&recorded).collect::<Vec<_>>(), Vec::<&String>::new());
    site.assert_whole();
}

#[test]
fn a_writer_killed_in_mid_append_leaves_a_whole_trail() {
    if let Ok(name) = env::var(WRITER) {
        let (places, mut receipts) =
            (Places::current().unwrap(), fs::File::create(format!("receipts-{name}")).unwrap());
        for call in 0..10_000 {
            let log =
                open_log(&places, &if call % 2 == 0 { "s".to_owned() } else { format!("s-{name}-{call}") });
            log.append(decision("allow", &format!("{name}-{call}"))).unwrap();
            receipts.write_all(format!("{name}-{call}\n").as_bytes()).unwrap();
        }
        return;
    }
    let site = Site::new();
    for name in 0..60 {
        let _writer = start_writer(&site, "a_writer_killed_in_mid_append_leaves_a_whole_trail", name);
        wait_until("it writes", || {
            fs::metadata(site.path(&format!("receipts-{name}"))).is_ok_and(|file| file.len() > 0)
        });
        thread::sleep(random_share_of(Duration::from_millis(3)));
    }
    site.assert_whole();
    let records = site.shown(&[]);
    let recorded: BTreeSet<&str> = commands(&records).into_iter().collect();
    assert!(site.sh("cat receipts-*").lines().all(|receipt| recorded.contains(receipt)));
}

#[test]
fn a_write_stopped_at_any_byte_is_torn_and_not_tampering() {
    let site = Site::with_records(1);
    let trail = hexward::audit::Trail::new(&site.places());
    let files = || [site.log_path("s"), site.head_path("s")].map(|file| fs::read(file).unwrap());
    let log = site.log("s");
    // Each round tears the recovery from the round before, at another place.
    for kept in [1, 30, 400, 3, 8, 9, 300, 700, 1100, usize::MAX - 1, usize::MAX] {
        let [before, head] = files();
        log.append(decision("allow", "echo torn")).unwrap();
        let [after, _] = files();
        let end = if kept >= usize::MAX - 1 {
            after.len() - (usize::MAX - kept)
        } else {
            after.len().min(before.len() + kept)
        };
        fs::write(site.log_path("s"), &after[..end]).unwrap();
        fs::write(site.head_path("s"), head).unwrap();
        let verification = trail.verify(&Default::default()).unwrap();
        assert_eq!((verification.findings, verification.torn), (vec![], vec!["s".to_owned()]), "{kept}");
    }
    log.append(decision("allow", "echo goes on")).unwrap();
    assert!(site.audit(&["verify"]).ok().contains("torn line; that is not tampering"));
    let shown = site.audit(&["show", "s"]);
    assert!(
        shown.stdout.contains("recovered")
            && shown.stdout.contains("goes on")
            && !shown.stdout.contains("alert")
    );
    assert_eq!(shown.stderr, "");

    site.change("s", |lines| lines[1].insert(0, 'x'));
    assert_eq!(site.findings(&[])[0]["line"], 2, "a torn line is covered by the record after it");
}

#[test]
fn queued_records_are_all_written_in_order() {
    let site = Site::new();
    let log = site.log("s");
    thread::scope(|scope| {
        for name in 0..4 {
            let log = log.clone();
            let event = move |call| Event::new(Layer::Network, "allow", json!({"name": name, "call": call}));
            scope.spawn(move || (0..1500).for_each(|call| log.enqueue(event(call)).unwrap()));
        }
    });
    drop(log);
    let records = site.records();
    for name in 0..4 {
        let own = records.iter().filter(|record| record["context"]["name"] == name);
        assert!(own.map(|record| record["context"]["call"].as_u64().unwrap()).eq(0..1500));
    }
    site.assert_whole();
}

#[test]
fn a_queue_that_cannot_be_written_pushes_back_and_drops_nothing() {
    let site = Site::new();
    let blocker = site.write("{H}/.local/state", "a file where the folder belongs");
    let log = site.log("s");
    let accepted = (0..100_000)
        .take_while(|_| log.enqueue(Event::new(Layer::Network, "allow", json!({}))).is_ok())
        .count();
    assert_eq!(accepted, 1024);
    assert!(log.append(decision("allow", "refused")).unwrap_err().to_string().contains("cannot be written"));
    fs::remove_file(blocker).unwrap();
    log.flush().unwrap();
    assert_eq!(site.records().len(), accepted);
}

#[test]
fn a_log_that_cannot_grow_refuses_the_call() {
    let site = Site::new();
    let run = |limit: u64, marker: &str| {
        let script =
            format!("trap '' XFSZ; ulimit -f {limit}; exec \"$0\" run --session s -- touch {marker}");
        Ran::of(site.command("bash").args(["-c", &script, HEXWARD]), "")
    };
    run(1 << 20, "first").ok();
    let refused = run(fs::metadata(site.log_path("s")).unwrap().len() / 1024 + 1, &"x".repeat(250));
    assert_eq!(refused.status, 125, "{refused:#?}");
    assert!(
        refused.stderr.contains("audit log cannot be written") && refused.stderr.contains("free some space")
    );
    assert_eq!(site.sh("ls"), "first");
    run(1 << 20, "last").ok();
    site.assert_whole();
}

#[test]
fn a_record_has_the_required_fields_and_is_private() {
    let site = Site::with_records(1);
    let record = &site.shown(&["s"])[0];
    let fields: Vec<&String> = record.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "v",
            "seq",
            "timestamp",
            "session_id",
            "layer",
            "decision",
            "actor",
            "context",
            "prev",
            "seal",
            "hash"
        ]
    );
    assert_eq!(record["actor"], json!({"user": "tester", "token": "token-7", "agent": "suite"}));
    for path in [site.log_path("s"), site.head_path("s"), site.state("audit"), site.state("audit-state/key")]
    {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_huge_or_deep_input_is_clipped_and_keeps_its_decision() {
    let site = Site::new();
    let deep = (0..300).fold(json!(1), |inner, _| json!([inner]));
    let wide: Value =
        (0..20_000).map(|key| (format!("key number {key}"), json!("\u{1}\u{1}\u{1}"))).collect();
    for input in [json!("文".repeat(400_000)), deep, wide, json!(vec!["0123456789 ".repeat(9); 9000])] {
        let context = json!({"kind": "decision", "input": input, "matched_rule": "R"});
        site.log("s").append(Event::new(Layer::Permission, "allow", context)).unwrap();
    }
    assert!(site.lines("s").iter().all(|line| line.len() < 40_000));
    let records = site.shown(&[]);
    assert_eq!(records.iter().filter(|record| record["context"]["matched_rule"] == "R").count(), 4);
    assert!(records[0]["context"]["input"].as_str().unwrap().contains("…[1200000 bytes in all, sha256 "));
}

#[test]
fn append_only_is_enforced_or_its_absence_is_on_record() {
    let site = Site::new();
    site.user_settings(&json!({"audit": {"appendOnly": true, "retentionDays": 0}}));
    site.record("s", 2);
    site.log("s").end().unwrap();
    let first = site.shown(&["s"]).remove(0);
    let attempts = [
        fs::File::options().write(true).open(site.log_path("s")).is_ok(),
        fs::rename(site.log_path("s"), site.log_path("s2")).is_ok(),
    ];
    let is_enforced = first["decision"] != "unenforced";
    if !is_enforced {
        assert!(first["context"]["reason"].as_str().unwrap().contains("CAP_LINUX_IMMUTABLE"));
        fs::rename(site.log_path("s2"), site.log_path("s")).unwrap();
    }
    let pruned = site.audit(&["prune"]);
    if is_enforced {
        // Or the scratch folder could not be removed.
        let ledger = fs::File::open(site.state("audit-state/ledger.jsonl")).unwrap();
        let flags = rustix::fs::ioctl_getflags(&ledger).unwrap();
        rustix::fs::ioctl_setflags(&ledger, flags - rustix::fs::IFlags::APPEND).unwrap();
        assert!(flags.contains(rustix::fs::IFlags::APPEND));
    }
    assert_eq!(attempts, [!is_enforced; 2]);
    assert!(pruned.ok().starts_with("pruned s\n"));
    site.assert_whole();
}

#[test]
fn a_decision_is_recorded_as_check_prints_it_with_or_without_a_secret() {
    let site = Site::new();
    site.user_settings(&json!({"permissions": {"allow": ["Bash(true:*)"]}}));
    for (word, kept) in [("plain", "plain"), ("--password=Xk29fjQ8zLp3", "--password=[REDACTED]")] {
        let session = kept.len().to_string();
        site.run(&["run", "--session", &session, "--", "true", word]).ok();
        let call = json!({"tool_name": "Bash", "tool_input": {"command": format!("true {word}")}, "sandboxed": true});
        let mut expected = site
            .check(&[call])
            .remove(0)
            .to_string()
            .replace(word, kept)
            .parse::<serde_json::Value>()
            .unwrap();
        let expected = expected.as_object_mut().unwrap();
        expected.retain(|name, _| !matches!(name.as_str(), "action" | "classifier"));
        let records = site.shown(&[&session]);
        let record = records.iter().find(|record| record["context"]["kind"] == "decision").unwrap();
        assert_eq!(record["context"]["input"]["command"], format!("true {kept}"));
        assert!(expected.contains_key("chain") && expected.contains_key("approver"));
        expected.iter().for_each(|(name, value)| assert_eq!(&record["context"][name], value, "{name}"));
    }
}

#[test]
fn the_user_is_the_one_that_the_kernel_knows() {
    let mut place = hexward_testkit::Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    let user = place.sh("id -un 2>/dev/null || echo uid $(id -u)");
    place.set_var("USER", "someone-else");
    place.set_var("LOGNAME", "someone-else");
    place.run(&["run", "--", "true"]).ok();
    assert_eq!(place.records()[0]["actor"]["user"], user);
}
