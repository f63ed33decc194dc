//! Installs and a session of the first release, which every later one must recognise.
//! Never regenerate the snapshot: add another beside it.

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

#[test]
fn it_is_renewed_in_place_and_taken_out_whole() {
    for renews in [false, true] {
        let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
        scratch.restore(include_str!("format-1.json"));
        let settings = || serde_json::from_str::<Value>(&scratch.read("{H}/.claude/settings.json")).unwrap();
        if renews {
            scratch.run(&["install", "claude"]).ok();
            assert_eq!(settings()["hooks"]["PreToolUse"].as_array().unwrap().len(), 1);
        }
        scratch.run(&["uninstall", "claude"]).ok();
        assert_eq!(settings(), json!({ "model": "opus" }));
    }
}

#[test]
fn the_install_of_each_host_is_renewed_without_doubles_and_taken_out() {
    for renews in [false, true] {
        let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
        scratch.restore(include_str!("format-1-installs.json"));
        scratch.sh("ln -s /srv/bin/hexward {H}/.claude/hexward-prefix");
        for (host, file, event) in [
            ("claude", "{H}/.claude/settings.json", "PreToolUse"),
            ("codex", "{H}/.codex/hooks.json", "PreToolUse"),
            ("gemini", "{H}/.gemini/settings.json", "BeforeTool"),
        ] {
            if renews {
                scratch.run(&["install", host]).ok();
                let settings: Value = serde_json::from_str(&scratch.read(file)).unwrap();
                assert_eq!(settings["hooks"][event].as_array().unwrap().len(), 1, "{host}");
                assert!(!scratch.read(file).contains("/srv/bin/hexward"), "{host}");
            }
            scratch.run(&["uninstall", host]).ok();
        }
        let claudes: Value = serde_json::from_str(&scratch.read("{H}/.claude/settings.json")).unwrap();
        assert_eq!(claudes, json!({ "model": "opus" }));
        assert_eq!(scratch.read("{H}/.gemini/settings.json"), "{ \"theme\":  \"dark\" }\n");
        assert_eq!(scratch.read("{H}/.codex/config.toml").trim(), "model = \"o3\"");
        let left = scratch.sh("cd {H} && find .claude .codex .gemini -not -type d | sort");
        assert_eq!(left, ".claude/settings.json\n.codex/config.toml\n.gemini/settings.json");
    }
}

/// A session in which `sh made.sh` was refused, and a person has been shown `touch asked`, which has not started yet.
fn open_session() -> Scratch {
    let mut scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.restore(include_str!("format-1-session.json"));
    scratch.sh("ln -s {W} {H}/.local/state/hexward/sessions/host/calls/project");
    scratch.set_var("CLAUDE_CODE_SESSION_ID", "host");
    scratch
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_a_person_approved_before_the_upgrade_runs_once() {
    let scratch = open_session();
    scratch.user_settings(&json!({"permissions": {"ask": ["Bash(touch asked)"]}}));
    scratch.run(&["install", "claude"]).ok();
    let frame = scratch.fill("eval 'touch asked' < /dev/null && pwd -P >| {H}/claude-1a2b-cwd");
    let execute = || Ran::of(scratch.command(scratch.path("{H}/.claude/hexward-prefix")).arg(&frame), "");
    execute().ok();
    assert!(scratch.path("asked").exists());
    assert_eq!(execute().status, 126);
}

#[test]
#[cfg(target_os = "linux")]
fn a_refusal_from_before_the_upgrade_is_remembered() {
    let scratch = open_session();
    scratch.write("made.sh", "true");
    let status = |session| scratch.run(&["run", "--session", session, "--", "sh", "made.sh"]).status;
    assert_eq!(["host", "other"].map(status), [126, 0]);
}
