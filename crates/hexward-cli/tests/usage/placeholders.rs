//! A placeholder is never saved over the secret that it stood for.

use hexward::{Error, Guard, Mode, Places};
use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{SECRET, scratch};

fn project() -> Scratch {
    let mut scratch = scratch();
    scratch.set_var("APP_SECRET", "k7Rw2pXq9LmZ");
    scratch.write("config.py", format!("TOKEN = '{SECRET}'\nDEBUG = 0\n"));
    scratch.write("known.txt", "sign with k7Rw2pXq9LmZ\n");
    scratch.write("bare.txt", SECRET);
    scratch.write("notes.md", "Logs show nothing.\n");
    let cells = json!([{"id": "a", "source": ["import os\n", format!("key = \"{SECRET}\"")]}, {"id": "b", "source": ""}]);
    scratch.write_json("book.ipynb", &json!({"cells": cells}));
    scratch
}

fn write(file: &str, content: &str) -> (&'static str, Value) {
    ("Write", json!({"file_path": file, "content": content}))
}

fn edit(old: &str, new: &str) -> (&'static str, Value) {
    ("Edit", json!({"file_path": "config.py", "old_string": old, "new_string": new}))
}

fn cell(id: &str) -> (&'static str, Value) {
    (
        "NotebookEdit",
        json!({"notebook_path": "book.ipynb", "cell_id": id, "new_source": "key = \"[REDACTED]\""}),
    )
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

fn answers(calls: &[(&str, Value)]) -> Vec<(String, Value)> {
    let scratch = project();
    let line = |(tool, input): &(&str, Value)| json!({"tool_name": tool, "tool_input": input, "cwd": scratch.work, "mode": "bypass_permissions"});
    let lines = Vec::from_iter(calls.iter().map(line));
    let answers = scratch.check(&lines);
    assert_eq!(answers.len(), calls.len());
    lines.iter().map(Value::to_string).zip(answers).collect()
}

#[test]
fn every_way_to_write_it_back_is_denied() {
    let edits = json!([edit("DEBUG = 0", "DEBUG = 1").1, edit(SECRET, "[REDACTED]").1]);
    for (call, answer) in answers(&[
        write("config.py", "TOKEN = '[REDACTED]'\nDEBUG = 1\n"),
        write("config.py", "RENAMED: str = \"[REDACTED]\"\n"),
        write("known.txt", "Now sign with [REDACTED]\n"),
        write("bare.txt", "[REDACTED]\n"),
        edit(SECRET, "[REDACTED]"),
        edit("TOKEN = '[REDACTED]'", "TOKEN = '[REDACTED]'  # rotated"),
        ("MultiEdit", json!({"file_path": "config.py", "edits": edits})),
        cell("a"),
        cell("cell-0"),
        bash("cat >config.py <<'END'\nTOKEN = '[REDACTED]'\nEND"),
        bash("echo \"TOKEN = '[REDACTED]'\" | tee config.py"),
        bash("printf 'DEBUG = 1\\nTOKEN = \"[REDACTED]\"\\n' >new && mv new config.py"),
        bash("sed -i 's/TOKEN = .*/TOKEN = \"[REDACTED]\"/' config.py"),
        bash("echo '[REDACTED]' >bare.txt"),
    ]) {
        assert_eq!([&answer["action"], &answer["matched_rule"]], ["deny", "redaction:placeholder"], "{call}");
    }
}

#[test]
fn the_librarys_tools_and_a_patch_are_held_to_it() {
    let scratch = project();
    let places = Places::new(&scratch.work, [("HOME", &scratch.home)]).unwrap();
    let guard = Guard::builder().places(places).mode(Mode::AcceptEdits).open().unwrap();
    let changed = guard.read("config.py").unwrap().replace("DEBUG = 0", "DEBUG = 1");
    assert!(matches!(guard.write("config.py", &changed), Err(Error::Refused(_))));
    guard.edit("config.py", "DEBUG = 0", "DEBUG = 1").unwrap();
    assert_eq!(scratch.read("config.py"), changed.replace("[REDACTED]", SECRET));

    let patch = "*** Begin Patch\n*** Delete File: config.py\n*** Add File: config.py\n+TOKEN = '[REDACTED]'\n*** End Patch";
    let payload = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": scratch.work,
        "tool_name": "apply_patch", "tool_input": {"command": patch},
    });
    let said = Ran::of(scratch.hexward().args(["hook", "codex"]), payload.to_string()).ok();
    assert!(said.contains("deny") && said.contains("redaction:placeholder"), "{said}");
}

#[test]
fn a_mention_of_it_passes() {
    for (call, answer) in answers(&[
        write("notes.md", "Logs show [REDACTED].\nTOKEN = '[REDACTED]'\n"),
        write("new.py", "TOKEN = '[REDACTED]'\n"),
        write("config.py", &format!("TOKEN = '{SECRET}'\nMASK = '[REDACTED]'\n")),
        write("config.py", "# Logs show [REDACTED].\nTOKEN = os.environ['TOKEN']\n"),
        edit("DEBUG = 0", "MASK = '[REDACTED]'"),
        cell("b"),
        bash("echo \"MASK = '[REDACTED]'\" >>config.py"),
        bash("grep -F \"TOKEN = '[REDACTED]'\" config.py >found"),
    ]) {
        assert_eq!(answer["action"], "allow", "{call}");
    }
}
