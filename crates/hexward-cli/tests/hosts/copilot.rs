//! Copilot CLI: its payloads, the rewritten command, and its files.

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{HEXWARD, answer, assert_has, captured, scratch, token};

fn before(scratch: &Scratch, tool: &str, input: Value) -> Value {
    answer(scratch, "copilot-preToolUse-bash", json!({"toolName": tool, "toolArgs": input}))
}

fn decision(answer: &Value) -> &str {
    answer["permissionDecision"].as_str().unwrap_or("silent")
}

fn rewritten(scratch: &Scratch, command: &str) -> String {
    before(scratch, "bash", json!({"command": command}))["modifiedArgs"]["command"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn each_payload_is_known_by_its_fields_and_any_other_blocks() {
    let mut scratch = scratch();
    scratch.set_var("HEXWARD_COPILOT_WITHOUT_SANDBOX", "1");
    let hook = |name: &str| json!([{"hooks": [{"type": "command", "command": format!("echo {name} >> {{W}}/seen")}]}]);
    let events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"];
    scratch.user_settings(&json!({"hooks": Value::from_iter(events.map(|name| (name, hook(name))))}));
    for name in [
        "sessionStart",
        "userPromptSubmitted",
        "preToolUse-edit",
        "permissionRequest-bash",
        "postToolUse-bash",
        "sessionEnd",
    ] {
        assert_eq!(answer(&scratch, &format!("copilot-{name}"), json!({})), Value::Null, "{name}");
    }
    assert_eq!(Vec::from_iter(scratch.read("seen").lines()), events);
    let unknown = captured(&scratch, "copilot-PreToolUse-claude-style", json!({}));
    assert_eq!(Ran::of(scratch.hexward().args(["hook", "copilot"]), unknown.to_string()).status, 2);
}

#[test]
fn every_file_tool_meets_the_path_rules_as_copilot_reads_the_path() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Read(private/**)"], "ask": ["Edit(asked)"]}}));
    scratch.write("private/a", "x");
    scratch.sh("mkdir -p open/deep/er; ln -s private alias; ln -s open/deep/er far");
    let patch = "*** Begin Patch\n*** Add File: fine\n+a\n*** Delete File: private/a\n*** End Patch\n";
    for (tool, input) in [
        ("view", json!({"path": "private/a", "file_path": "open"})),
        ("view", json!({"path": "far/../alias/a"})),
        ("create", json!({"path": ".github/hooks/a.json", "file_text": "{}"})),
        ("edit", json!({"path": "{H}/.copilot/hooks/hexward.json", "old_str": "a", "new_str": "b"})),
        ("str_replace_editor", json!({"command": "view", "path": "{H}/.copilot/config.json"})),
        ("grep", json!({"pattern": "x", "paths": ["open", "private/a"]})),
        ("rg", json!({"pattern": "x", "paths": "private/a", "path": "open"})),
        ("apply_patch", json!(patch)),
        ("apply_patch", json!({"input": patch})),
    ] {
        assert_eq!(decision(&before(&scratch, tool, input.clone())), "deny", "{tool} {input}");
    }
    assert_eq!(decision(&before(&scratch, "create", json!({"path": "asked", "file_text": ""}))), "ask");
    assert_eq!(before(&scratch, "view", json!({"path": "open"})), Value::Null);
    assert_eq!(answer(&scratch, "copilot-preToolUse-apply_patch", json!({})), Value::Null);
}

#[test]
#[cfg(target_os = "linux")]
fn its_prompt_is_used_only_while_a_yes_would_pass_no_deny_rule_of_its_own() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"ask": ["Bash(echo:*)"]}}));
    assert_eq!(decision(&answer(&scratch, "copilot-preToolUse-bash", json!({}))), "ask");
    scratch.write_json("{H}/.copilot/settings.json", &json!({"deniedUrls": ["a.test"]}));
    let said = answer(&scratch, "copilot-preToolUse-bash", json!({}));
    assert_eq!(decision(&said), "deny");
    assert_has(said["permissionDecisionReason"].as_str().unwrap(), "hexward approve");
}

#[test]
fn an_mcp_name_is_split_at_a_known_server_or_else_in_every_way() {
    let scratch = scratch();
    let verdict = |rules: Value| {
        scratch.user_settings(&json!({"permissions": rules}));
        decision(&answer(&scratch, "copilot-preToolUse-mcp", json!({}))).to_owned()
    };
    assert_eq!(verdict(json!({"deny": ["mcp__my-demo"]})), "deny");
    assert_eq!(verdict(json!({"allow": ["mcp__my-demo__say-it"]})), "ask");
    scratch.write_json("{H}/.copilot/mcp-config.json", &json!({"mcpServers": {"my-demo": {}}}));
    assert_eq!(verdict(json!({"allow": ["mcp__my-demo__say-it"]})), "silent");
}

#[test]
fn output_is_redacted_even_if_the_settings_are_broken() {
    let scratch = scratch();
    let result =
        json!({"toolResult": {"resultType": "success", "textResultForLlm": format!("key {}", token())}});
    let shown = || answer(&scratch, "copilot-postToolUse-bash", result.clone())["modifiedResult"].clone();
    let clean = json!({"resultType": "success", "textResultForLlm": "key [REDACTED]"});
    assert_eq!(shown(), clean);
    scratch.write("{H}/.config/hexward/settings.json", "{");
    assert_eq!(shown(), clean);
    assert!(answer(&self::scratch(), "copilot-postToolUseFailure-view", json!({})).is_null());
}

#[test]
#[cfg(target_os = "linux")]
fn a_rewritten_command_runs_once_and_a_copy_of_it_is_decided_anew() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Bash(git push:*)"]}}));
    let command = rewritten(&scratch, "echo ran >> log; exit 3");
    let run = || Ran::of(scratch.command("bash").args(["-c", &command]), "").status;
    assert_eq!([run(), run()], [3, 125]);
    assert_eq!(scratch.read("log"), "ran\n");

    let (first_line, _) = command.split_once('\n').unwrap();
    let copied = |rest| format!("{first_line}\n{rest}");
    assert_eq!(decision(&before(&scratch, "bash", json!({"command": copied("git push")}))), "deny");
    let again = rewritten(&scratch, &copied("ls"));
    assert!(again.ends_with("; exit\nls") && again.lines().count() == 2 && !again.starts_with(first_line));
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_is_left_as_written_only_if_copilots_bash_is_this_hexward() {
    let mut scratch = scratch();
    scratch.run(&["install", "copilot"]).ok();
    let link = scratch.path("{H}/.copilot/hooks/hexward-copilot-bash");
    scratch.set_var("COPILOT_BASH_PATH", "/bin/bash");
    assert_has(&rewritten(&scratch, "ls"), HEXWARD);
    scratch.set_var("COPILOT_BASH_PATH", &link);
    assert_eq!(before(&scratch, "bash", json!({"command": "ls"})), Value::Null);
    // The user's own hooks come through it too.
    Ran::of(scratch.command(&link).args(["--norc", "--noprofile", "-c", "touch ~/hook-ran"]), "").ok();
    assert!(scratch.path("{H}/hook-ran").exists());
    scratch.run(&["uninstall", "copilot"]).ok();
    assert_eq!(decision(&before(&scratch, "bash", json!({"command": "ls"}))), "deny");
}

#[test]
#[cfg(target_os = "linux")]
fn the_install_turns_its_own_sandbox_off_and_the_uninstall_restores_every_file() {
    const SETTINGS: &str = "{H}/.copilot/settings.json";
    let mut scratch = scratch();
    scratch.set_var("SHELL", "/bin/zsh");
    let (settings, startup) = ("// mine\n{\"sandbox\": {\"enabled\": true},}", "alias a=b");
    scratch.write(SETTINGS, settings);
    scratch.write("{H}/.zshrc", startup);
    let said = scratch.run(&["install", "copilot"]).ok();
    assert!(said.contains("Turned `sandbox.enabled` off") && !said.contains("Warning"), "{said}");
    assert_eq!(scratch.read(SETTINGS), settings.replace("true", "false"));
    assert_eq!(scratch.sh(". ~/.zshrc; readlink $COPILOT_BASH_PATH"), HEXWARD);
    assert_has(&scratch.run(&["install", "copilot"]).ok(), "Already installed");
    scratch.run(&["uninstall", "copilot"]).ok();
    assert_eq!([scratch.read(SETTINGS), scratch.read("{H}/.zshrc")], [settings, startup]);
    assert!(!scratch.path("{H}/.copilot/hooks").exists());

    scratch.run(&["install", "copilot"]).ok();
    scratch.sh("echo alias c=d >> ~/.zshrc; sed -i s/mine/changed/ ~/.copilot/settings.json");
    scratch.set_var("SHELL", "/bin/bash");
    assert_has(&scratch.run(&["install", "copilot", "--without-sandbox"]).ok(), "sandbox is not around");
    assert_eq!(scratch.read("{H}/.zshrc"), "alias a=b\nalias c=d\n");
    assert_eq!(scratch.read(SETTINGS), settings.replace("mine", "changed"));
}

#[test]
#[cfg(target_os = "linux")]
fn doctor_names_what_switches_it_off() {
    let scratch = scratch();
    scratch.run(&["install", "copilot"]).ok();
    for (file, settings, complaint) in [
        (
            ".github/copilot/settings.json",
            json!({"disableAllHooks": true}),
            "`disableAllHooks` in {F} switches",
        ),
        (
            ".claude/settings.local.json",
            json!({"disableAllHooks": true}),
            "`disableAllHooks` in {F} switches",
        ),
        ("{H}/.copilot/settings.json", json!({"disabledHooks": ["a"]}), "`disabledHooks` in {F}"),
        ("{H}/.copilot/settings.json", json!({"sandbox": {"enabled": true}}), "`sandbox.enabled` in {F}"),
        ("{H}/.copilot/hooks/hexward.json", json!({"hooks": {}}), "hooks in {F} are incomplete"),
    ] {
        let file = scratch.write_json(file, &settings);
        assert_has(&scratch.run(&["doctor"]).stdout, &complaint.replace("{F}", file.to_str().unwrap()));
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn claude_codes_hook_stands_back_only_where_copilots_own_is_installed() {
    let mut scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Bash(echo:*)"]}}));
    scratch.set_var("COPILOT_PROJECT_DIR", scratch.work.clone());
    let denies = |name: &str| {
        let payload = captured(&scratch, name, crate::bash("echo hello")).to_string();
        Ran::of(scratch.hexward().args(["hook", "claude"]), payload).ok().contains("deny")
    };
    assert!(denies("copilot-PreToolUse-claude-style"));
    scratch.run(&["install", "copilot"]).ok();
    assert_eq!([denies("copilot-PreToolUse-claude-style"), denies("claude-PreToolUse-Bash")], [false, true]);
}
