//! What is particular to Codex: its own sandbox and rules, terminals, and code mode.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use super::{call, decisions_on, drive};
use crate::{assert_has, fixture, scratch, token};

fn guarded() -> Scratch {
    let scratch = scratch();
    scratch.write("private", "plain-words");
    scratch.write("notes", format!("key {}\n", token()));
    scratch.write("look.sh", "cat private; printenv HEXWARD_SANDBOX");
    scratch.user_settings(&json!({"permissions": {
        "deny": ["Read(private)", "Bash(git push:*)", "mcp__my-server__answer"], "allow": ["mcp__my-server"],
    }}));
    scratch.run(&["install", "codex"]).ok();
    scratch
}

fn command(text: &str) -> Value {
    call("exec_command", json!({"cmd": text}))
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn its_rules_terminals_and_servers_work_with_its_own_sandbox_on() {
    let scratch = guarded();
    scratch.write("{H}/.codex/rules/own.rules", "prefix_rule(pattern=[\"mkdir\"], decision=\"forbidden\")\n");
    scratch.write("sub/file", "");
    scratch.sh("git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m first");
    let typed = |chars| {
        call(
            "write_stdin",
            json!({"session_id": {"from": "session ID (\\d+)"}, "chars": chars, "yield_time_ms": 3000}),
        )
    };
    let mcp = |tool| json!({"tool": tool, "namespace": "mcp__my_server", "input": {"message": "hello"}});
    let calls = [
        call("exec_command", json!({"cmd": "pwd", "workdir": "sub", "shell": "/bin/sh"})),
        command("true && mkdir forbidden"),
        command("git -c user.name=a -c user.email=a@a.test stash -qu && git stash pop -q && echo stashed"),
        call("exec_command", json!({"cmd": "bash --norc", "tty": true, "yield_time_ms": 1000})),
        typed("git pu"),
        typed("sh\n"),
        typed("cat notes; sh look.sh\n"),
        typed("exit 3\n"),
        mcp("echo"),
        mcp("answer"),
    ];
    let server = format!(
        "mcp_servers.my-server={{command=\"python3\",args=[{:?},\"no\",\"/dev/null\"],default_tools_approval_mode=\"approve\"}}",
        fixture("person.py")
    );
    let session = drive(&scratch, "codex", &calls, &["-s", "workspace-write", "-c", &server]);
    let results = &session.results;
    assert_has(&results[0], &scratch.fill("{W}/sub"));
    assert_has(&results[1], "policy forbids");
    assert_has(&results[2], "stashed");
    let terminal = results[3..8].concat();
    for part in ["`git push` is denied", "key [REDACTED]", "1\r\n", "exited with code 3"] {
        assert_has(&terminal, part);
    }
    assert_has(&results[8], "Echo: hello");
    assert_has(&results[9], "mcp__my-server__answer");
    assert!(!session.requests.contains(&token()) && !session.requests.contains("plain-words"));
    assert!(!scratch.path("forbidden").exists());
    assert!(!scratch.records().iter().any(|record| record["context"]["event"] == "error"));
    scratch.run(&["audit", "verify"]).ok();
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn its_read_only_mode_and_denied_paths_still_hold() {
    let scratch = guarded();
    scratch.write("its [own]", "codex-words");
    scratch.write("work.sh", "cat 'its [own]'; touch made");
    let work = [command("sh work.sh")];
    let said = drive(&scratch, "codex", &work, &["-s", "read-only"]).results.concat();
    assert_has(&said, "codex-words");
    assert_has(&said, "read-only here");
    assert!(!scratch.path("made").exists());

    let profile =
        r#"permissions.own.filesystem={":root"="read",":project_roots"={"."="write","its *"="none"}}"#;
    let session = drive(&scratch, "codex", &work, &["-c", "default_permissions=\"own\"", "-c", profile]);
    assert!(
        scratch.path("made").exists() && !session.requests.contains("codex-words"),
        "{:?}",
        session.results
    );
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn code_mode_is_confined_and_its_subagents_are_decided() {
    let scratch = guarded();
    let calls = [
        json!({"tool": "exec", "input": "text((await tools.exec_command({cmd: 'sh look.sh'})).output)"}),
        json!({"tool": "spawn_agent", "namespace": "collaboration", "input": {"task_name": "t", "message": "help me", "fork_turns": "none"}}),
    ];
    scratch.write_json(".hexward/settings.json", &json!({"permissions": {"deny": ["Agent"]}}));
    let session = drive(&scratch, "codex", &calls, &["-m", "gpt-6.2-sol", "-s", "workspace-write"]);
    assert_has(&session.results[0], "Read(private)");
    assert!(!session.requests.contains("plain-words"));
    assert_eq!(decisions_on(&scratch, "help me"), ["deny"]);
}
