//! Replacing the key of a trail in files.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use hexward::audit::Trail;
use serde_json::{Value, json};

use crate::site::{Site, decision, rehash};

fn rotate(site: &Site) -> String {
    site.write("{H}/keys.pub", site.audit(&["rotate-key"]).ok()).display().to_string()
}

fn bundle(site: &Site, name: &str) -> String {
    let path = site.path(&format!("{{H}}/{name}")).display().to_string();
    site.audit(&["export", "--format", "bundle", "-o", &path]).ok();
    path
}

fn faults(findings: Value) -> Vec<String> {
    findings.as_array().unwrap().iter().map(|finding| finding["fault"].as_str().unwrap().to_owned()).collect()
}

/// Another machine with a copy of this trail and its secret.
fn stolen_from(site: &Site) -> Site {
    let thief = Site::new();
    thief.sh(&format!("cp -a {} {}", site.home.join(".local").display(), thief.home.display()));
    thief
}

#[test]
fn records_and_bundles_of_every_key_verify_and_the_old_secrets_are_gone() {
    let site = Site::with_records(3);
    let (first, first_key, lines) = (bundle(&site, "first"), site.audit(&["key"]).ok(), site.lines("s"));
    let secret = site.read("{H}/.local/state/hexward/audit-state/key");
    rotate(&site);
    site.record("s", 2);
    let second = bundle(&site, "second");
    let keys = rotate(&site);
    site.record("new", 1);

    assert_eq!(site.audit(&["verify", "--key", &keys]).ok(), "whole: 8 records in 3 sessions\n");
    assert_eq!(site.lines("s")[..3], lines);
    for bundle in [&first, &second, &bundle(&site, "third")] {
        assert_eq!(site.findings(&["--bundle", bundle, "--key", &keys]), json!([]));
    }
    assert_eq!(site.findings(&["--bundle", &first, "--key", first_key.trim()]), json!([]));
    assert_eq!(faults(site.findings(&["--bundle", &second, "--key", first_key.trim()])), ["wrong_key"]);
    assert_eq!(faults(site.findings(&["--key", first_key.trim()])), ["wrong_key"]);
    assert_eq!(site.audit(&["key", "--all"]).ok(), fs::read_to_string(keys).unwrap());
    assert!(
        !site
            .read("{H}/.local/state/hexward/audit-state/key")
            .contains(secret.split_whitespace().last().unwrap())
    );
    assert_eq!(site.shown(&["--decision", "rotated"])[0]["context"]["retired"], first_key.trim());
}

#[test]
fn a_retired_key_vouches_for_nothing_new() {
    let site = Site::with_records(3);
    let thief = stolen_from(&site);
    let keys = rotate(&site);
    thief.record("s", 1);
    thief.record("forged", 1);
    thief.assert_whole();
    assert_eq!(
        faults(site.findings(&["--bundle", &bundle(&thief, "late"), "--key", &keys])),
        ["retired_key"]
    );

    fs::copy(thief.log_path("s"), site.log_path("s")).unwrap();
    assert_eq!(site.findings(&[]), json!([{ "session": "s", "line": 4, "fault": "inserted", "record": 4 }]));
    for session in ["s", "forged"] {
        fs::copy(thief.log_path(session), site.log_path(session)).unwrap();
        fs::copy(thief.head_path(session), site.head_path(session)).unwrap();
    }
    assert_eq!(faults(site.findings(&[])), ["head_forged"; 2]);
    rotate(&site);
    assert_eq!(faults(site.findings(&[])), ["head_forged"; 2]);
}

#[test]
fn tampering_shows_whether_it_came_before_a_rotation_or_after() {
    let tamperings: [fn(&Site); 7] = [
        |site| site.change("s", |lines| lines[1] = lines[1].replace("echo 2", "echo 9")),
        |site| site.change("s", |lines| drop(lines.remove(1))),
        |site| site.change("s", |lines| drop(lines.pop())),
        |site| {
            site.change("s", |lines| {
                lines[1] = lines[1].replace("echo 2", "echo 9");
                rehash(lines);
            })
        },
        |site| {
            site.change("s", |lines| {
                lines.push(lines[2].clone());
                rehash(lines);
            })
        },
        |site| fs::remove_file(site.log_path("s")).unwrap(),
        |site| fs::remove_file(site.head_path("s")).unwrap(),
    ];
    for (number, tamper) in tamperings.iter().enumerate() {
        let [before, after] = [(); 2].map(|()| Site::with_records(3));
        tamper(&before);
        [&before, &after].into_iter().for_each(|site| drop(rotate(site)));
        tamper(&after);
        let findings = before.findings(&[]);
        assert_eq!(findings[0]["session"], "s", "{number}");
        assert_eq!(findings, after.findings(&[]), "{number}");
    }
}

#[test]
fn the_records_of_a_writer_that_was_killed_before_it_could_sign_are_kept() {
    let site = Site::with_records(2);
    let head = fs::read(site.head_path("s")).unwrap();
    site.record("s", 2);
    fs::write(site.head_path("s"), head).unwrap();
    fs::write(site.log_path("s"), site.lines("s").join("\n") + "\n{\"v\":1,\"se").unwrap();
    rotate(&site);
    site.assert_whole();
    assert_eq!(site.shown(&["s"]).len(), 5, "four, and the note of the torn line");
}

#[test]
fn writers_that_began_before_go_on_with_the_new_key() {
    let (site, over) = (Site::with_records(1), AtomicBool::new(false));
    let idle = site.log("idle");
    idle.append(decision("allow", "before")).unwrap();
    let write = |name: &str| {
        let log = site.log(name);
        for number in (0..400).take_while(|_| !over.load(SeqCst)) {
            log.append(decision("allow", "echo")).unwrap();
            site.record(&format!("{name}-{number}"), 1);
        }
    };
    thread::scope(|scope| {
        drop(["a", "b"].map(|name| scope.spawn(move || write(name))));
        let rotations = [(); 3].map(|()| Trail::new(&site.places()).rotate_key());
        over.store(true, SeqCst);
        assert!(rotations.iter().all(Result::is_ok), "{rotations:?}");
    });
    idle.append(decision("allow", "after")).unwrap();
    site.assert_whole();
    assert_eq!(site.shown(&["--decision", "alert"]), [] as [Value; 0]);
}

#[test]
fn heads_that_a_retired_key_sent_away_still_expose_a_rewritten_log() {
    let site = Site::with_records(2);
    let rolled_back = stolen_from(&site);
    site.record("s", 1);
    let heads = site.write("{H}/siem.log", fs::read(site.head_path("s")).unwrap()).display().to_string();
    let keys = rotate(&site);
    assert_eq!(site.findings(&["--heads", &heads]), json!([]));

    // Whoever has the new secret too can also strike the old key from the trail's own list.
    rolled_back.sh(&format!(
        "head -n 1 {} >>{}",
        site.state("audit-state/key").display(),
        rolled_back.state("audit-state/key").display()
    ));
    rotate(&rolled_back);
    rolled_back.sh(&format!("sed -i /retired/d {}", rolled_back.state("audit-state/key").display()));
    assert_eq!(faults(rolled_back.findings(&["--heads", &heads, "--key", &keys])), ["cut_off"]);
}

#[test]
fn a_lost_key_is_not_replaced() {
    let site = Site::with_records(1);
    fs::remove_file(site.state("audit-state/key")).unwrap();
    assert!(site.audit(&["rotate-key"]).stderr.contains("restore it"));
    assert!(!site.state("audit-state/key").exists());
}
