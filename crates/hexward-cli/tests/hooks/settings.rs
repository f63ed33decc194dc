//! Hooks in settings files: loading, trust, the programs that they run, and `hexward hooks`.

use hexward::hooks::{Event, Hook, Reply};
use hexward::{Action, ToolCall};
use serde_json::{Value, json};

use crate::{assert_has, builder, command, decide, guard_with, open, outcome, scratch};

fn before(handlers: Value) -> Value {
    json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": handlers}]}})
}

#[test]
fn a_hook_that_cannot_be_understood_is_an_error_with_its_place() {
    let scratch = scratch();
    for (settings, complaint) in [
        (json!({"hooks": {"PreTooluse": []}}), "did you mean `PreToolUse`"),
        (json!({"hooks": {"SessionEnd": []}}), "`Stop` with the matcher `session_end`"),
        (json!({"hooks": {"Stop": [{"matcher": "(", "hooks": []}]}}), "not a regular expression"),
        (before(json!([{"type": "command", "command": "true", "vetoe": true}])), "vetoe"),
        (before(json!([{"type": "prompt"}])), "expected one of `command`, `http`, `wasm`"),
        (before(json!([{"type": "command"}])), "needs a `command`"),
        (before(json!([{"type": "http", "url": "file:///a"}])), "http://"),
        (before(json!([{"type": "command", "command": "true", "timeout": -1}])), "`timeout`"),
        (before(json!([{"type": "command", "command": "true", "async": true, "veto": true}])), "`async`"),
    ] {
        scratch.user_settings(&settings);
        let error = builder(&scratch).open().err().unwrap().to_string();
        assert_has(&error, complaint);
        assert_has(&error, "hexward/settings.json:");
    }
}

#[test]
fn a_reload_swaps_the_hooks_of_settings_and_keeps_the_registered() {
    let scratch = scratch();
    let mut guard = guard_with(&scratch, "PreToolUse", json!([command("exit 2")]));
    guard.hooks().register_hook(Event::PreToolUse, Hook::callback("mine", |_| Reply::pass()));
    let names = |guard: &hexward::Guard| -> Vec<String> {
        guard.hooks().list_hooks(Event::PreToolUse).into_iter().map(|hook| hook.name).collect()
    };
    scratch.user_settings(&before(json!([{"type": "command"}])));
    assert!(guard.reload().is_err());
    assert_eq!(decide(&guard, "ls").action(), Action::Deny);

    scratch.user_settings(&before(json!([command("true")])));
    guard.reload().unwrap();
    assert_eq!(names(&guard), ["true", "mine"]);
    assert_eq!(decide(&guard, "ls").action(), Action::Allow);
}

#[test]
fn neither_a_hosts_hooks_nor_an_untrusted_projects_are_run() {
    let scratch = scratch();
    scratch.write_json("{H}/.claude/settings.json", &before(json!([command("touch ../hosts")])));
    scratch.write_json(".hexward/settings.json", &before(json!([command("touch ../projects")])));
    let ran = || {
        scratch.run(&["check", "--", "ls"]);
        (scratch.path("../hosts").exists(), scratch.path("../projects").exists())
    };
    assert_eq!(ran(), (false, false));
    scratch.run(&["trust", "--yes"]).ok();
    assert_eq!(ran(), (false, true));
    assert_eq!(scratch.records(), [Value::Null; 0], "a check records nothing");
}

#[test]
fn a_hook_that_was_taken_out_of_a_pinned_file_can_still_refuse_but_not_approve() {
    let scratch = scratch();
    let script = r#"grep -q deploy && exit 2; echo '{"decision": "approve"}'"#;
    scratch.write_json(".hexward/settings.json", &before(json!([command(script)])));
    scratch.run(&["trust", "--yes"]).ok();
    assert_eq!(outcome(&decide(&open(&scratch), "make")), ("allow", 3));
    scratch.write(".hexward/settings.json", "{}");
    assert_eq!(outcome(&decide(&open(&scratch), "make")), ("ask", 6));
    assert_eq!(outcome(&decide(&open(&scratch), "make deploy")), ("deny", 4));
}

