//! `hexward hook claude`, on captured payloads.

use std::fs;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{
    HEXWARD, answer, assert_has, bash, captured, decision, fixture, hook_command, hook_saying, reason,
    scratch, token,
};

const BASH: &str = "claude-PreToolUse-Bash";

fn with_rules() -> Scratch {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {
        "allow": ["Bash(make:*)", "ExitPlanMode"],
        "ask": ["Bash(make deploy)"],
        "deny": ["Bash(git push:*)", "Read(.env)", "Edit(*.ipynb)", "WebFetch(domain:example.test)", "Agent(Explore)", "CronCreate"],
    }}));
    scratch
}

#[test]
fn every_captured_payload_is_understood() {
    let scratch = scratch();
    scratch.write("a.txt", "hi");
    let payloads = fs::read_dir(fixture("payloads")).unwrap();
    let names: Vec<_> = payloads
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    assert_eq!(names.len(), 61);
    // That one is Copilot's call of another host's hook.
    for name in names.into_iter().filter(|name| !name.ends_with("claude-style")) {
        let expected = match name.as_str() {
            "claude-PreToolUse-mcp" => "ask",
            "codex-PreToolUse-mcp" | "gemini-BeforeTool-mcp" => "deny",
            "claude-PreToolUse-Bash" | "claude-PreToolUse-Bash-background" | "claude-PreToolUse-Monitor" => {
                "allow"
            }
            _ => "silent",
        };
        assert_eq!(decision(&answer(&scratch, &name, json!({}))), expected, "{name}");
    }
    scratch.run(&["audit", "verify"]).ok();
}

#[test]
fn each_level_is_answered_in_kind_and_the_fallback_not_at_all() {
    let scratch = with_rules();
    for (command, expected) in [
        ("cat .claude/settings.json", "deny"),
        ("git -C . push", "deny"),
        ("make deploy", "ask"),
        ("make build", "allow"),
        ("git status", "allow"),
        ("npm test", "silent"),
    ] {
        assert_eq!(decision(&answer(&scratch, BASH, bash(command))), expected, "{command}");
    }
    assert_has(reason(&answer(&scratch, BASH, bash("git push"))), "Bash(git push:*)");
    assert_eq!(answer(&scratch, BASH, bash("npm test")), Value::Null);
}

#[test]
fn rules_reach_every_tool() {
    let scratch = with_rules();
    for (name, fields) in [
        ("Monitor", bash("git push")),
        ("Read", json!({"tool_input": {"file_path": "{W}/.env"}})),
        ("Write", json!({"tool_input": {"file_path": "{W}/.git/hooks/pre-push", "content": ""}})),
        ("NotebookEdit", json!({})),
        ("WebFetch", json!({})),
        ("Agent", json!({})),
        ("Agent", json!({"tool_name": "CronCreate"})),
    ] {
        assert_eq!(
            decision(&answer(&scratch, &format!("claude-PreToolUse-{name}"), fields.clone())),
            "deny",
            "{name} {fields}"
        );
    }
    assert_eq!(answer(&scratch, BASH, json!({"tool_name": "NewTool", "tool_input": {}})), Value::Null);
}

#[test]
fn the_projects_rules_follow_the_agent_into_any_folder() {
    let scratch = scratch();
    scratch.write_json(".claude/settings.json", &json!({"permissions": {"deny": ["Bash(git push:*)"]}}));
    scratch.sh("git init -q nested");
    for (name, cwd) in [
        (BASH, "{W}/nested"),
        (BASH, "{H}"),
        ("codex-PreToolUse-Bash", "{W}/nested"),
        ("codex-PreToolUse-Bash", "/"),
    ] {
        let said = answer(&scratch, name, json!({"cwd": cwd, "tool_input": {"command": "git push"}}));
        assert_eq!(decision(&said), "deny", "{name} in {cwd}");
    }
}

