//! The rule parser and matchers. The input's first line is a rule, and the rest is what a call names.

use hexward_core::call::ToolCall;
use hexward_core::facts::NoFiles;
use hexward_core::permission::{Action, PermissionRule};
use serde_json::json;

use crate::policy::{EMPTY_POLICY, SOURCE, decide};

pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (pattern, subject) = text.split_once('\n').unwrap_or((&text, "src/main.rs"));
    let calls = [
        ToolCall::bash(subject),
        ToolCall::new("Read", json!({ "file_path": subject })),
        ToolCall::new("Edit", json!({ "file_path": subject })),
        ToolCall::new("WebFetch", json!({ "url": subject })),
        ToolCall::new(subject, json!({})),
    ];
    let before = calls.each_ref().map(|call| decide(&EMPTY_POLICY, call, false).action());
    for action in [Action::Allow, Action::Ask, Action::Deny] {
        let rule = PermissionRule::parse(pattern, action, &SOURCE)
            .ok()
            .or_else(|| PermissionRule::repair(pattern, action, &SOURCE))
            .or_else(|| PermissionRule::regex("Bash", pattern, action, &SOURCE).ok());
        let Some(rule) = rule else { continue };
        let mut policy = EMPTY_POLICY.clone();
        policy.load_rule(rule.clone(), &NoFiles);
        policy.lint(&rule);
        for (call, before) in calls.iter().zip(before) {
            let after = decide(&policy, call, false).action();
            assert!(before != Action::Deny || after == Action::Deny, "a rule lifted a built-in deny");
            assert!(action == Action::Allow || after >= before, "a restriction loosened a decision");
        }
    }
}
