//! What Copilot CLI needs beyond the scenario that all clients share.

use hexward_testkit::Scratch;
use serde_json::json;

use super::dialects::Client::Copilot;
use super::{call, decisions_on, drive};
use crate::{assert_has, scratch};

fn project() -> Scratch {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
    scratch.write("../outside", "plain-words");
    scratch.write("look.sh", "cat ../outside");
    scratch
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_subagent_works_in_its_parents_session_and_claude_codes_hook_in_the_project_is_harmless() {
    let mut scratch = project();
    scratch.run(&["install", "claude"]).ok();
    scratch.sh("mkdir .claude; cp ~/.claude/settings.json .claude");
    scratch.run(&["install", "copilot"]).ok();
    scratch.set_var("COPILOT_BASH_PATH", scratch.path("{H}/.copilot/hooks/hexward-copilot-bash"));
    // Each subagent gets the same script, so the deepest one makes the other calls.
    let task = json!({"agent_type": "general-purpose", "prompt": "Run the scripted calls.", "description": "d", "name": "n"});
    let calls = [call("task", task), Copilot.shell("sh look.sh")];
    assert_has(&drive(&scratch, "copilot", &calls, Copilot.unasking()).results[1], "No such file");
    assert_eq!(decisions_on(&scratch, "look.sh"), ["allow"]);
    let records = scratch.records();
    assert!(records.iter().all(|record| record["session_id"] == records[0]["session_id"]));
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn as_its_bash_hexward_keeps_allow_rules_and_detached_commands_and_holds_without_hooks() {
    let mut scratch = project();
    scratch.run(&["install", "copilot"]).ok();
    scratch.set_var("COPILOT_BASH_PATH", scratch.path("{H}/.copilot/hooks/hexward-copilot-bash"));
    scratch.write_json(".github/copilot/settings.json", &json!({"disableAllHooks": true}));
    let detached =
        json!({"command": "sh look.sh", "description": "d", "mode": "async", "detach": true, "shellId": "a"});
    let calls = [
        Copilot.shell("touch made"),
        call("bash", detached),
        call("read_bash", json!({"shellId": "a", "delay": 30})),
    ];
    let flags = ["--trust-folder", "--allow-tool=shell(sh)", "--allow-tool=shell(touch)"];
    let results = drive(&scratch, "copilot", &calls, &flags).results;
    assert_has(&results[0], "Bash(touch:*)");
    assert_has(&results[2], "No such file");
}

#[test]
#[ignore = "needs the real clients, and root for Copilot to accept managed hooks; run scripts/test-services"]
fn a_project_cannot_switch_off_a_managed_install() {
    let scratch = project();
    scratch.write_json(".github/copilot/settings.json", &json!({"disableAllHooks": true}));
    scratch.run(&["install", "copilot", "--managed", "--root", "../image"]).ok();
    scratch.sh("cd ../image/etc; cp /etc/passwd .; mkdir -p ssl/certs; cp /etc/ssl/certs/*.crt ssl/certs");
    let calls = ["touch made", "sh look.sh"].map(|command| Copilot.shell(command));
    let results = drive(&scratch, "copilot", &calls, Copilot.unasking()).results;
    assert_has(&results[0], "Bash(touch:*)");
    assert_has(&results[1], "No such file");
}
