//! Each of the 26 events is raised by the code that owns it, and reaches a command in the settings.

use hexward::hooks::Event;
use hexward::{Guard, Mode};
use hexward_testkit::{Ran, Scratch, json_lines, wait_until};
use serde_json::{Map, Value, json};

use crate::{assert_has, builder, command, scratch};

/// Settings with a hook on every event that notes its payload, and whatever else is given.
fn listen(scratch: &Scratch, mut settings: Value) {
    let noting = json!([{"hooks": [command("cat >> ../events")]}]);
    settings["hooks"] =
        Event::ALL.iter().map(|event| (event.to_string(), noting.clone())).collect::<Map<_, _>>().into();
    scratch.user_settings(&settings);
}

/// The payloads since the last look.
fn heard(scratch: &Scratch) -> Vec<Value> {
    let payloads = json_lines(&scratch.read("../events"));
    scratch.write("../events", "");
    payloads
}

/// Each payload's event, with what its matcher would see.
fn names(payloads: &[Value]) -> Vec<String> {
    let name = |payload: &Value| {
        let event = payload["hook_event_name"].as_str().unwrap();
        let subject = ["tool_name", "notification_type", "agent_type", "name", "source", "reason"];
        match subject.iter().find_map(|key| payload[key].as_str()) {
            Some(subject) => format!("{event} {subject}"),
            None => event.to_owned(),
        }
    };
    payloads.iter().map(name).collect()
}

fn sandboxed(scratch: &Scratch) -> Guard {
    builder(scratch).sandboxed(true).mode(Mode::AcceptEdits).session("one".parse().unwrap()).open().unwrap()
}

#[test]
fn the_file_tools_raise_their_events_and_the_audit_events() {
    let scratch = scratch();
    listen(&scratch, json!({}));
    let guard = sandboxed(&scratch);
    guard.write("a.txt", "one").unwrap();
    guard.edit("a.txt", "one", "two").unwrap();
    guard.read("a.txt").unwrap();
    let around =
        |tool| ["PreToolUse", "PermissionGranted", "PostToolUse"].map(|event| format!("{event} {tool}"));
    let payloads = heard(&scratch);
    assert_eq!(names(&payloads), ["Write", "Edit", "Read"].map(around).concat());
    assert_eq!(payloads[8]["tool_response"]["file"]["content"], "two");

    guard.write(".claude/settings.json", "{}").unwrap_err();
    // An alert's hooks run beside the call, so it may be heard before or after the denial.
    wait_until("the alert is heard", || scratch.read("../events").matches('\n').count() == 3);
    let mut payloads = heard(&scratch);
    payloads[1..].sort_by_key(|payload| payload["hook_event_name"].to_string());
    assert_eq!(names(&payloads), ["PreToolUse Write", "Notification alert", "PermissionDenied Write"]);
    assert_eq!(payloads[2]["level"], 0);
}

#[test]
fn a_command_raises_the_tool_audit_and_sandbox_events() {
    let scratch = scratch();
    listen(&scratch, json!({}));
    assert_eq!(scratch.run(&["run", "--session", "one", "--", "sh", "-c", "touch made; exit 3"]).status, 3);
    let payloads = heard(&scratch);
    let expected = [
        "PreToolUse Bash",
        "YOLOOverride Bash",
        "PermissionGranted Bash",
        "PreSandboxExec",
        "PostSandboxExec",
        "PostToolUse Bash",
    ];
    assert_eq!(names(&payloads), expected);
    assert_eq!(payloads[1]["classifier"]["verdict"], "safe");
    assert_has(payloads[3]["command"].as_str().unwrap(), "touch made");
    assert_eq!(payloads[4]["exit_code"], 3);
}

#[test]
fn a_hook_can_keep_a_command_out_of_the_sandbox() {
    let scratch = scratch();
    let refusing = json!([{"matcher": "^touch kept", "hooks": [command("echo not today >&2; exit 2")]}]);
    scratch.user_settings(&json!({"hooks": {"PreSandboxExec": refusing}}));
    scratch.run(&["run", "--", "touch", "made"]).ok();
    let ran = scratch.run(&["run", "--", "touch", "kept-out"]);
    assert_eq!(ran.status, 126);
    assert_has(&ran.stderr, "not today");
    assert_eq!((scratch.path("made").exists(), scratch.path("kept-out").exists()), (true, false));
}

#[test]
fn a_failing_sandbox_raises_its_error() {
    let scratch = scratch();
    listen(&scratch, json!({}));
    scratch.write("{H}/.cache/hexward/tmp", "a file in the folder's place");
    let ran = scratch.run(&["run", "--session", "one", "--", "true"]);
    assert_eq!(ran.status, 125, "{ran:?}");
    assert!(names(&heard(&scratch)).contains(&"SandboxError".to_owned()), "{ran:?}");
    assert!(!ran.stderr.contains(scratch.home.to_str().unwrap()), "{ran:?}");
}

