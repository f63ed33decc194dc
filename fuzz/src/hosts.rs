//! What a host sends to its hook, and Codex's patches.

use std::path::Path;

use hexward_hosts::Host;
use serde_json::{Value, json};

use crate::policy::{EMPTY_POLICY, decide};

const SHELL_TOOLS: [(&str, &str); 3] =
    [("claude", "Bash"), ("codex", "Bash"), ("gemini", "run_shell_command")];

pub fn check_payload(bytes: &[u8]) {
    let written: Value = serde_json::from_slice(bytes).unwrap_or_default();
    for host in Host::all() {
        let Ok(Some(calls)) = host.calls_in(bytes) else { continue };
        assert!(!calls.is_empty(), "a tool would run with nothing decided");
        for call in &calls {
            drop(decide(&EMPTY_POLICY, call, false));
        }
        let is_shell =
            SHELL_TOOLS.iter().any(|(name, tool)| *name == host.name() && written["tool_name"] == *tool);
        if let Some(command) = written["tool_input"]["command"].as_str().filter(|_| is_shell) {
            let is_decided = calls.iter().any(|call| call.field("command") == Some(command));
            assert!(is_decided, "the command that would run is not among {calls:?}");
        }
    }
}

pub fn check_patch(bytes: &[u8]) {
    let (patch, cwd) = (String::from_utf8_lossy(bytes), Path::new("/srv/project"));
    let payload = json!({
        "hook_event_name": "PreToolUse", "session_id": "fuzz", "cwd": cwd,
        "tool_name": "apply_patch", "tool_input": { "command": patch },
    });
    let codex = Host::named("codex").expect("Codex is a host");
    let Ok(calls) = codex.calls_in(payload.to_string().as_bytes()) else { return };
    let calls = calls.expect("the event is one before a tool");
    let decided: Vec<_> = calls.iter().filter_map(|call| call.field("file_path")).map(Path::new).collect();
    assert!(!calls.is_empty() && decided.len() == calls.len());
    for line in patch.split('\n') {
        for directive in ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "] {
            if let Some(file) = line.trim().strip_prefix(directive) {
                assert!(decided.contains(&&*cwd.join(file)), "{file:?} would change with nothing decided");
            }
        }
    }
}
