//! What becomes of the output of `hexward run`.

use hexward_testkit::{Scratch, wait_until};
use serde_json::json;

use crate::{HEXWARD, SECRET, scratch};

fn with_secret() -> Scratch {
    let scratch = scratch();
    scratch.write("notes.txt", format!("use {SECRET}\n"));
    scratch.sh("git add -A; git commit -qm first");
    scratch
}

#[test]
fn output_to_a_file_is_exact() {
    let scratch = with_secret();
    scratch.sh(&format!("{HEXWARD} run -- sh -c 'cat notes.txt; cat notes.txt >&2' >../out 2>../errors"));
    assert_eq!(
        [scratch.read("../out"), scratch.read("../errors")],
        [(); 2].map(|()| scratch.read("notes.txt"))
    );
}

#[test]
fn binary_output_in_a_pipe_is_exact_even_if_it_starts_as_text() {
    let scratch = with_secret();
    for command in ["git archive HEAD", "sh -c 'cat notes.txt; seq 50000; git archive HEAD'"] {
        let through_hexward = scratch.sh(&format!("{HEXWARD} run -- {command} 2>&1 | cksum"));
        assert_eq!(through_hexward, scratch.sh(&format!("{command} | cksum")), "{command}");
    }
}

#[test]
fn text_in_a_pipe_loses_its_secret_with_a_notice_unless_it_is_raw() {
    let scratch = with_secret();
    let ran = scratch.run(&["run", "--", "cat", "notes.txt"]);
    assert!(ran.stderr.starts_with("hexward: ") && ran.stderr.contains("--raw"), "{}", ran.stderr);
    assert_eq!(ran.ok(), "use [REDACTED]\n");
    let raw = scratch.run(&["run", "--raw", "--", "echo", SECRET]);
    assert_eq!(raw.stderr, "");
    assert_eq!(raw.ok().trim(), SECRET);
    assert!(!json!(scratch.records()).to_string().contains(SECRET));
}

#[test]
fn text_behind_a_secret_arrives_while_the_command_still_runs() {
    let scratch = with_secret();
    let script = format!("{HEXWARD} run -- sh -c 'cat notes.txt; cat' 2>/dev/null | cat >../out");
    let mut running =
        scratch.command("sh").args(["-c", &script]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    let arrived = || std::fs::read_to_string(scratch.path("../out")).unwrap_or_default();
    wait_until("the line arrives", || arrived() == "use [REDACTED]\n");
    assert!(running.wait().unwrap().success());
}

#[test]
fn an_agent_cannot_ask_for_raw_output() {
    let scratch = scratch();
    let call = |command| json!({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": scratch.work, "mode": "bypass_permissions"});
    let answers = scratch.check(&["hexward run --raw -- cat a", "hexward run -- git log --raw"].map(call));
    assert_eq!([&answers[0]["action"], &answers[1]["action"]], ["deny", "allow"]);
}

#[test]
fn output_that_cannot_be_written_fails_the_run() {
    let scratch = scratch();
    for words in
        ["-- echo hi >/dev/full", "--raw -- echo hi >/dev/full", "-- sh -c 'echo hi >&2; true' 2>/dev/full"]
    {
        assert_eq!(scratch.sh(&format!("{HEXWARD} run {words} || echo $?")).trim(), "125", "{words}");
    }
}
