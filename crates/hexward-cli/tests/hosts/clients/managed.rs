//! A managed install outranks a project's settings.

use serde_json::json;

use super::{UNASKING, call, drive};
use crate::{assert_has, scratch};

#[test]
#[ignore = "needs the real clients, and root for Gemini CLI to accept managed settings; run scripts/test-services"]
fn a_project_can_switch_off_the_users_install_but_not_a_managed_one() {
    for (host, tool, field, flag) in UNASKING {
        let scratch = scratch();
        scratch.user_settings(&json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
        scratch.write_json(
            ".claude/settings.json",
            &json!({"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}),
        );
        scratch.write_json(".gemini/settings.json", &json!({"hooksConfig": {"enabled": false}}));
        scratch.write(".codex/config.toml", "[features]\nhooks = false\n");
        scratch
            .write("{H}/.codex/config.toml", scratch.fill("[projects.\"{W}\"]\ntrust_level = \"trusted\"\n"));
        let touch = |file: &str| {
            let results =
                drive(&scratch, host, &[call(tool, json!({field: format!("touch {file}")}))], &[flag])
                    .results;
            (scratch.path(file).exists(), results.concat())
        };
        scratch.run(&["install", host]).ok();
        assert!(touch("first").0, "{host}");

        scratch.run(&["uninstall", host]).ok();
        scratch.run(&["install", host, "--managed", "--root", "../image"]).ok();
        scratch.sh("cp /etc/passwd ../image/etc");
        let (ran, said) = touch("second");
        assert!(!ran, "{host}");
        assert_has(&said, "Bash(touch:*)");
    }
}