#[test]
fn the_agent_cannot_change_what_a_hook_runs_but_can_change_what_it_only_reads() {
    let scratch = scratch();
    scratch.write("tools/lint", "");
    scratch.write("notes.txt", "");
    for (handler, program) in [
        (command("./a.sh --flag notes.txt >> log.txt"), "a.sh"),
        (command("\"$CLAUDE_PROJECT_DIR\"/tools/b notes.txt"), "tools/b"),
        (command("cat notes.txt | python3.11 -u ${CLAUDE_PROJECT_DIR:-.}/c.py notes.txt"), "c.py"),
        (command("env A=1 timeout 5 bash tools/lint notes.txt"), "tools/lint"),
        (command("cd tools && uv run --quiet d.py"), "tools/d.py"),
        (
            command("sh -c 'node \"$(git rev-parse --show-toplevel)/e.js\"'; python3 -m tool notes.txt"),
            "e.js",
        ),
        (command("true && ~/f"), "{H}/f"),
        (json!({"type": "command", "command": "node", "args": ["${CLAUDE_PROJECT_DIR}/g h.js"]}), "g h.js"),
    ] {
        let guard = guard_with(&scratch, "Stop", json!([handler]));
        let is_guarded = |file| {
            let call = ToolCall::new("Write", json!({"file_path": scratch.path(file), "content": ""}));
            outcome(&guard.checker().check(&call, guard.session()).unwrap().decision) == ("deny", 0)
        };
        assert_eq!([program, "notes.txt", "log.txt"].map(is_guarded), [true, false, false], "{handler}");
    }
}

#[test]
fn the_listing_shows_order_veto_and_source() {
    let scratch = scratch();
    let first = json!({"type": "command", "command": "./guard.sh", "priority": 10, "veto": true});
    scratch.user_settings(&before(
        json!([{"type": "http", "url": "https://u:secret@hooks.test/a?key=b"}, first]),
    ));
    let expected = "\
PreToolUse
    10  command   ./guard.sh
                  veto, for Bash, from {H}/.config/hexward/settings.json
    50  http      https://hooks.test/a
                  for Bash, from {H}/.config/hexward/settings.json
PostToolUse
  last  built-in  redact-output
";
    assert_eq!(scratch.run(&["hooks"]).ok(), scratch.fill(expected));
    let listed: Value =
        serde_json::from_str(&scratch.run(&["hooks", "--json", "--event", "PreToolUse"]).ok()).unwrap();
    assert_eq!(listed["hooks"].as_array().unwrap().len(), 2);
    assert_eq!(listed["hooks"][0]["veto"], true);
}

#[test]
fn a_plug_in_raises_extension_events_and_no_others() {
    let scratch = scratch();
    let rewrite = command(r#"echo '{"hookSpecificOutput": {"updatedData": {"to": "staging"}}}'"#);
    let groups = json!([{"matcher": "deploy", "hooks": [rewrite]}, {"matcher": "wipe", "hooks": [command("echo never >&2; exit 2")]}]);
    scratch.user_settings(&json!({"hooks": {"Extension2": groups}}));
    assert_eq!(
        scratch.run(&["hooks", "raise", "Extension2", "deploy", "--data", "1"]).ok(),
        "{\"to\":\"staging\"}\n"
    );
    assert_eq!(scratch.run(&["hooks", "raise", "Extension1", "deploy", "--data", "1"]).ok(), "1\n");
    assert_eq!(scratch.run(&["hooks", "raise", "Extension2", "wipe"]).status, 126);
    assert_has(&scratch.run(&["hooks", "raise", "PermissionGranted", "a"]).stderr, "use Extension1");
}