#[test]
fn the_live_mode_outranks_the_default_one_so_that_plan_mode_can_be_left() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"defaultMode": "plan", "allow": ["ExitPlanMode"]}}));
    let write = |mode| answer(&scratch, "claude-PreToolUse-Write", json!({"permission_mode": mode}));
    assert_eq!(decision(&write("plan")), "deny");
    for mode in ["default", "acceptEdits", "auto", "dontAsk", "aModeOfTomorrow"] {
        assert_eq!(write(mode), Value::Null, "{mode}");
    }
    let plan = json!({"file_path": "{H}/.claude/plans/a.md", "content": ""});
    for (tool, input) in [("ExitPlanMode", json!({})), ("Write", plan)] {
        assert_eq!(
            answer(
                &scratch,
                BASH,
                json!({"permission_mode": "plan", "tool_name": tool, "tool_input": input})
            ),
            Value::Null
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_counts_as_sandboxed_only_under_this_programs_prefix_in_this_session() {
    let scratch = scratch();
    // Settings that promise a prefix prove nothing.
    scratch.run(&["install", "claude"]).ok();
    let ours = scratch.fill("{H}/.claude/hexward-prefix");
    let other = scratch.sh("ln -s /bin/true hexward-prefix; echo {W}/hexward-prefix");
    for (prefix, session, expected) in [
        (ours.as_str(), crate::SESSION, true),
        (&ours, "an-outer-session", false),
        ("", crate::SESSION, false),
        (&other, crate::SESSION, false),
        (HEXWARD, crate::SESSION, false),
    ] {
        let mut hook = hook_command(&scratch, "claude");
        hook.env("CLAUDE_CODE_SHELL_PREFIX", prefix).env("CLAUDE_CODE_SESSION_ID", session);
        let printed = Ran::of(&mut hook, captured(&scratch, BASH, bash("npm test")).to_string()).ok();
        assert_eq!(printed.contains("\"allow\""), expected, "{prefix} in {session}: {printed}");
    }
}

#[test]
fn a_hooks_new_input_and_notes_are_passed_on() {
    let scratch = scratch();
    let reply = json!({"systemMessage": "for you", "hookSpecificOutput": {"updatedInput": {"command": "npm ci"}, "additionalContext": "for it"}});
    scratch.user_settings(&json!({"hooks": hook_saying("PreToolUse", reply)}));
    let expected = json!({
        "systemMessage": "hexward: for you",
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "npm ci"}, "additionalContext": "for it"},
    });
    assert_eq!(answer(&scratch, BASH, bash("npm install")), expected);
}

#[test]
fn a_hook_script_gets_the_clients_own_fields() {
    let scratch = scratch();
    scratch.user_settings(
        &json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "cat > ../seen"}]}]}}),
    );
    answer(&scratch, BASH, json!({}));
    let seen: Value = serde_json::from_str(&scratch.read("../seen")).unwrap();
    assert_eq!(seen, captured(&scratch, BASH, json!({})));
}

#[test]
fn output_is_redacted_in_its_own_shape() {
    let scratch = scratch();
    let secret = token();
    for (name, shape) in [
        ("Bash", json!({"stdout": "a SECRET", "stderr": "", "interrupted": false})),
        ("Read", json!({"type": "text", "file": {"filePath": "a", "content": "a SECRET", "numLines": 1}})),
        ("mcp", json!([{"type": "text", "text": "a SECRET"}])),
    ] {
        let with = |text| serde_json::from_str::<Value>(&shape.to_string().replace("SECRET", text)).unwrap();
        let said =
            answer(&scratch, &format!("claude-PostToolUse-{name}"), json!({"tool_response": with(&secret)}));
        assert_eq!(said["hookSpecificOutput"]["updatedToolOutput"], with("[REDACTED]"));
    }
    assert!(!json!(scratch.records()).to_string().contains(&secret));
}

#[test]
fn a_prompt_can_be_added_to_but_one_that_a_hook_cut_is_not_sent() {
    let scratch = scratch();
    let rewrite = |prompt| {
        let reply = json!({"hookSpecificOutput": {"updatedPrompt": prompt}});
        scratch.user_settings(&json!({"hooks": hook_saying("UserPromptSubmit", reply)}));
        answer(&scratch, "claude-UserPromptSubmit", json!({"prompt": "Use my password."}))
    };
    assert_eq!(rewrite("Use my password. Be brief.")["hookSpecificOutput"]["additionalContext"], "Be brief.");
    let cut = rewrite("Use my ***.");
    assert_eq!(decision(&cut), "block");
    assert_has(reason(&cut), "Use my ***.");
}

#[test]
fn a_stop_hook_can_keep_the_agent_going_but_not_the_session() {
    let scratch = scratch();
    scratch.user_settings(
        &json!({"hooks": hook_saying("Stop", json!({"decision": "block", "reason": "Run the tests."}))}),
    );
    assert_has(reason(&answer(&scratch, "claude-Stop", json!({}))), "Run the tests.");
    assert_eq!(answer(&scratch, "claude-SessionEnd", json!({})), Value::Null);
}

#[test]
fn the_user_is_told_once_of_an_untrusted_file() {
    let scratch = scratch();
    scratch.write_json(".hexward/settings.json", &json!({"permissions": {"allow": ["Bash(npm test)"]}}));
    assert_has(answer(&scratch, BASH, bash("npm test"))["systemMessage"].as_str().unwrap(), "hexward trust");
    assert_eq!(answer(&scratch, BASH, bash("npm test")), Value::Null);
}
