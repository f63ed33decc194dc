//! A file that hexward writes is replaced whole or not at all.

use hexward_testkit::{Ran, Scratch};
use serde_json::json;

use crate::{HEXWARD, scratch};

const WRITERS: [&str; 4] = ["report", "export", "export --format csv", "export --format bundle"];

fn with_session() -> Scratch {
    let scratch = scratch();
    let payload = json!({
        "hook_event_name": "PreToolUse", "session_id": "real", "cwd": scratch.work,
        "tool_name": "Bash", "tool_input": {"command": "ls"},
    });
    Ran::of(scratch.hexward().args(["hook", "codex"]), payload.to_string()).ok();
    scratch
}

/// Runs hexward where no file can take a byte, as on a full disk.
fn without_room(scratch: &Scratch, arguments: &str) -> String {
    scratch.sh(&format!("trap '' XFSZ; ulimit -f 0; {HEXWARD} {arguments} 2>&1 || echo status $?"))
}

#[test]
fn an_unknown_session_fails_by_name_and_leaves_the_old_file() {
    let scratch = with_session();
    scratch.write("old", "kept");
    let writing = WRITERS.iter().flat_map(|writer| ["old", "new"].map(|file| format!("{writer} -o {file}")));
    for line in writing.chain(["list", "show", "verify"].map(String::from)) {
        let said = scratch.sh(&format!("{HEXWARD} audit {line} raal 2>&1 || echo failed"));
        assert!(said.contains("raal") && said.contains("failed"), "{line}: {said}");
    }
    assert_eq!(scratch.sh("ls -A | xargs; cat old").trim(), ".git old\nkept");
}

#[test]
fn a_write_that_fails_leaves_all_as_it_was() {
    let scratch = with_session();
    scratch.sh("echo kept >old; echo kept >linked; ln linked twin");
    let writing =
        WRITERS.iter().flat_map(|writer| ["old", "linked"].map(|file| format!("audit {writer} -o {file}")));
    for line in writing.chain(["init".into()]) {
        let said = without_room(&scratch, &line);
        assert!(said.contains("too large") && said.contains("status 125"), "{line}: {said}");
    }
    assert_eq!(scratch.sh("ls -A | xargs; cat old linked").trim(), ".git linked old twin\nkept\nkept");
    scratch.run(&["init"]).ok();
}

#[test]
fn links_and_modes_are_kept() {
    let scratch = with_session();
    scratch.sh("echo old >a; chmod 640 a; ln -s a soft; ln -s later dangling; echo short >b; ln b b2; seq 99999 >c; ln c c2");
    scratch.sh(&format!("for file in soft dangling b c; do {HEXWARD} audit export -o $file; done"));
    let export = scratch.run(&["audit", "export"]).ok();
    for file in ["a", "later", "b2", "c2"] {
        assert_eq!(scratch.read(file), export, "{file}");
    }
    let modes = scratch.sh("[ -L soft ] && [ -L dangling ] && ls -l a later | cut -c-10");
    assert_eq!(modes.trim(), "-rw-r-----\n-rw-------");
}

#[test]
fn standard_output_and_a_named_pipe_can_be_the_file() {
    let scratch = with_session();
    let (command, export) = (format!("{HEXWARD} audit export -o"), scratch.run(&["audit", "export"]).ok());
    scratch.sh(&format!(
        "{command} /dev/stdout | cat >piped; echo first >log; {command} /dev/stdout >>log
         mkfifo fifo; cat fifo >heard & {command} fifo; wait; [ -p fifo ]"
    ));
    let expected = [export.clone(), format!("first\n{export}"), export];
    assert_eq!(["piped", "log", "heard"].map(|file| scratch.read(file)), expected);
}