#[test]
fn a_credential_is_asked_for_and_can_be_refused() {
    let mut scratch = scratch();
    scratch.set_var("API_TOKEN", "the-real-value-0123");
    let credentials =
        json!({"envVars": [{"name": "API_TOKEN", "mode": "mask", "injectHosts": ["api.test"]}]});
    let sandbox = json!({"network": {"allowedDomains": ["api.test"]}, "credentials": credentials});
    let stand_in =
        || scratch.run(&["run", "--", "python3", "-c", "import os; print(len(os.getenv('API_TOKEN', '')))"]);
    listen(&scratch, json!({"sandbox": sandbox, "permissions": {"allow": ["Bash(python3:*)"]}}));
    assert_ne!(stand_in().ok(), "0\n");
    let payloads = heard(&scratch);
    let request = payloads.iter().find(|payload| payload["hook_event_name"] == "CredentialRequest").unwrap();
    assert_eq!(request["name"], "API_TOKEN");
    assert!(!json!(payloads).to_string().contains("the-real-value"));

    let refusing = json!({"CredentialRequest": [{"matcher": "API_TOKEN", "hooks": [command("echo not today >&2; exit 2")]}]});
    scratch.user_settings(
        &json!({"sandbox": sandbox, "permissions": {"allow": ["Bash(python3:*)"]}, "hooks": refusing}),
    );
    let ran = stand_in();
    assert_has(&ran.stderr, "not today");
    assert!(matches!(ran.stdout.as_str(), "" | "0\n"), "{ran:?}");
}

const LIFE_CYCLE: [&str; 9] = [
    "SessionStart startup",
    "UserPromptSubmit",
    "SubagentStart Explore",
    "SubagentStop Explore",
    "Stop turn_end",
    "Idle",
    "Stop session_end",
    "SessionStart resume",
    "Resume resume",
];

#[test]
fn the_library_raises_the_interaction_and_life_cycle_events() {
    let scratch = scratch();
    listen(&scratch, json!({}));
    let guard = sandboxed(&scratch);
    guard.start_session().unwrap();
    guard.submit_prompt("hello").unwrap();
    guard.start_subagent("a1", "Explore").unwrap();
    guard.stop_subagent("a1", "Explore").unwrap();
    guard.end_turn(false).unwrap();
    guard.end_session().unwrap();
    sandboxed(&scratch).start_session().unwrap();
    assert_eq!(names(&heard(&scratch)), LIFE_CYCLE);
}

#[test]
fn the_hosts_raise_them_too() {
    let scratch = scratch();
    listen(&scratch, json!({}));
    let send = |host, event, mut payload: Value| {
        payload["hook_event_name"] = Value::from(event);
        payload["session_id"] = "one".into();
        payload["cwd"] = json!(scratch.work);
        Ran::of(scratch.hexward().args(["hook", host]), payload.to_string()).ok();
    };
    for (host, prompt, stop) in [
        ("claude", "UserPromptSubmit", "Stop"),
        ("codex", "UserPromptSubmit", "Stop"),
        ("gemini", "BeforeAgent", "AfterAgent"),
    ] {
        send(host, "SessionStart", json!({"source": "startup"}));
        send(host, prompt, json!({"prompt": "hello"}));
        send(host, stop, json!({}));
        send(host, "SessionEnd", json!({"reason": "other"}));
        send(host, "SessionStart", json!({"source": "resume"}));
        let expected: Vec<_> =
            LIFE_CYCLE.into_iter().filter(|name| !name.starts_with("Subagent") && *name != "Idle").collect();
        assert_eq!(names(&heard(&scratch)), expected, "{host}");
    }
    send("claude", "SubagentStart", json!({"agent_type": "Explore"}));
    send("claude", "SubagentStop", json!({"agent_type": "Explore"}));
    send("claude", "Notification", json!({"notification_type": "idle_prompt"}));
    send("gemini", "Notification", json!({"notification_type": "ToolPermission"}));
    let expected = [
        "SubagentStart Explore",
        "SubagentStop Explore",
        "Notification idle_prompt",
        "Idle idle_prompt",
        "Notification ToolPermission",
    ];
    assert_eq!(names(&heard(&scratch)), expected);
}

#[test]
fn plug_ins_raise_the_three_slots_and_cannot_pass_one_off_as_another_event() {
    let scratch = scratch();
    listen(&scratch, json!({}));
    scratch.run(&["hooks", "raise", "Extension1", "a"]).ok();
    let guard = sandboxed(&scratch);
    guard
        .hooks()
        .raise(Event::Extension2, json!({"name": "b", "hook_event_name": "Stop"}), guard.session())
        .unwrap();
    guard.hooks().raise(Event::Extension3, json!({"name": "c"}), guard.session()).unwrap();
    assert_eq!(names(&heard(&scratch)), ["Extension1 a", "Extension2 b", "Extension3 c"]);
}
