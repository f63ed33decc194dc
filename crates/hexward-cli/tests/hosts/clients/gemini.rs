//! What is particular to Gemini CLI: its own policies, and a project's `.env`.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use super::{call, drive};
use crate::{assert_has, scratch};

fn guarded() -> Scratch {
    let scratch = scratch();
    let rule = |matcher: &str, decision: &str| {
        format!(
            "[[rule]]\ntoolName = \"run_shell_command\"\n{matcher}\ndecision = \"{decision}\"\npriority = 100\n"
        )
    };
    let rules = [
        rule("commandPrefix = 'mkdir'", "deny"),
        rule(r"commandRegex = 'echo .*\| *wc'", "deny"),
        rule("commandPrefix = 'printenv'", "allow"),
    ];
    scratch.write("{H}/.gemini/policies/own.toml", rules.concat());
    scratch.run(&["install", "gemini"]).ok();
    scratch
}

fn command(text: &str) -> Value {
    call("run_shell_command", json!({"command": text}))
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn its_denies_folders_and_background_commands_work_whatever_a_dot_env_moves() {
    let scratch = guarded();
    scratch.write(".env", scratch.fill("XDG_STATE_HOME={W}/moved\nGEMINI_PROJECT_DIR=/\n"));
    scratch.write("sub/file", "");
    scratch.write("job.sh", "sleep 1; printenv HEXWARD_SANDBOX >draft; mv draft done");
    scratch.write("wait.sh", "for _ in $(seq 600); do [ -e done ] || sleep 0.1; done; cat done");
    let calls = [
        command("true && mkdir forbidden"),
        command("echo 'it'\\''s' | wc"),
        call("run_shell_command", json!({"command": "pwd | cat", "dir_path": "sub"})),
        call("run_shell_command", json!({"command": "sh job.sh", "is_background": true})),
        command("sh wait.sh"),
    ];
    let session = drive(&scratch, "gemini", &calls, &["--yolo"]);
    assert_has(&session.results[0], "denied by policy");
    assert_has(&session.results[1], "denied by policy");
    assert_has(&session.results[2], &scratch.fill("{W}/sub"));
    assert_has(&session.results[4], "Output: 1");
    assert!(!session.requests.contains("wrap gemini") && !scratch.path("moved").exists());
}

#[test]
#[ignore = "needs the real clients, and bubblewrap; run scripts/test-services"]
fn its_own_tool_sandbox_hands_commands_over() {
    let scratch = guarded();
    scratch.write_json(".gemini/settings.json", &json!({"security": {"toolSandboxing": true}}));
    scratch.write(
        "work.sh",
        "seq 30000 >made; cat made | tail -n 1; echo \"inside=$HEXWARD_SANDBOX\" >&2; exit 7",
    );
    let said =
        drive(&scratch, "gemini", &[command("sh work.sh; echo status $?")], &["--yolo"]).results.concat();
    for part in ["30000", "inside=1", "status 7"] {
        assert_has(&said, part);
    }
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn its_allow_rules_allow_what_they_did_and_no_more() {
    let scratch = guarded();
    let results =
        drive(&scratch, "gemini", &[command("printenv HEXWARD_SANDBOX"), command("touch made")], &[]).results;
    assert_has(&results[0], "Output: 1");
    assert_has(&results[1], "denied by policy");
}
