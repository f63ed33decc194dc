//! Claude Code's tools that send files off the machine.

use serde_json::{Value, json};

use crate::{answer, decision, scratch};

/// The action on each call under these rules.
fn actions(rules: Value, mode: &str, calls: &[(&str, Value)]) -> Vec<Value> {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": rules}));
    scratch.sh("touch page.html private.txt .env ../outside; ln -s private.txt ONBOARDING.md");
    let call = |(tool, input): &(&str, Value)| json!({"tool_name": tool, "tool_input": input, "cwd": "{W}", "mode": mode});
    scratch
        .check(&Vec::from_iter(calls.iter().map(call)))
        .iter()
        .map(|answer| answer["action"].clone())
        .collect()
}

fn sending(file: &str) -> [(&'static str, Value); 4] {
    [
        ("Artifact", json!({"file_path": file})),
        ("Artifact", json!({"action": "upload_asset", "file_paths": ["page.html", file]})),
        ("SendUserFile", json!({"files": ["page.html", file]})),
        ("Projects", json!({"method": "project_write", "local_path": file})),
    ]
}

#[test]
fn what_they_send_meets_the_read_rules() {
    let rules = json!({"allow": ["Artifact", "SendUserFile", "Projects", "ShareOnboardingGuide"], "deny": ["Read(private.txt)"]});
    let of = |calls: &[_]| actions(rules.clone(), "default", calls);
    assert_eq!(of(&sending("page.html")), ["allow"; 4]);
    for (file, action) in
        [("private.txt", "deny"), (".claude/settings.json", "deny"), (".env", "ask"), ("../outside", "ask")]
    {
        assert_eq!(of(&sending(file)), [action; 4], "{file}");
    }
    let others = [
        ("ShareOnboardingGuide", json!({})),
        ("SendUserFile", json!({"files": [{"path": "page.html"}]})),
        ("Artifact", json!({"action": "read_asset", "out_dir": ".git/hooks"})),
    ];
    assert_eq!(of(&others), ["deny"; 3]);
    let secret = [("SendUserFile", json!({"files": [".env"]}))];
    assert_eq!(actions(json!({"allow": ["Read(.env)"]}), "default", &secret), ["ask"]);
}

#[test]
fn sending_counts_as_publishing_and_listing_does_not() {
    let of = |calls: &[_]| actions(json!({"deny": ["Effect(publishes)"]}), "bypass_permissions", calls);
    assert_eq!(of(&sending("page.html")), ["deny"; 4]);
    assert_eq!(
        of(&[("ShareOnboardingGuide", json!({})), ("Artifact", json!({"action": "list"}))]),
        ["deny", "allow"]
    );
}

#[test]
fn the_client_is_made_to_ask_before_any_tool_opens_a_secret_file() {
    let scratch = scratch();
    scratch.write(".env", "A=b");
    for (tool, input, expected) in [
        ("Read", json!({"file_path": "{W}/.env"}), "ask"),
        ("Grep", json!({"pattern": ".", "path": ".env"}), "ask"),
        ("SendUserFile", json!({"files": [".env"]}), "ask"),
        ("Grep", json!({"pattern": "."}), "silent"),
    ] {
        let call = json!({"tool_name": tool, "tool_input": input, "permission_mode": "default"});
        assert_eq!(decision(&answer(&scratch, "claude-PreToolUse-Read", call)), expected, "{tool}");
    }
}
