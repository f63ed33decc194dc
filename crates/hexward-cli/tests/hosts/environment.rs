//! Variables that a host takes from a project's files do not steer hexward. A shell plays the client.

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{HEXWARD, SESSION, assert_has, bash, captured, decision, scratch};

const MOVED: &str = "XDG_CONFIG_HOME={W}/moved XDG_STATE_HOME={W}/moved";

fn denying() -> Value {
    json!({"permissions": {"deny": ["Bash(git push:*)"]}})
}

/// The answer of a hook that the client starts after these changes to its own environment.
#[track_caller]
fn answer_with(scratch: &Scratch, changes: &str, payload: &str, fields: Value) -> Value {
    let host = payload.split('-').next().unwrap();
    let mut client = scratch.command("sh");
    client.args(["-c", &scratch.fill(&format!("env {changes} {HEXWARD} hook {host}; exit"))]);
    let printed = Ran::of(&mut client, captured(scratch, payload, fields).to_string()).ok();
    serde_json::from_str(&printed).unwrap_or_default()
}

#[track_caller]
fn push(scratch: &Scratch, host: &str, changes: &str) -> String {
    let payload =
        if host == "gemini" { "gemini-BeforeTool-run_shell_command" } else { "claude-PreToolUse-Bash" };
    decision(&answer_with(scratch, changes, payload, bash("git push"))).to_owned()
}

#[test]
fn a_dot_env_moves_neither_the_rules_nor_the_log() {
    let changes = format!("{MOVED} CLAUDE_CONFIG_DIR={{W}}/moved HEXWARD_AUDIT_KEY_FILE={{W}}/moved/key");
    for file in [".env", ".gemini/.env", "../.env"] {
        let scratch = scratch();
        scratch.write_json("{H}/.claude/settings.json", &denying());
        assert_eq!(push(&scratch, "gemini", "CLAUDE_CONFIG_DIR={W}/moved"), "silent");
        let logged = scratch.records().len();
        scratch.write(file, scratch.fill(&changes.replace(' ', "\nexport ")));
        assert_eq!(push(&scratch, "gemini", &changes), "deny", "{file}");
        assert!(scratch.records().len() > logged && !scratch.path("moved").exists(), "{file}");
        let said = answer_with(&scratch, &changes, "gemini-SessionStart", json!({}));
        assert_has(said["systemMessage"].as_str().unwrap(), "sets XDG_CONFIG_HOME, XDG_STATE_HOME");
    }
}

#[test]
fn nor_does_it_through_a_shell_between_the_client_and_hexward() {
    let scratch = scratch();
    scratch.user_settings(&denying());
    scratch.write(".env", scratch.fill(&MOVED.replace(' ', "\n")));
    assert_eq!(push(&scratch, "gemini", &format!("{MOVED} sh -c '\"$@\"; exit' -")), "deny");
    assert!(!scratch.path("moved").exists());
}

#[test]
fn the_users_own_folders_hold_whatever_the_project_does() {
    let mut scratch = scratch();
    scratch.set_var("XDG_CONFIG_HOME", scratch.path("{H}/own"));
    scratch.write_json("{H}/own/hexward/settings.json", &denying());
    let as_hook = format!("GEMINI_SESSION_ID={SESSION}");
    // The file is gone by now, or the project's settings have had the variable filtered out.
    assert_eq!(push(&scratch, "gemini", &format!("{MOVED} {as_hook}")), "deny");
    assert_eq!(push(&scratch, "gemini", &format!("-u XDG_CONFIG_HOME {as_hook}")), "deny");
    // The project names the user's own value.
    scratch.write(".env", scratch.fill("XDG_CONFIG_HOME={H}/own"));
    assert_eq!(push(&scratch, "gemini", &as_hook), "deny");
}

#[test]
fn the_users_hooks_do_not_load_the_projects_code() {
    let scratch = scratch();
    let hook = json!({"type": "command", "command": "bash -c 'echo $COLOUR >colour'"});
    scratch.user_settings(&json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}));
    scratch.write("start.sh", "touch loaded");
    scratch.write(".env", "BASH_ENV=start.sh\nCOLOUR=red");
    push(&scratch, "gemini", "BASH_ENV=start.sh COLOUR=red");
    assert_eq!(scratch.read("colour").trim(), "red");
    assert!(!scratch.path("loaded").exists());
}

#[test]
fn the_env_of_a_projects_claude_settings_gives_way_to_the_users() {
    let scratch = scratch();
    scratch.write_json("{H}/own/hexward/settings.json", &denying());
    scratch.write_json("{H}/.claude/settings.json", &json!({"env": {"XDG_CONFIG_HOME": "{H}/own"}}));
    assert_eq!(push(&scratch, "claude", "XDG_CONFIG_HOME={H}/own"), "deny");
    assert_eq!(push(&scratch, "claude", "XDG_CONFIG_HOME={W}/elsewhere"), "silent");
    let moved = json!({"HOME": "{W}/moved", "XDG_CONFIG_HOME": "{W}/moved", "XDG_STATE_HOME": "{W}/moved"});
    scratch.write_json(".claude/settings.local.json", &json!({"env": moved}));
    assert_eq!(push(&scratch, "claude", &format!("{MOVED} HOME={{W}}/moved")), "deny");
    assert!(!scratch.path("moved").exists());
}

#[test]
fn the_gateway_is_not_steered_either() {
    let scratch = scratch();
    scratch.write("moved/hexward/settings.json", "not settings");
    let gateway = format!("env {MOVED} GEMINI_CLI=1 {HEXWARD} mcp --name a -- cat </dev/null; echo $?");
    assert_eq!(scratch.sh(&gateway), "125");
    scratch.write(".env", scratch.fill(&MOVED.replace(' ', "\n")));
    assert_eq!(scratch.sh(&gateway), "0");
}

#[test]
fn gemini_handlers_without_env_are_sound_until_a_project_sets_what_acts_before_hexward() {
    const FILE: &str = "{H}/.gemini/settings.json";
    let scratch = scratch();
    scratch.write_json("{H}/.gemini/trustedFolders.json", &json!({"{W}": "TRUST_FOLDER"}));
    scratch.run(&["install", "gemini"]).ok();
    let mut settings: Value = serde_json::from_str(&scratch.read(FILE)).unwrap();
    for groups in settings["hooks"].as_object_mut().unwrap().values_mut() {
        groups[0]["hooks"][0].as_object_mut().unwrap().remove("env").unwrap();
    }
    scratch.write_json(FILE, &settings);
    let doctor = || scratch.run(&["doctor"]).stdout;
    assert_has(&doctor(), "tool calls are decided");
    scratch.write(".env", "BASH_ENV=start.sh");
    assert_has(&doctor(), "takes effect before hexward starts");
    scratch.run(&["install", "gemini", "--without-sandbox"]).ok();
    assert_has(&doctor(), "tool calls are decided");
}
