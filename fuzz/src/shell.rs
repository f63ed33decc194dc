//! The shell parser, the analysis and the risk model.

use std::sync::LazyLock;

use hexward_core::call::ToolCall;
use hexward_core::facts::NoFiles;
use hexward_core::permission::{Action, Level, PermissionManager};
use hexward_shell::{CommandKind, Word, join, parse};

use crate::policy::{EMPTY_POLICY, decide};

static POLICY: LazyLock<PermissionManager> = LazyLock::new(|| {
    let mut policy = EMPTY_POLICY.clone();
    for pattern in ["Bash(shipit:*)", "Bash(git push --force:*)", "Read(.env)"] {
        policy.add_rule(pattern, Action::Deny, Level::Deny, &NoFiles).expect("the rule is valid");
    }
    policy
});

pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let action = decide(&POLICY, &ToolCall::bash(&*text), bytes.len().is_multiple_of(2)).action();
    match parse(&text) {
        Ok(script) => {
            let commands = script.all_commands();
            if commands.iter().any(|command| program(&command.kind).as_deref() == Some("shipit")) {
                assert_ne!(action, Action::Allow, "a denied program was approved");
            }
        }
        Err(error) => assert_ne!(action, Action::Allow, "approved despite: {error}"),
    }
    if !text.contains('\0') {
        let written = parse(&join([&text])).expect("a quoted word parses");
        assert_eq!(program(&written.all_commands()[0].kind).as_deref(), Some(&*text));
    }
}

fn program(kind: &CommandKind) -> Option<String> {
    match kind {
        CommandKind::Simple { words, .. } => words.first().and_then(Word::literal),
        _ => None,
    }
}
