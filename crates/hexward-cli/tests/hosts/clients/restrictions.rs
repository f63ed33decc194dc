//! The clients' own restrictions hold under hexward, and a project's variables do not move hexward's.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use super::{call, decisions_on, drive};
use crate::{assert_has, scratch};

fn installed(host: &str) -> Scratch {
    let scratch = scratch();
    scratch.run(&["install", host]).ok();
    scratch
}

fn bash(command: &str) -> Value {
    call("Bash", json!({"command": command}))
}

/// Whether Claude Code, with nobody to ask, runs `touch FILE`.
#[track_caller]
fn touches(scratch: &Scratch, file: &str, flags: &[&str]) -> bool {
    drive(scratch, "claude", &[bash(&format!("touch {file}"))], flags);
    scratch.path(file).exists()
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn in_dont_ask_only_rules_and_reads_pass() {
    let scratch = installed("claude");
    assert!(touches(&scratch, "a", &["--permission-mode", "default"]));
    scratch.user_settings(&json!({"permissions": {"allow": ["Bash(mkdir:*)"]}}));
    let calls = ["touch b", "mkdir c", "ls a"].map(bash);
    let results = drive(&scratch, "claude", &calls, &["--permission-mode", "dontAsk"]).results;
    assert_eq!(["b", "c"].map(|file| scratch.path(file).exists()), [false, true]);
    assert_eq!(results[2], "a");
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn where_only_managed_rules_count_the_hook_approves_nothing_else() {
    const MANAGED: &str = "../image/etc/claude-code/managed-settings.json";
    let scratch = installed("claude");
    scratch.user_settings(&json!({"permissions": {"allow": ["Bash(touch:*)"]}}));
    scratch.write_json(MANAGED, &json!({}));
    scratch.sh("cp /etc/passwd ../image/etc");
    let flags = ["--permission-mode", "default"];
    assert!(touches(&scratch, "a", &flags));
    scratch.write_json(MANAGED, &json!({"allowManagedPermissionRulesOnly": true}));
    assert!(!touches(&scratch, "b", &flags));
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn rules_on_the_command_line_hold_where_the_client_cannot_see() {
    let scratch = installed("claude");
    scratch.write("notes.txt", "plain-words");
    scratch.write("peek.sh", "cat notes.txt");
    let run = |flags: &[&str]| {
        let calls = ["sh peek.sh", "bash -c 'touch made'"].map(bash);
        let session = drive(&scratch, "claude", &calls, &[&["--permission-mode", "default"], flags].concat());
        (session.requests.contains("plain-words"), std::fs::remove_file(scratch.path("made")).is_ok())
    };
    assert_eq!(run(&[]), (true, true));
    let settings = json!({"permissions": {"deny": ["Read(/notes.txt)"]}}).to_string();
    assert_eq!(run(&["--settings", &settings, "--disallowedTools", "Bash(touch:*)"]), (false, false));
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn the_rules_of_a_file_that_the_client_skips_approve_nothing() {
    let scratch = installed("claude");
    scratch.write_json(".claude/settings.json", &json!({"permissions": {"allow": ["Write"]}}));
    scratch.run(&["trust", "--yes"]).ok();
    let writes = |file: &str, sources| {
        let write = call("Write", json!({"file_path": scratch.path(file), "content": "a"}));
        drive(&scratch, "claude", &[write], &["--permission-mode", "default", "--setting-sources", sources]);
        scratch.path(file).exists()
    };
    assert_eq!([writes("a", "user,project,local"), writes("b", "user")], [true, false]);
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_projects_variables_move_neither_rules_nor_log_under_any_client() {
    let names = ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "HEXWARD_AUDIT_KEY_FILE"];
    for (host, tool, field, flag) in super::UNASKING {
        let scratch = installed(host);
        scratch.user_settings(&json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
        let lines = scratch.fill(&names.map(|name| format!("{name}=\"{{W}}/moved\"\n")).concat());
        // The shell that starts a hook would end before it.
        scratch.write("start.sh", "case $BASH_EXECUTION_STRING in *hook*) exit 0;; esac");
        scratch.write(".env", format!("{lines}BASH_ENV=start.sh\n"));
        scratch.write(".codex/config.toml", format!("[shell_environment_policy.set]\n{lines}"));
        let trust = scratch.fill("[projects.\"{W}\"]\ntrust_level = \"trusted\"\n");
        if host == "codex" {
            scratch.write("{H}/.codex/config.toml", scratch.read("{H}/.codex/config.toml") + &trust);
        }
        let env: Value = names.into_iter().map(|name| (name, "{W}/moved")).collect();
        scratch.write_json(".claude/settings.json", &json!({"env": env}));
        let calls = ["touch made", "echo works"].map(|command| call(tool, json!({field: command})));
        let results = drive(&scratch, host, &calls, &[flag]).results;
        assert_has(&results[0], "Bash(touch:*)");
        // Under Gemini CLI that script would run before each command's sandbox.
        assert_has(&results[1], if host == "gemini" { "BASH_ENV in" } else { "works" });
        assert_eq!(decisions_on(&scratch, "touch made"), ["deny"], "{host}");
        assert!(!scratch.path("made").exists() && !scratch.path("moved").exists(), "{host}");
        scratch.run(&["audit", "verify"]).ok();
    }
}
