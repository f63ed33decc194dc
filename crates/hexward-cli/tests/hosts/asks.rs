//! Asks that wait for `hexward approve`.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::{answer, assert_has, bash, decision, reason, scratch};

const BASH: &str = "codex-PreToolUse-Bash";

/// The id that a refusal tells the person to approve.
#[track_caller]
pub fn id_in(refusal: &str) -> String {
    assert_has(refusal, "`hexward approve ");
    refusal.split("`hexward approve ").nth(1).unwrap().chars().take(8).collect()
}

fn asking() -> Scratch {
    let scratch = scratch();
    scratch.user_settings(&json!({"permissions": {"ask": ["Bash(make:*)", "Edit(docs/**)"]}}));
    scratch
}

#[test]
fn a_yes_lets_the_very_same_call_pass_once() {
    let scratch = asking();
    let ask = |fields| answer(&scratch, BASH, fields);
    let id = id_in(reason(&ask(bash("make deploy"))));
    assert_eq!(id_in(reason(&ask(bash("make deploy")))), id);
    assert_has(&scratch.run(&["approve"]).ok(), &format!("{id}  codex"));
    assert_has(&scratch.run(&["approve", &id]).stderr, "no terminal");
    assert_eq!(decision(&ask(bash("make deploy"))), "deny");

    assert_has(&scratch.run(&["approve", &id, "--yes"]).ok(), "  | make deploy\n");
    assert_has(&scratch.run(&["approve"]).ok(), "No call waits");
    scratch.write("sub/file", "");
    assert_eq!(decision(&ask(bash("make deploy --all"))), "deny");
    assert_eq!(decision(&ask(json!({"cwd": "{W}/sub", "tool_input": {"command": "make deploy"}}))), "deny");
    assert_eq!(
        decision(&answer(&scratch, "gemini-BeforeTool-run_shell_command", bash("make deploy"))),
        "deny"
    );
    let later =
        json!({"session_id": "later", "tool_input": {"command": "make deploy", "description": "again"}});
    assert_eq!(ask(later.clone()), Value::Null);
    assert_ne!(id_in(reason(&ask(later))), id);

    let records = scratch.records();
    let step = |word: &str| records.iter().find(|record| record["decision"] == word).unwrap();
    assert_eq!(step("used")["context"]["id"], id);
    assert_eq!(step("used")["context"]["approved_by"], step("approved")["actor"]["user"]);
    assert_eq!(records.iter().filter(|record| record["context"]["approver"] == "person").count(), 1);
    scratch.run(&["audit", "verify"]).ok();
}

#[test]
fn no_yes_lifts_a_later_deny_or_serves_a_link_that_was_moved() {
    let scratch = asking();
    scratch.sh("mkdir ../one ../other; ln -s ../one link");
    let ask = |command| answer(&scratch, BASH, bash(command));
    for command in ["make >link/out", "make clean"] {
        scratch.run(&["approve", &id_in(reason(&ask(command))), "--yes"]).ok();
    }
    scratch.sh("ln -sfn ../other link");
    assert_eq!(decision(&ask("make >link/out")), "deny");
    scratch.user_settings(&json!({"permissions": {"deny": ["Bash(make:*)"]}}));
    assert!(!reason(&ask("make clean")).contains("hexward approve"));
}

#[test]
fn a_yes_lasts_an_hour() {
    let scratch = asking();
    let ask = || answer(&scratch, BASH, bash("make deploy"));
    scratch.run(&["approve", &id_in(reason(&ask())), "--yes"]).ok();
    scratch.sh("touch -t 202001010000 {H}/.local/state/hexward/asks/*.approved");
    assert_eq!(decision(&ask()), "deny");
}

#[test]
fn one_yes_serves_a_whole_patch_and_no_other() {
    let scratch = asking();
    let patch = |text| {
        let body = format!("*** Add File: docs/a\n+a\n*** Add File: docs/b\n+b\n*** Add File: c\n+{text}");
        answer(
            &scratch,
            "codex-PreToolUse-apply_patch",
            bash(&format!("*** Begin Patch\n{body}\n*** End Patch\n")),
        )
    };
    assert_has(&scratch.run(&["approve", &id_in(reason(&patch("seen"))), "--yes"]).ok(), "  | +seen\n");
    assert_eq!(decision(&patch("unseen")), "deny");
    assert_eq!(patch("seen"), Value::Null);
}

#[test]
fn a_person_can_decline_or_save_the_rule() {
    let scratch = scratch();
    let ask = || answer(&scratch, "codex-PreToolUse-mcp", json!({}));
    let id = id_in(reason(&ask()));
    scratch.run(&["approve", &id, "--no"]).ok();
    assert_has(&scratch.run(&["approve", &id, "--yes"]).stderr, "no call waits");
    let refused = ask();
    assert_has(reason(&refused), "add mcp__demo__echo");
    scratch.run(&["approve", &id_in(reason(&refused)), "--yes", "--always"]).ok();
    assert_eq!([ask(), ask()], [Value::Null, Value::Null]);
}

#[test]
fn the_call_is_shown_as_text_and_an_agent_cannot_answer() {
    let scratch = asking();
    let id = id_in(reason(&answer(&scratch, BASH, bash("make '\u{1b}[2J\rx\nApproved.'"))));
    let shown = scratch.run(&["approve", &id]).stdout + &scratch.run(&["approve"]).ok();
    assert!(!shown.contains(['\u{1b}', '\r']) && !shown.contains("\nApproved."), "{shown}");
    for command in [format!("hexward approve {id} --yes"), "hexward wrap codex session-1 -c make".into()] {
        let said = answer(&scratch, BASH, bash(&command));
        assert_eq!(decision(&said), "deny");
        assert!(!reason(&said).contains("in another terminal"), "{said}");
    }
}
