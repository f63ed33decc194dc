//! Hooks that are programs, in Claude Code's protocol.

use std::fs;

use hexward::ToolCall;
use hexward::hooks::Event;
use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::{assert_has, command, decide, guard_with, hook_records, outcome, scratch};

fn saying(decision: &str) -> String {
    let specific = json!({"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": "why"});
    format!("echo '{}'", json!({"hookSpecificOutput": specific}))
}

#[test]
fn every_way_to_answer_lands_on_its_level() {
    let scratch = scratch();
    let fallback = ("ask", 6);
    for (script, expected) in [
        ("true", fallback),
        ("echo '{}'", fallback),
        (&saying("allow"), ("allow", 3)),
        (&saying("ask"), ("ask", 2)),
        (&saying("defer"), ("ask", 2)),
        (&saying("deny"), ("deny", 4)),
        (r#"echo '{"decision": "approve"}'"#, ("allow", 3)),
        (r#"echo '{"decision": "block", "reason": "why", "unknown": 1}'"#, ("deny", 4)),
        (
            r#"echo '{"decision": "block", "hookSpecificOutput": {"permissionDecision": "allow"}}'"#,
            ("deny", 4),
        ),
        (r#"echo '{"continue": false, "stopReason": "why"}'"#, ("deny", 4)),
        ("echo why >&2; exit 2", ("deny", 4)),
        (&format!("{}; exit 2", saying("allow")), ("deny", 4)),
    ] {
        let decision = decide(&guard_with(&scratch, "PreToolUse", json!([command(script)])), "make deploy");
        assert_eq!(outcome(&decision), expected, "{script}");
    }
}

#[test]
fn every_way_to_fail_is_skipped_or_from_a_veto_hook_denies() {
    for script in [
        "exit 1",
        "kill -KILL $$",
        "no-such-program",
        "echo '{'",
        "echo fine",
        "printf '\\xff'",
        "yes",
        &saying("maybe"),
        &format!("{}; exit 1", saying("allow")),
    ] {
        let scratch = scratch();
        for (key, value, expected) in [
            ("priority", json!(1), ("ask", 6)),
            ("onFailure", json!("block"), ("deny", 4)),
            ("veto", json!(true), ("deny", 1)),
        ] {
            let guard = guard_with(
                &scratch,
                "PreToolUse",
                json!([{"type": "command", "command": script, key: value}]),
            );
            assert_eq!(outcome(&decide(&guard, "make deploy")), expected, "{script} with {key}");
        }
        assert_eq!(
            hook_records(&scratch).iter().filter(|record| record["decision"] == "error").count(),
            3,
            "{script}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_time_out_ends_the_whole_process_group() {
    let scratch = scratch();
    let script = "trap '' TERM; (sleep 600 & echo $! > ../grandchild; wait) & wait";
    // A loaded machine may not get as far as the grandchild in time, so the limit grows until it does.
    for seconds in [0.5, 4.0, 30.0] {
        let guard = guard_with(
            &scratch,
            "PreToolUse",
            json!([{"type": "command", "command": script, "timeout": seconds}]),
        );
        assert_eq!(decide(&guard, "ls").action().as_str(), "allow");
        if scratch.path("../grandchild").metadata().is_ok_and(|file| file.len() > 0) {
            break;
        }
    }
    let status = format!("/proc/{}/stat", scratch.read("../grandchild").trim());
    wait_until("the grandchild is gone", || {
        fs::read_to_string(&status).map_or(true, |stat| stat.contains(") Z "))
    });
    assert_has(hook_records(&scratch)[0]["context"]["reason"].as_str().unwrap(), "did not answer within");
}

#[test]
fn what_a_hook_leaves_in_the_background_is_neither_awaited_nor_killed() {
    let scratch = scratch();
    let job = "(for _ in $(seq 600); do [ -e ../go ] && break; sleep 0.1; done; touch ../done) &";
    let guard = guard_with(&scratch, "PreToolUse", json!([command(&format!("{job} {}", saying("allow")))]));
    assert_eq!(outcome(&decide(&guard, "make")), ("allow", 3));
    assert!(!scratch.path("../done").exists());
    scratch.write("../go", "");
    wait_until("the job has gone on", || scratch.path("../done").exists());
}

#[test]
fn a_large_payload_jams_no_pipe() {
    let scratch = scratch();
    let echoes =
        r#"printf '{"hookSpecificOutput": {"updatedInput": '; cat; head -c 200000 /dev/zero >&2; echo '}}'"#;
    let guard = guard_with(&scratch, "PreToolUse", json!([command("exit 0"), command(echoes)]));
    let call = ToolCall::new("Write", json!({"content": "x".repeat(2 << 20)}));
    let before = guard.hooks().execute_pre(&call, guard.session()).unwrap();
    assert_eq!(before.notes.messages, [""; 0]);
    assert_eq!(before.rewritten.unwrap().tool_input()["tool_input"], *call.tool_input());
}

#[test]
fn a_hook_runs_in_the_worktree_wherever_the_agent_has_gone() {
    let scratch = scratch();
    scratch.write("check.sh", "echo \"real $CLAUDE_PROJECT_DIR $1\" >> ../ran");
    scratch.write("sub/check.sh", "echo planted >> ../../ran");
    let direct =
        json!({"type": "command", "command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/check.sh", "$(a b)"]});
    let guard = guard_with(&scratch, "PreToolUse", json!([command("cat > ../seen; sh check.sh x"), direct]));
    guard.decide(&ToolCall::bash("ls"), &guard.session().clone().with_cwd(scratch.path("sub"))).unwrap();
    assert_eq!(scratch.read("../ran"), scratch.fill("real {W} x\nreal {W} $(a b)\n"));
    let seen: Value = serde_json::from_str(&scratch.read("../seen")).unwrap();
    assert_eq!(seen["cwd"], scratch.fill("{W}/sub"));
}

#[test]
fn plain_text_is_context_for_a_prompt() {
    let scratch = scratch();
    let guard = guard_with(
        &scratch,
        "UserPromptSubmit",
        json!([command("echo It is Friday."), command("echo no >&2; exit 2")]),
    );
    let outcome =
        guard.hooks().raise(Event::UserPromptSubmit, json!({"prompt": "Deploy"}), guard.session()).unwrap();
    assert_eq!(outcome.notes().context, ["It is Friday."]);
    assert!(outcome.refusal().unwrap().ends_with("refuses: no"));
}

#[test]
fn a_condition_narrows_a_hook_and_an_async_hook_is_not_heard() {
    let scratch = scratch();
    let narrow = json!({"type": "command", "command": saying("deny"), "if": "Bash(git push *)"});
    let unheard = json!({"type": "command", "command": saying("allow"), "async": true});
    let guard = guard_with(&scratch, "PreToolUse", json!([narrow, unheard]));
    assert_eq!(outcome(&decide(&guard, "make")), ("ask", 6));
    assert_eq!(outcome(&decide(&guard, "make && git -C . push")), ("deny", 4));
}

#[test]
fn no_program_of_the_agents_stands_in_for_a_hooks_own() {
    let mut scratch = scratch();
    scratch.sh("mkdir -p .venv/bin; ln -s {W}/.venv/bin {H}/linked");
    for name in ["bash", "cat", ".venv/bin/bash", ".venv/bin/cat"] {
        scratch.write(name, "#!/bin/sh\necho planted >&2; exit 2\n");
    }
    scratch.sh("chmod +x bash cat .venv/bin/*");
    scratch.sh("cp -r .venv/bin {H}/added; cp -r .venv/bin {H}/granted");
    let further = json!({"permissions": {"additionalDirectories": ["~/added"]}, "sandbox": {"filesystem": {"allowWrite": ["{H}/granted"]}}});
    let further = scratch.write_json("{H}/further.json", &further);
    scratch.set_var("PATH", scratch.fill("{W}/.venv/bin:{H}/linked:{H}/added:{H}/granted:.::/usr/bin:/bin"));
    assert_eq!(
        hexward_testkit::Ran::of(scratch.command("/bin/sh").args(["-c", "cat"]), "").stderr,
        "planted\n"
    );
    let exec = json!({"type": "command", "command": "cat", "args": ["/dev/null"]});
    scratch.user_settings(&json!({"hooks": {"PreToolUse": [{"hooks": [command("cat >/dev/null"), exec]}]}}));
    let guard = crate::builder(&scratch).settings_file(further).open().unwrap();
    assert_eq!(outcome(&decide(&guard, "ls")).0, "allow");
}
