//! A hook that fails is skipped, and its owner hears of it.

use hexward_testkit::{Ran, Scratch};
use serde_json::json;

fn with_failing_hook(event: &str) -> Scratch {
    let place = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    let hook = json!({ "type": "command", "command": "exit 7" });
    place.user_settings(&json!({ "hooks": { event: [{ "hooks": [hook] }] } }));
    place
}

#[test]
fn run_says_so_once_whatever_the_event() {
    for event in [
        "SessionStart",
        "PreToolUse",
        "PermissionGranted",
        "PreSandboxExec",
        "PostSandboxExec",
        "PostToolUse",
    ] {
        let ran = with_failing_hook(event).run(&["run", "--", "true"]);
        let expected =
            format!("hexward: The {event} hook `exit 7` was skipped: it ended with exit status: 7\n");
        assert_eq!((ran.status, ran.stderr), (0, expected));
    }
}

#[test]
fn a_host_shows_it_to_the_person() {
    for event in ["PreToolUse", "PermissionGranted"] {
        let place = with_failing_hook(event);
        let payload = json!({
            "hook_event_name": "PreToolUse", "session_id": "s", "cwd": place.work,
            "tool_name": "Bash", "tool_input": { "command": "ls" },
        });
        let answer = Ran::of(place.hexward().args(["hook", "claude"]), payload.to_string()).ok();
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(answer["systemMessage"].as_str().unwrap().matches("was skipped").count(), 1, "{answer}");
    }
}
