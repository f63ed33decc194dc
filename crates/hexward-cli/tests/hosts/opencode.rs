//! OpenCode: what its plugin sends, and its files.

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{HEXWARD, SESSION, assert_has, scratch};

const SETTINGS: &str = "{H}/.config/opencode/opencode.jsonc";
const SHELL: &str = "{H}/.config/opencode/hexward-bash";

/// Why the call is refused, or nothing.
fn refusal(scratch: &Scratch, tool: &str, input: Value) -> String {
    let payload = json!({
        "hook_event_name": "tool.execute.before", "session_id": SESSION, "cwd": "{W}", "wants_sandbox": true,
        "shell": SHELL, "mcp_servers": ["my_demo"], "tool_name": tool, "tool_input": input, "tool_use_id": "1",
    });
    let printed =
        Ran::of(scratch.hexward().args(["hook", "opencode"]), scratch.fill(&payload.to_string())).ok();
    serde_json::from_str::<Value>(&printed).unwrap()["refusal"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn its_tools_meet_the_rules_under_claude_codes_names() {
    let scratch = scratch();
    let deny = [
        "Read(private/**)",
        "WebFetch(domain:a.test)",
        "Agent(explore)",
        "mcp__my_demo__drop_all",
        "mcp__other",
    ];
    scratch.user_settings(&json!({"permissions": {"deny": deny, "allow": ["mcp__my_demo"]}}));
    scratch.write("private/a", "x");
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: .opencode/plugins/a.js\n*** End Patch";
    for (tool, input, rule) in [
        ("read", json!({"filePath": "private/a", "file_path": "open"}), deny[0]),
        ("lsp", json!({"filePath": "private/a"}), deny[0]),
        ("grep", json!({"pattern": "x", "path": "private/a"}), deny[0]),
        ("webfetch", json!({"url": "https://a.test"}), deny[1]),
        ("task", json!({"subagent_type": "explore"}), deny[2]),
        ("my_demo_drop_all", json!({}), deny[3]),
        ("other_drop_all", json!({}), deny[4]),
        ("write", json!({"filePath": "opencode.json", "content": ""}), "built-in:host-settings"),
        ("apply_patch", json!({"patchText": patch}), "built-in:host-settings"),
        ("read", json!({"filePath": "{H}/.local/share/opencode/auth.json"}), "built-in:host-credentials"),
    ] {
        assert_has(&refusal(&scratch, tool, input), rule);
    }
    assert_eq!(refusal(&scratch, "my_demo_say_it", json!({})), "");
    assert_eq!(refusal(&scratch, "read", json!({"filePath": "{W}"})), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_is_judged_in_its_folder_and_refused_if_it_would_miss_the_sandbox() {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Read(sub/a)"]}}));
    scratch.write("sub/a", "x");
    scratch.run(&["install", "opencode"]).ok();
    assert_eq!(refusal(&scratch, "bash", json!({"command": "cat a"})), "");
    assert_has(&refusal(&scratch, "bash", json!({"command": "cat a", "workdir": "sub"})), "Read(sub/a)");
    assert_has(
        &refusal(&scratch, "bash", json!({"command": "git reset --hard; sudo true"})),
        "hexward approve",
    );
    std::fs::remove_file(scratch.path(SHELL)).unwrap();
    assert_has(&refusal(&scratch, "bash", json!({"command": "ls"})), "outside the sandbox");
    assert_has(&scratch.run(&["doctor"]).stdout, "hexward-bash does not lead to");
}

#[test]
#[cfg(target_os = "linux")]
fn the_users_shell_is_replaced_and_comes_back_with_later_changes_kept() {
    let scratch = scratch();
    let theirs = "{\n  // mine\n  \"shell\": \"zsh\",\n  \"plugin\": [\"other\"],\n}\n";
    scratch.write(SETTINGS, theirs);
    let said = scratch.run(&["install", "opencode"]).ok();
    assert!(said.contains("`shell` was \"zsh\"") && !said.contains("Warning"), "{said}");
    assert_eq!(scratch.read(SETTINGS), scratch.fill(&theirs.replace("zsh", SHELL)));
    assert_eq!(scratch.sh(&format!("readlink {SHELL}")), HEXWARD);
    assert_has(&scratch.run(&["install", "opencode"]).ok(), "Already installed");
    scratch.write(SETTINGS, scratch.read(SETTINGS).replace("mine", "changed"));
    scratch.run(&["uninstall", "opencode"]).ok();
    assert_eq!(scratch.read(SETTINGS), theirs.replace("mine", "changed"));
    assert_eq!(scratch.sh("ls ~/.config/opencode"), "opencode.jsonc");

    scratch.run(&["install", "opencode"]).ok();
    assert_has(&scratch.run(&["install", "opencode", "--without-sandbox"]).ok(), "sandbox is not around");
    assert_eq!(scratch.read(SETTINGS), theirs.replace("mine", "changed"));
}

#[test]
fn doctor_names_a_projects_code_and_an_altered_plugin() {
    let mut scratch = scratch();
    scratch.run(&["install", "opencode"]).ok();
    scratch.write(".opencode/plugins/a.js", "");
    scratch.write_json("opencode.json", &json!({"plugin": ["a"]}));
    scratch.sh("echo >> ~/.config/opencode/plugins/hexward.js");
    scratch.set_var("OPENCODE_PURE", "1");
    let said = scratch.run(&["doctor"]).stdout;
    for complaint in
        ["code from {W}/.opencode/plugins", "code from {W}/opencode.json", "or altered", "OPENCODE_PURE"]
    {
        assert_has(&said, &scratch.fill(complaint));
    }
}
