//! `audit list` and `audit show`.

use std::fs::{self, File};

use hexward::audit::{Event, Layer};
use hexward_testkit::{json_lines, wait_until};
use serde_json::json;

use crate::site::{HEXWARD, Running, Site, decision};

#[test]
fn show_says_what_ran_and_which_rule_decided() {
    let site = Site::new();
    site.user_settings(&json!({"permissions": {"deny": ["Read(.env)"]}}));
    site.write(".env", "A=1");
    site.run(&["run", "--", "echo", "hello"]).ok();
    assert_eq!(site.run(&["run", "--", "cat", ".env"]).status, 126);
    let shown = site.audit(&["show"]).ok();
    let line = |words: [&str; 3]| shown.lines().position(|line| words.iter().all(|word| line.contains(word)));
    assert!(
        line(["allow", "Bash", "echo hello"]).unwrap()
            < line(["deny", "cat .env", "level 1, Read(.env)"]).unwrap()
    );
    let chain = site.audit(&["show", "--verbose", "--decision", "deny"]).ok();
    assert!((0..7).all(|level| chain.contains(&format!("  level {level}  "))), "{chain}");
    site.assert_whole();
}

#[test]
fn filters_choose_by_time_tool_decision_layer_and_session() {
    let site = Site::with_records(2);
    let log = site.log("z");
    log.append(decision("deny", "rm x")).unwrap();
    log.append(Event::new(Layer::Permission, "ask", json!({"kind": "decision", "tool": "Edit"}))).unwrap();
    log.append(Event::new(Layer::Network, "deny", json!({"kind": "network", "host": "a.test", "port": 443})))
        .unwrap();
    let split = site.shown(&["z"])[0]["timestamp"].as_str().unwrap().to_owned();
    for (args, count) in [
        (&[][..], 7),
        (&["s", "other"], 4),
        (&["--tool", "edit"], 1),
        (&["--decision", "deny,ask"], 3),
        (&["--decision", "deny", "--layer", "network"], 1),
        (&["--since", &split], 3),
        (&["--until", &split], 4),
        (&["--since", "1h"], 7),
        (&["--until", "2020-01-01"], 0),
    ] {
        assert_eq!(site.shown(args).len(), count, "{args:?}");
    }
    assert!(site.audit(&["show", "--since", "soon"]).stderr.contains("such as 30m"));
    assert!(site.audit(&["show", "../x"]).stderr.contains("no session called ../x"));
}

#[test]
fn list_sums_each_session_up_in_the_order_of_their_starts() {
    let site = Site::with_records(2);
    let log = site.log("s");
    log.append(decision("deny", "rm x")).unwrap();
    log.end().unwrap();
    let rows = json_lines(&site.audit(&["list", "--json"]).ok());
    let brief =
        |row: &serde_json::Value| json!([row["session_id"], row["allowed"], row["denied"], row["ended"]]);
    assert_eq!(
        rows.iter().map(brief).collect::<Vec<_>>(),
        [json!(["s", 2, 1, true]), json!(["other", 2, 0, false])]
    );
    assert_eq!(site.audit(&["list"]).ok().lines().count(), 3);
}

#[test]
fn follow_shows_new_records_and_new_sessions_once() {
    let site = Site::with_records(1);
    let output = File::create(site.path("followed")).unwrap();
    let _follower =
        Running(site.hexward().args(["audit", "show", "--follow", "--json"]).stdout(output).spawn().unwrap());
    let count = || site.read("followed").matches('\n').count();
    wait_until("the old records are shown", || count() == 3);
    site.record("s", 1);
    site.record("new", 1);
    wait_until("the new records are shown", || count() >= 5);
    assert_eq!(
        json_lines(&site.read("followed")).iter().map(|record| record["seq"].clone()).collect::<Vec<_>>(),
        [1, 1, 2, 2, 1]
    );
}

#[test]
fn a_corrupt_or_foreign_file_is_named_and_the_rest_is_read() {
    let site = Site::with_records(3);
    fs::write(site.state("audit/notes.txt"), "hello").unwrap();
    assert!(site.audit(&["verify"]).ok().contains("notes.txt: this is not a hexward audit log"));
    fs::write(site.log_path("binary"), [0xff, 0, 0xfe]).unwrap();
    fs::create_dir(site.log_path("folder")).unwrap();
    site.sh("mkfifo {H}/.local/state/hexward/audit/pipe.jsonl");
    site.change("s", |lines| lines[1] = "garbage".to_owned());
    for command in ["show", "list", "export", "report", "verify"] {
        let ran = site.audit(&[command]);
        let said = if command == "verify" { &ran.stdout } else { &ran.stderr };
        for name in ["notes.txt", "binary.jsonl", "folder.jsonl", "pipe.jsonl", "s.jsonl:2"] {
            assert!(said.contains(name), "{command} names {name}: {ran:#?}");
        }
        assert_eq!(ran.status, i32::from(command == "verify"));
    }
    assert_eq!(site.shown(&[]).iter().filter(|record| record["layer"] == "permission").count(), 4);
}

#[test]
fn an_empty_trail_broken_settings_and_a_closed_pipe_are_no_trouble() {
    let site = Site::new();
    assert_eq!(site.audit(&["verify"]).ok(), "whole: 0 records in 0 sessions\n");
    for command in ["show", "list", "export", "prune"] {
        site.audit(&[command]).ok();
    }
    assert!(!site.state("audit").exists());
    site.log("s").append_all((0..2000).map(|_| decision("allow", &"long ".repeat(30)))).unwrap();
    site.write("{H}/.config/hexward/settings.json", "{ broken");
    for command in ["show", "export --format csv", "export --format bundle", "report"] {
        assert_eq!(
            site.sh(&format!("'{HEXWARD}' audit {command} 2>errors | head -c 1 >/dev/null; cat errors")),
            ""
        );
    }
    site.assert_whole();
}

#[test]
#[cfg(target_os = "linux")]
fn show_has_one_line_for_each_call_unless_asked_for_more() {
    let site = Site::new();
    site.write("work.sh", "touch made /usr/a /usr/b; exit 3");
    for command in [&["sh", "work.sh"][..], &["git", "push"], &["ls"]] {
        site.run(&[&["run", "--session", "s", "--"], command].concat());
    }
    let shown = site.audit(&["show"]).ok();
    let [_, work, push, list] = shown.lines().collect::<Vec<_>>()[..] else { panic!("{shown}") };
    for part in ["sh work.sh", "exit 3", "refused /usr/a and 1 more", "1 created (call "] {
        assert!(work.contains(part), "{part}: {shown}");
    }
    assert!(
        push.contains("nobody to ask") && list.contains("exit 0") && !list.contains("created"),
        "{shown}"
    );
    assert_eq!(site.audit(&["show", "--tool", "bash"]).ok(), shown);
    assert_eq!(site.audit(&["show", "--tool", "Edit"]).ok(), "");
    assert!(site.audit(&["show", "--all"]).ok().lines().count() > site.shown(&[]).len());
    assert!(site.audit(&["show", "--decision", "deny"]).ok().contains("/usr/b"));
}
