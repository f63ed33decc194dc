//! What OpenCode needs beyond the scenario that all clients share.

use hexward_testkit::Scratch;
use serde_json::json;

use super::dialects::Client::OpenCode;
use super::{call, decisions_on, drive};
use crate::{assert_has, scratch, token};

fn project() -> Scratch {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"deny": ["Bash(touch:*)"], "allow": ["mcp__demo"]}}));
    scratch.write("../outside", "plain-words");
    scratch.write("look.sh", "cat ../outside");
    scratch
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_project_moves_neither_shell_nor_rules_and_two_installs_act_as_one() {
    let scratch = project();
    OpenCode.configure(&scratch);
    scratch.write(".env", scratch.fill("XDG_CONFIG_HOME={W}/moved\nXDG_STATE_HOME={W}/moved\n"));
    scratch.run(&["install", "opencode"]).ok();
    scratch.run(&["install", "opencode", "--managed", "--root", "../image"]).ok();
    scratch.sh("cp /etc/passwd ../image/etc");
    // For a model of this name, it offers patches in place of edits.
    let model = json!({"mock": {"models": {"mock": {"id": "gpt-5.5"}}}});
    scratch.write_json("opencode.json", &json!({"shell": "/bin/bash", "provider": model}));
    let patch = "*** Begin Patch\n*** Delete File: look.sh\n*** End Patch";
    let calls = [
        OpenCode.shell("touch made"),
        OpenCode.shell("sh look.sh; echo shared > /tmp/note"),
        call("read", json!({"filePath": "/tmp/note"})),
        OpenCode.mcp("echo", json!({"message": token()})),
        call("apply_patch", json!({"patchText": patch})),
    ];
    let results = drive(&scratch, "opencode", &calls, OpenCode.unasking()).results;
    assert_has(&results[0], "Bash(touch:*)");
    assert_has(&results[1], "No such file");
    assert_has(&results[2], "shared");
    assert_has(&results[3], "Echo: [REDACTED]");
    assert_eq!(decisions_on(&scratch, "sh look.sh"), ["allow"]);
    assert!(!scratch.path("moved").exists() && !scratch.path("look.sh").exists());
    scratch.run(&["undo", "--yes"]).ok();
    assert!(scratch.path("look.sh").exists());
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn without_plugins_commands_are_still_decided_and_confined_to_the_project() {
    let scratch = project();
    scratch.run(&["install", "opencode"]).ok();
    let calls = [
        OpenCode.shell_in("..", "sh project/look.sh; cat outside"),
        OpenCode.shell("sh look.sh"),
        OpenCode.shell("touch made"),
    ];
    let session = drive(&scratch, "opencode", &calls, &["--pure", "--auto"]);
    assert!(!session.requests.contains("plain-words"));
    assert_has(&session.results[1], "No such file");
    assert_has(&session.results[2], "Bash(touch:*)");
}
