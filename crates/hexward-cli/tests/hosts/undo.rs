//! A host's own file tools are saved first. The test plays the client, and makes the change between two hook calls.

use hexward_testkit::{Scratch, json_lines};
use serde_json::{Value, json};

use crate::{answer, assert_has, decision, reason, scratch};

const CLAUDE: [&str; 2] = ["claude-PreToolUse-Edit", "claude-PostToolUse-Edit"];
const CODEX: [&str; 2] = ["codex-PreToolUse-apply_patch", "codex-PostToolUse-apply_patch"];
const GEMINI: [&str; 2] = ["gemini-BeforeTool-replace", "gemini-AfterTool-read_file"];

fn call(host: [&str; 2], id: &str, tool: &str, input: Value) -> Value {
    let mut call = json!({"tool_name": tool, "tool_input": input});
    if host != GEMINI {
        call["tool_use_id"] = id.into();
    }
    call
}

/// Returns the answer after the tool.
#[track_caller]
fn use_tool(scratch: &Scratch, [before, after]: [&str; 2], call: &Value, change: &str) -> Value {
    let said = answer(scratch, before, call.clone());
    assert_ne!(decision(&said), "deny", "{said}");
    scratch.sh(change);
    answer(scratch, after, call.clone())
}

fn calls(scratch: &Scratch) -> Vec<Value> {
    json_lines(&scratch.run(&["changes", "--json"]).ok())
}

#[test]
fn every_file_tool_is_taken_back_and_its_losses_are_told() {
    let edit = json!({"file_path": "{W}/a", "old_string": "precious", "new_string": ""});
    let patch = "*** Begin Patch\n*** Delete File: a\n*** End Patch";
    for (host, tool, input) in [
        (CLAUDE, "Write", json!({"file_path": "{W}/a", "content": ""})),
        (CLAUDE, "Edit", edit.clone()),
        (CLAUDE, "MultiEdit", json!({"file_path": "{W}/a", "edits": []})),
        (CLAUDE, "NotebookEdit", json!({"notebook_path": "{W}/a", "new_source": ""})),
        (CODEX, "apply_patch", json!({"command": patch})),
        (GEMINI, "write_file", json!({"file_path": "a", "content": ""})),
        (GEMINI, "replace", edit),
    ] {
        let scratch = scratch();
        scratch.write("a", "precious");
        let said = use_tool(
            &scratch,
            host,
            &call(host, "1", tool, input),
            if host == CODEX { "rm a" } else { ": >a" },
        );
        let listed = calls(&scratch);
        assert_eq!((listed.len(), &listed[0]["command"]), (1, &json!(format!("{tool} a"))));
        let remedy = format!("hexward undo {}", listed[0]["call"].as_str().unwrap());
        assert_has(said["systemMessage"].as_str().unwrap(), &remedy);
        assert_has(said["hookSpecificOutput"]["additionalContext"].as_str().unwrap(), &remedy);
        assert!(scratch.records().iter().any(|record| record["decision"] == "changed"), "{tool}");
        scratch.run(&["undo", "--yes"]).ok();
        assert_eq!(scratch.read("a"), "precious", "{tool}");
    }
}

#[test]
fn a_patch_with_new_folders_moves_and_links_is_one_call() {
    let scratch = scratch();
    scratch.sh("echo one >a; echo two >b; ln -s b link");
    let patch = "*** Update File: a\n*** Move to: new/deep/a\n@@\n-one\n+1\n*** Delete File: link\n";
    let call = call(CODEX, "1", "apply_patch", json!({"command": patch}));
    use_tool(&scratch, CODEX, &call, "mkdir -p new/deep; echo 1 >new/deep/a; rm a link");
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!(scratch.sh("ls | xargs; cat a; readlink link"), "a b link\none\nb");
}

#[test]
fn a_file_outside_the_project_is_taken_back_too() {
    let scratch = scratch();
    let file = scratch.write("../outside/a", "one");
    let call = call(CLAUDE, "1", "Write", json!({"file_path": file, "content": "two"}));
    assert_eq!(use_tool(&scratch, CLAUDE, &call, "echo two >../outside/a"), Value::Null);
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!(scratch.read("../outside/a"), "one");
}

#[test]
fn a_file_that_cannot_be_saved_is_not_written() {
    let scratch = scratch();
    scratch.user_settings(&json!({"undo": {"maxSizeMB": 1}}));
    scratch.write("large", vec![b'x'; 2 << 20]);
    for (host, tool) in [(CLAUDE, "Write"), (GEMINI, "write_file")] {
        let said = answer(
            &scratch,
            host[0],
            call(host, "1", tool, json!({"file_path": "{W}/large", "content": ""})),
        );
        assert_eq!(decision(&said), "deny");
        assert_has(reason(&said), "undo.maxSizeMB");
    }
    assert_eq!(calls(&scratch), [Value::Null; 0]);
}

#[test]
fn a_call_that_the_person_refused_is_not_blamed_for_later_edits() {
    let scratch = scratch();
    scratch.write("a", "one");
    let write = |id| call(CLAUDE, id, "Write", json!({"file_path": "{W}/a", "content": "two"}));
    answer(&scratch, CLAUDE[0], write("refused"));
    use_tool(&scratch, CLAUDE, &write("approved"), "echo two >a");
    assert_eq!(calls(&scratch).len(), 1);

    answer(&scratch, CLAUDE[0], write("refused again"));
    answer(&scratch, "claude-Stop", json!({}));
    scratch.write("a", "by hand");
    assert_eq!(calls(&scratch).len(), 1);
}

#[test]
fn a_subagents_open_call_outlasts_the_main_agents_turn() {
    let scratch = scratch();
    scratch.write("a", "one");
    let mut write = call(CLAUDE, "1", "Write", json!({"file_path": "{W}/a", "content": "two"}));
    write["agent_id"] = "helper".into();
    answer(&scratch, CLAUDE[0], write.clone());
    answer(&scratch, "claude-Stop", json!({}));
    scratch.write("a", "two");
    answer(&scratch, CLAUDE[1], write);
    scratch.run(&["undo", "--yes"]).ok();
    assert_eq!(scratch.read("a"), "one");
}
