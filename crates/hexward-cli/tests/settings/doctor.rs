//! `hexward doctor` says "ok" only about what is guarded.
#![cfg(target_os = "linux")]

use hexward_testkit::json_lines;

use super::*;

/// The states and messages of the lines about a subject.
fn about(place: &Scratch, subject: &str) -> String {
    let lines = json_lines(&place.run(&["doctor", "--json"]).stdout);
    let lines = lines.iter().filter(|line| line["subject"] == subject);
    lines.map(|line| format!("{}: {}\n", line["state"].as_str().unwrap(), line["message"])).collect()
}

#[test]
fn a_host_is_ok_only_with_a_sandbox_that_works() {
    let place = scratch();
    assert!(about(&place, "Claude Code").starts_with("off"));
    place.run(&["install", "claude", "--without-sandbox"]).ok();
    assert!(about(&place, "Claude Code").starts_with("weak"));
    place.run(&["install", "claude"]).ok();
    assert!(about(&place, "Claude Code").starts_with("ok"));
    place.write(OWN, "{ broken");
    assert!(about(&place, "Claude Code").starts_with("weak"));
}

#[test]
fn what_the_settings_leave_open_is_named() {
    let place = scratch();
    assert_eq!(about(&place, "settings"), "");
    assert!(about(&place, "undo").starts_with("ok") && !about(&place, "limits").starts_with("ok"));
    place.user_settings(&json!({
        "permissions": { "defaultMode": "accept_all", "allow": ["Bash(python *)"], "deny": ["Read(/home/me/key)"] },
        "sandbox": { "excludedCommands": ["docker"], "network": { "allowAllUnixSockets": true, "allowedDomains": ["*"] } },
        "undo": { "enabled": false },
    }));
    place.write_json(OWN, &json!({ "permissions": { "allow": ["Bash(make)"] } }));
    let said = about(&place, "settings");
    for part in
        ["accept_all", "python *", "/home/me/key", "docker", "any socket", "every host", "not trusted"]
    {
        assert!(said.lines().any(|line| line.starts_with("weak") && line.contains(part)), "{part}: {said}");
    }
    assert!(about(&place, "undo").starts_with("off") && !about(&place, "Unix sockets").starts_with("ok"));
}

#[test]
fn a_log_that_cannot_be_written_is_a_fault() {
    let place = scratch();
    place.write("{H}/.local/state/hexward/audit", "");
    assert_eq!(place.run(&["run", "--", "true"]).status, 125);
    assert!(about(&place, "audit").starts_with("broken"));
}
