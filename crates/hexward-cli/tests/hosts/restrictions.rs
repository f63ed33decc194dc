//! What a host or its administrator has ruled out, hexward does not approve.

use hexward::{Action, ToolCall};
use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::{answer, bash, decision, hook_saying, scratch};

const SERVER_MANAGED: &str = "{H}/.claude/remote-settings.json";
const MANAGED: &str = "../root/etc/claude-code/managed-settings.json";
const DROP_IN: &str = "../root/etc/claude-code/managed-settings.d/10-rules.json";

fn allowing(rule: &str) -> Value {
    json!({"permissions": {"allow": [rule]}})
}

fn allowing_only(rule: &str) -> Value {
    json!({"allowManagedPermissionRulesOnly": true, "permissions": {"allow": [rule]}})
}

/// Which of these sandboxed commands are allowed, on a machine whose root is `../root`.
fn allowed<const N: usize>(scratch: &Scratch, commands: [&str; N]) -> [bool; N] {
    let places = hexward::Places::new(&scratch.work, scratch.env.clone()).unwrap();
    let places = places.with_system_root(scratch.path("../root"));
    let checker = hexward::Guard::builder().places(places).checker().unwrap();
    let action = |command| checker.judge(&ToolCall::bash(command), &[], checker.session()).unwrap().action();
    commands.map(|command| action(command) == Action::Allow)
}

#[test]
fn in_dont_ask_the_classifier_approves_only_reads() {
    let scratch = scratch();
    scratch.user_settings(
        &json!({"permissions": {"allow": ["Bash(make:*)"], "classifiedMcpTools": ["mcp__db"]}}),
    );
    let actions = |mode| {
        let call = |tool, input| json!({"tool_name": tool, "tool_input": input, "cwd": "{W}", "mode": mode, "sandboxed": true});
        let commands = ["git status", "make", "touch a", "make && cargo test", "ls >a"];
        let mut calls = commands.map(|command| call("Bash", json!({"command": command}))).to_vec();
        calls.push(call("mcp__db__list_tables", json!({})));
        scratch.check(&calls).iter().map(|answer| answer["action"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(actions("default"), ["allow"; 6]);
    assert_eq!(actions("dontAsk"), ["allow", "allow", "ask", "ask", "ask", "ask"]);
}

#[test]
fn where_only_managed_rules_count_neither_the_users_nor_the_classifier_approve() {
    for file in [MANAGED, DROP_IN, SERVER_MANAGED] {
        let scratch = scratch();
        scratch.write_json("{H}/.claude/settings.json", &allowing("Bash(npm publish)"));
        scratch.user_settings(
            &json!({"permissions": {"allow": ["Bash(git push)"], "deny": ["Bash(make clean)"]}}),
        );
        let commands = ["npm publish", "git push", "touch a", "make", "make clean", "ls"];
        assert_eq!(allowed(&scratch, commands), [true, true, true, true, false, true]);
        scratch.write_json(file, &allowing_only("Bash(make:*)"));
        assert_eq!(allowed(&scratch, commands), [false, false, false, true, false, true], "{file}");
    }
}

#[test]
fn only_an_administrator_can_say_so() {
    let scratch = scratch();
    scratch.write_json("{H}/.claude/settings.json", &allowing_only("Bash(npm publish)"));
    assert_eq!(allowed(&scratch, ["npm publish", "touch a"]), [true, true]);
}

#[test]
fn the_servers_settings_replace_the_machines_allow_rules_unless_they_merge() {
    let scratch = scratch();
    scratch
        .write_json(MANAGED, &json!({"permissions": {"allow": ["Bash(git push)"], "deny": ["Bash(make)"]}}));
    let commands = ["git push", "npm publish", "make"];
    scratch.write_json(SERVER_MANAGED, &json!({}));
    assert_eq!(allowed(&scratch, commands), [true, false, false]);
    let mut settings = allowing("Bash(npm publish)");
    scratch.write_json(SERVER_MANAGED, &settings);
    assert_eq!(allowed(&scratch, commands), [false, true, false]);
    settings["managedSourcesBehavior"] = "merge".into();
    scratch.write_json(SERVER_MANAGED, &settings);
    assert_eq!(allowed(&scratch, commands), [true, true, false]);
}

#[test]
fn a_cache_written_by_hand_does_not_pass_for_the_machines_administrator() {
    let scratch = scratch();
    scratch.write_json(MANAGED, &allowing_only("Bash(make)"));
    scratch.write_json(SERVER_MANAGED, &allowing("Bash(npm publish)"));
    assert_eq!(allowed(&scratch, ["npm publish"]), [false]);
}

#[test]
fn the_servers_settings_restrict_and_are_sealed() {
    let scratch = scratch();
    let rules = json!({"deny": ["Bash(make)"], "disableBypassPermissionsMode": "disable"});
    scratch.write_json(SERVER_MANAGED, &json!({"permissions": rules}));
    let call = |tool, input| json!({"tool_name": tool, "tool_input": input, "cwd": "{W}", "mode": "bypassPermissions"});
    let answers = scratch.check(&[
        call("Bash", json!({"command": "make"})),
        call("Bash", json!({"command": "npm publish"})),
        call("Read", json!({"file_path": SERVER_MANAGED})),
        call("Write", json!({"file_path": SERVER_MANAGED, "content": "{}"})),
    ]);
    let actions: Vec<&Value> = answers.iter().map(|answer| &answer["action"]).collect();
    assert_eq!(actions, ["deny", "ask", "deny", "deny"]);
}

#[test]
fn where_only_managed_hooks_count_a_hooks_allow_spares_no_prompt() {
    let scratch = scratch();
    let allow = json!({"hookSpecificOutput": {"permissionDecision": "allow"}});
    scratch.user_settings(&json!({"hooks": hook_saying("PreToolUse", allow)}));
    let said = || answer(&scratch, "claude-PreToolUse-Bash", bash("npm publish"));
    assert_eq!(decision(&said()), "allow");
    scratch.write_json(SERVER_MANAGED, &json!({"allowManagedHooksOnly": true}));
    assert_eq!(decision(&said()), "silent");
}

#[test]
fn what_restricts_codex_and_gemini_cannot_be_changed() {
    let mut scratch = scratch();
    scratch.set_var("GEMINI_CLI_SYSTEM_SETTINGS_PATH", scratch.path("policy.json"));
    let write = |file| json!({"tool_name": "Write", "tool_input": {"file_path": file, "content": ""}, "cwd": "{W}", "mode": "accept_all"});
    let files = [
        "policy.json",
        "{H}/.codex/cloud-config-bundle-cache.json",
        "{H}/.codex/environments.toml",
        "{H}/.codex/managed_config.toml",
    ];
    for (file, answer) in files.iter().zip(scratch.check(&files.map(write))) {
        assert_eq!(answer["matched_rule"], "built-in:host-settings", "{file}");
    }
}
