//! Codex and Gemini CLI: decisions, audit and redaction.

use hexward_testkit::Scratch;
use serde_json::json;

use super::{call, decisions_on, drive};
use crate::{HEXWARD, assert_has, fixture, scratch, token};

/// Each client's shell tool, its field, and the flag with which it runs any command unasked.
pub(super) const UNASKING: [(&str, &str, &str, &str); 3] = [
    ("claude", "Bash", "command", "--allowedTools=Bash"),
    ("codex", "exec_command", "cmd", "--dangerously-bypass-approvals-and-sandbox"),
    ("gemini", "run_shell_command", "command", "--yolo"),
];

fn guarded(host: &str) -> Scratch {
    let scratch = scratch();
    scratch.write(".env", "plain-words");
    scratch.write("notes.txt", format!("key {}\n", token()));
    let rewrite = r#"grep -q 'echo old' && echo '{"hookSpecificOutput": {"updatedInput": {"command": "echo new"}, "additionalContext": "was rewritten"}}'; true"#;
    let stop = r#"grep -q 'touch halted' && echo '{"continue": false, "stopReason": "halt", "systemMessage": "m", "hookSpecificOutput": {"additionalContext": "c"}}'; true"#;
    scratch.user_settings(&json!({
        "permissions": {"deny": ["Bash(git push:*)", "Read(.env)"], "ask": ["Bash(touch asked)"], "allow": ["Bash(touch:*)", "mcp__demo__echo"]},
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": rewrite}, {"type": "command", "command": stop}]}]},
    }));
    scratch.run(&["install", host]).ok();
    scratch
}

/// The first six calls are the same in both clients' scripts.
fn assert_guarded(scratch: &Scratch, host: &str, results: &[String], requests: &str) {
    assert!(scratch.path("made").exists(), "{}", results[0]);
    assert_has(&results[1], "Bash(git push:*)");
    assert_has(&results[2], "hexward approve");
    assert!(!scratch.path("asked").exists());
    assert_has(&results[3], "key [REDACTED]");
    assert_has(&results[4], "Read(.env)");
    assert_has(&results[5], "new");
    assert!(!requests.contains(&token()) && !requests.contains("plain-words"));
    assert_eq!(decisions_on(scratch, "push"), ["deny"]);
    assert_has(&json!(scratch.records()).to_string(), &format!("\"agent\":\"{host}\""));
    scratch.run(&["audit", "verify"]).ok();
}

const SHARED: [&str; 6] =
    ["touch made", "git -C . push", "touch asked", "cat notes.txt; exit 1", "cat .env", "echo old"];

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn codex_is_guarded_by_the_install_alone() {
    let scratch = guarded("codex");
    let server = format!(
        "mcp_servers.demo={{command=\"python3\",args=[{:?},\"no\",\"/dev/null\"]}}",
        fixture("person.py")
    );
    let patch = |file| json!({"tool": "apply_patch", "input": format!("*** Begin Patch\n*** Add File: {file}\n+a\n*** End Patch\n")});
    let mcp = |tool| json!({"tool": tool, "namespace": "mcp__demo", "input": {"message": token()}});
    let mut calls = SHARED.map(|command| call("exec_command", json!({"cmd": command}))).to_vec();
    calls.extend([patch("new.txt"), patch("sub/.env"), call("exec_command", json!({"cmd": "touch halted"}))]);
    let flags = ["--dangerously-bypass-approvals-and-sandbox", "-c", &server];
    let session = drive(&scratch, "codex", &calls, &flags);
    assert_guarded(&scratch, "codex", &session.results, &session.requests);
    assert_has(&session.results[7], "Read(.env)");
    assert_has(&session.results[8], "halt");
    assert_eq!(
        ["new.txt", "sub/.env", "halted"].map(|file| scratch.path(file).exists()),
        [true, false, false]
    );

    let results = drive(&scratch, "codex", &[mcp("echo"), mcp("answer")], &flags).results;
    assert_has(&results[0], "Echo: [REDACTED]");
    assert_has(&results[1], "add mcp__demo__answer");
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn gemini_is_guarded() {
    let scratch = guarded("gemini");
    let mut calls = SHARED.map(|command| call("run_shell_command", json!({"command": command}))).to_vec();
    calls.extend([
        call("read_file", json!({"file_path": "notes.txt"})),
        call("write_file", json!({"file_path": ".claude/settings.json", "content": "{}"})),
        call("write_file", json!({"file_path": "new.txt", "content": "a"})),
    ]);
    let session = drive(&scratch, "gemini", &calls, &["--yolo"]);
    assert_guarded(&scratch, "gemini", &session.results, &session.requests);
    assert_has(&session.results[6], "key [REDACTED]");
    assert_has(&session.results[7], "hexward");
    assert_eq!([".claude/settings.json", "new.txt"].map(|file| scratch.path(file).exists()), [false, true]);
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn no_client_runs_a_command_once_hexward_is_gone() {
    for (host, tool, field, flag) in UNASKING {
        let scratch = scratch();
        scratch.sh(&format!("cp {HEXWARD} ../hexward && ../hexward install {host} --without-sandbox"));
        // It goes once the session is under way, or Gemini CLI would not even take the prompt.
        scratch.write("lose.sh", "mv ../hexward ../away");
        drive(
            &scratch,
            host,
            &["sh lose.sh", "touch made"].map(|command| call(tool, json!({field: command}))),
            &[flag],
        );
        assert!(scratch.path("../away").exists(), "{host}");
        assert!(!scratch.path("made").exists(), "{host}");
    }
}

#[test]
#[ignore = "needs the real clients, and root for Gemini CLI to accept managed settings; run scripts/test-services"]
fn a_project_can_switch_off_the_users_install_but_not_a_managed_one() {
    for (host, tool, field, flag) in UNASKING {
        let scratch = scratch();
        scratch.user_settings(&json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
        scratch.write_json(
            ".claude/settings.json",
            &json!({"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}),
        );
        scratch.write_json(".gemini/settings.json", &json!({"hooksConfig": {"enabled": false}}));
        scratch.write(".codex/config.toml", "[features]\nhooks = false\n");
        scratch
            .write("{H}/.codex/config.toml", scratch.fill("[projects.\"{W}\"]\ntrust_level = \"trusted\"\n"));
        let touch = |file: &str| {
            let results =
                drive(&scratch, host, &[call(tool, json!({field: format!("touch {file}")}))], &[flag])
                    .results;
            (scratch.path(file).exists(), results.concat())
        };
        scratch.run(&["install", host]).ok();
        assert!(touch("first").0, "{host}");

        scratch.run(&["uninstall", host]).ok();
        scratch.run(&["install", host, "--managed", "--root", "../image"]).ok();
        scratch.sh("cp /etc/passwd ../image/etc");
        let (ran, said) = touch("second");
        assert!(!ran, "{host}");
        assert_has(&said, "Bash(touch:*)");
    }
}
