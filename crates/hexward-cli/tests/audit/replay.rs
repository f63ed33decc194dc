//! `audit replay`.

use hexward::audit::{Event, Layer};
use hexward_testkit::json_lines;
use serde_json::{Value, json};

use crate::site::{Site, decision};

/// Each call's outcome, with its action now or the reason why it has none.
fn replayed(site: &Site, args: &[&str]) -> Vec<String> {
    let lines = json_lines(&site.audit(&[&["replay", "--json"], args].concat()).ok());
    let brief = |line: &Value| {
        let detail = line["now"]["action"].as_str().or(line["why_not"].as_str()).unwrap();
        format!("{} {detail}", line["outcome"].as_str().unwrap())
    };
    lines.iter().map(brief).collect()
}

fn decide(site: &Site, command: &str) {
    site.claude("PreToolUse", "Bash", &json!({"command": command}));
}

#[test]
fn a_changed_policy_shows_which_decisions_would_differ() {
    let site = Site::new();
    ["ls", "make", "pwd"].into_iter().for_each(|command| decide(&site, command));
    assert_eq!(replayed(&site, &[]), ["same allow", "same ask", "same allow"]);

    let draft = json!({"permissions": {"allow": ["Bash(make)"], "deny": ["Bash(ls)"]}});
    site.write_json("../draft.json", &draft);
    let differences = ["differs deny", "differs allow", "same allow"];
    assert_eq!(replayed(&site, &["s", "--settings", "../draft.json"]), differences);
    assert_eq!(replayed(&site, &["--mode", "plan"]), ["same allow", "differs deny", "same allow"]);
    site.user_settings(&draft);
    let before = site.records();
    let shown = site.audit(&["replay"]).ok();
    for part in [
        "allow -> deny   Bash        ls",
        "denied by the rule Bash(ls)",
        "3 calls: 2 would differ, 1 would not",
    ] {
        assert!(shown.contains(part) && !shown.contains("pwd"), "{part}: {shown}");
    }
    assert_eq!(site.records(), before);
    assert_eq!(site.audit(&["replay", "--settings", "missing.json"]).status, 125);
    assert!(site.audit(&["replay", "other"]).stderr.contains("no session called other"));
}

#[test]
fn no_hook_runs_and_its_old_answer_counts() {
    let site = Site::new();
    let hook = json!({"type": "command", "command": "echo >>{H}/ran; exit 2"});
    site.user_settings(&json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}));
    decide(&site, "ls");
    assert_eq!(replayed(&site, &[]), ["same deny"]);
    assert_eq!(site.read("{H}/ran"), "\n");
}

#[test]
fn a_call_that_the_log_does_not_hold_whole_is_named() {
    let site = Site::new();
    decide(&site, &format!("echo ghp_{}", "a1B2c3D4e5F6".repeat(3)));
    decide(&site, &format!("echo {}", "long ".repeat(10_000)));
    site.claude("PreToolUse", "Write", &json!({"file_path": "a", "content": "long ".repeat(10_000)}));
    site.log("s").append(decision("allow", "ls")).unwrap();
    let expected = [
        "not_replayed a part of it is redacted in the log",
        "not_replayed it is cut short in the log",
        "same ask",
        "not_replayed its record does not hold the whole call",
    ];
    assert_eq!(replayed(&site, &["s"]), expected);
    assert!(site.audit(&["replay", "s"]).ok().contains("3 cannot be replayed"));
}

#[test]
fn a_project_that_is_gone_is_not_guessed_at() {
    let site = Site::new();
    let context = json!({
        "kind": "decision", "tool": "Bash", "input": {"command": "ls"}, "cwd": site.root.join("gone"),
        "mode": "default", "sandboxed": true, "chain": [],
    });
    site.log("s").append(Event::new(Layer::Permission, "allow", context)).unwrap();
    assert_eq!(replayed(&site, &["s"]), ["not_replayed its project's folder is gone"]);
    assert_eq!(replayed(&site, &[]), [""; 0]);
}
