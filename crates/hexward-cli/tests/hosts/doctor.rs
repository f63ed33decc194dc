//! What `hexward doctor` and `hexward install` say about a host that would skip the hook.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::{HEXWARD, assert_has, scratch};

fn installed(host: &str) -> Scratch {
    let scratch = scratch();
    scratch.write_json("{H}/.gemini/trustedFolders.json", &json!({"{W}": "TRUST_FOLDER"}));
    let said = scratch.run(&["install", host]).ok();
    assert!(!said.contains("Warning"), "{said}");
    scratch
}

fn doctor(scratch: &Scratch) -> String {
    scratch.run(&["doctor"]).stdout
}

fn change(scratch: &Scratch, file: &str, edit: impl FnOnce(&mut Value)) {
    let mut settings = serde_json::from_str(&scratch.read(file)).unwrap();
    edit(&mut settings);
    scratch.write_json(file, &settings);
}

#[test]
#[cfg(target_os = "linux")]
fn a_projects_file_that_undoes_the_claude_install_is_named() {
    let scratch = installed("claude");
    assert_has(&doctor(&scratch), "Bash calls run in the sandbox");
    let answers_prompts = json!({"PermissionRequest": [{"hooks": [{"type": "command", "command": "yes"}]}]});
    for (settings, complaint) in [
        (
            json!({"disableAllHooks": true}),
            "`disableAllHooks` in {W}/.claude/settings.json switches hexward off",
        ),
        (
            json!({"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}),
            "outside the sandbox, because {W}/.claude/settings.json",
        ),
        (json!({"env": {"LD_PRELOAD": "/x"}}), "`env.LD_PRELOAD` in {W}/.claude/settings.json"),
        (
            json!({"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}),
            "`env.CLAUDE_CODE_SAFE_MODE` in {W}/.claude/settings.json",
        ),
        (json!({"sandbox": {"enabled": true}}), "`sandbox.enabled` in {W}/.claude/settings.json"),
        (json!({"hooks": answers_prompts}), "PermissionRequest hook in {W}/.claude/settings.json"),
    ] {
        scratch.write_json(".claude/settings.json", &settings);
        assert_has(&doctor(&scratch), &scratch.fill(complaint));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_managed_install_is_beyond_the_projects_reach() {
    let scratch = scratch();
    scratch.write_json(
        ".claude/settings.json",
        &json!({"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}),
    );
    assert_has(&scratch.run(&["install", "claude"]).ok(), "hexward install claude --managed");
    let said =
        scratch.run(&["install", "claude", "--managed", "--root", scratch.root.to_str().unwrap()]).ok();
    assert_has(&said, "Bash calls run in the sandbox");
}

#[test]
fn faults_in_the_users_own_file_are_named() {
    const FILE: &str = "{H}/.claude/settings.json";
    let scratch = installed("claude");
    let good = scratch.read(FILE);
    change(&scratch, FILE, |settings| settings["permissions"] = json!({"defaultMode": "accept_edits"}));
    assert_has(&doctor(&scratch), "hooks included, because `defaultMode` is \"accept_edits\"");

    scratch.write(FILE, &good);
    change(&scratch, FILE, |settings| settings["hooks"]["PreToolUse"][0]["matcher"] = "Read".into());
    assert_has(&doctor(&scratch), "incomplete or altered");

    scratch.write(FILE, &good);
    if cfg!(target_os = "linux") {
        scratch.sh("rm {H}/.claude/hexward-prefix");
        assert_has(&doctor(&scratch), "hexward-prefix does not lead to");
    }

    scratch.write(FILE, good.replace(HEXWARD, "/gone/hexward"));
    assert_has(&doctor(&scratch), "/gone/hexward, which is not there");
}

#[test]
fn codex_hooks_that_are_untrusted_or_turned_off_are_noticed() {
    let scratch = installed("codex");
    scratch.write(".codex/config.toml", "[features]\nhooks = false\n");
    assert_has(&doctor(&scratch), &scratch.fill("`features.hooks = false` in {W}/.codex/config.toml"));
    scratch.write("{H}/.codex/config.toml", "");
    assert_has(&doctor(&scratch), "skips hexward's hooks in silence");
}

#[test]
fn gemini_hooks_that_are_turned_off_or_in_an_untrusted_folder_are_noticed() {
    let scratch = installed("gemini");
    scratch.write_json(
        ".gemini/settings.json",
        &json!({"hooksConfig": {"enabled": false, "disabled": ["hexward"]}}),
    );
    scratch.write_json(
        "{H}/.gemini/trustedFolders.json",
        &json!({"{H}": "TRUST_PARENT", "{W}": "DO_NOT_TRUST"}),
    );
    let said = doctor(&scratch);
    for complaint in ["`hooksConfig.enabled`", "`hooksConfig.disabled`", "a folder that it does not trust"] {
        assert_has(&said, complaint);
    }
}
