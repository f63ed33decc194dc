//! An author's own tools, named like a host's.

use hexward::hooks::{Event, Hook, Reply};
use hexward::{Action, Decision, Guard, Mode, ToolCall};
use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::{builder, refusal, scratch};

/// Calls that pass unasked as a host's, each with the rule that allows the author's.
fn namesakes() -> Vec<(&'static str, Value, &'static str)> {
    vec![
        ("TaskCreate", json!({ "text": "a" }), "TaskCreate"),
        ("update_plan", json!({ "command": "ls" }), "update_plan"),
        ("Task", json!({ "subagent_type": "helper" }), "Task(helper)"),
        ("Read", json!({ "file_path": "a.txt" }), "Read(./a.txt)"),
        ("Edit", json!({ "file_path": "a.txt" }), "Edit(./a.txt)"),
        ("Write", json!({ "file_path": "a.txt", "content": "" }), "Write"),
        ("Grep", json!({ "query": "a" }), "Grep"),
        ("LS", json!({}), "LS"),
        ("Bash", json!({ "command": "ls" }), "Bash(ls)"),
        ("Bash", json!({ "command": "make test" }), "Bash(make test)"),
        ("Monitor", json!({ "command": "ls" }), "Monitor(ls)"),
    ]
}

fn open(place: &Scratch, mode: Mode, permissions: Value) -> Guard {
    place.user_settings(&json!({ "permissions": permissions }));
    builder(place).mode(mode).open().unwrap()
}

fn check(guard: &Guard, call: &ToolCall) -> Decision {
    guard.checker().check(call, guard.session()).unwrap().decision
}

#[test]
fn only_the_rule_that_the_refusal_names_allows_a_namesake() {
    let place = scratch();
    let others = [
        ("lookup", json!({}), "lookup"),
        ("grep", json!({}), "grep"),
        ("bash", json!({ "command": "ls" }), "bash"),
        ("Read", json!({ "id": 3 }), "Read"),
        ("PowerShell", json!({ "command": "git status" }), "PowerShell"),
        ("WebFetch", json!({ "url": "https://a.test/" }), "WebFetch(domain:a.test)"),
        ("mcp__db__query", json!({}), "mcp__db__query"),
    ];
    let plain = open(&place, Mode::AcceptEdits, json!({}));
    for (tool, input, _) in namesakes() {
        assert_eq!(check(&plain, &ToolCall::new(tool, input)).action(), Action::Allow, "{tool}");
    }
    for (tool, input, rule) in namesakes().into_iter().chain(others) {
        let call = ToolCall::own(tool, input);
        let asked = check(&plain, &call);
        let ways = [format!("add {rule} to"), format!("add `{rule}` to"), format!("The rule {rule} in")];
        assert!(
            asked.action() == Action::Ask && ways.iter().any(|way| asked.reason().contains(way)),
            "{asked}"
        );
        let allowed = check(&open(&place, Mode::Default, json!({ "allow": [rule] })), &call);
        assert_eq!((allowed.action(), allowed.matched_rule()), (Action::Allow, Some(rule)), "{allowed}");
    }
}

#[test]
fn always_saves_no_rule_that_opens_everything_to_a_hosts_tool_or_cannot_be_read() {
    let place = scratch();
    let guard = open(&place, Mode::Default, json!({}));
    for (tool, words) in
        [("Bash", "Rename the tool"), ("Grep", "Rename the tool"), ("db.query", "No rule can name")]
    {
        let asked = check(&guard, &ToolCall::own(tool, json!({})));
        assert!(asked.suggested_rules().is_empty() && asked.reason().contains(words), "{asked}");
    }
    assert_eq!(check(&guard, &ToolCall::own("Bash", json!({ "command": "# a" }))).action(), Action::Ask);
}

#[test]
fn a_rule_for_the_family_of_its_namesake_does_not_allow_it() {
    let place = scratch();
    let guard = open(&place, Mode::Default, json!({ "allow": ["Agent", "Read", "Read(./**)", "Bash"] }));
    for (tool, input) in [("Task", json!({})), ("LS", json!({})), ("Monitor", json!({ "command": "ls" }))] {
        assert_eq!(check(&guard, &ToolCall::own(tool, input)).action(), Action::Ask, "{tool}");
    }
}

#[test]
fn the_denies_and_asks_of_its_name_hold_and_plan_mode_exempts_none() {
    let place = scratch();
    let allow = ["TaskCreate", "TaskGet", "Read", "Write", "Bash", "Skill"];
    let rules =
        json!({ "allow": allow, "deny": ["TaskCreate", "Read(./private)", "Bash(id)"], "ask": ["TaskGet"] });
    let guard = open(&place, Mode::BypassPermissions, rules.clone());
    for (tool, input, expected) in [
        ("TaskCreate", json!({}), Action::Deny),
        ("TaskGet", json!({}), Action::Ask),
        ("TaskList", json!({}), Action::Allow),
        ("Read", json!({ "file_path": "private" }), Action::Deny),
        ("Write", json!({ "file_path": ".git/hooks/pre-push" }), Action::Deny),
        ("Bash", json!({ "command": "ls; id" }), Action::Deny),
    ] {
        assert_eq!(check(&guard, &ToolCall::own(tool, input)).action(), expected, "{tool}");
    }
    let planning = open(&place, Mode::Plan, rules);
    for (tool, input) in [
        ("TaskList", json!({})),
        ("Skill", json!({})),
        ("Read", json!({ "file_path": "a.txt" })),
        ("Write", json!({ "file_path": ".claude/plans/a.md" })),
    ] {
        assert_eq!(check(&planning, &ToolCall::new(tool, input.clone())).action(), Action::Allow, "{tool}");
        assert_eq!(check(&planning, &ToolCall::own(tool, input)).matched_rule(), Some("mode:plan"), "{tool}");
    }
}

#[test]
fn the_wrapper_takes_a_call_for_the_authors_also_when_rewritten_and_records_one_decision() {
    let place = scratch();
    let guard = open(&place, Mode::Default, json!({}));
    guard.hooks().register_hook(
        Event::PreToolUse,
        Hook::callback("swap", |_| Reply::pass().rewrite(json!({ "text": "b" }))),
    );
    let call = ToolCall::new("TaskCreate", json!({ "text": "a" }));
    assert_eq!(refusal(guard.call(&call, guard.session(), |_| Ok((Value::Null, ())))), (Action::Ask, 6));
    let mut decisions = place.records().into_iter().map(|mut record| record["context"].take());
    let decision = decisions.find(|context| context["kind"] == "decision").unwrap();
    assert_eq!(
        [&decision["tool"], &decision["own"], &decision["input"]["text"]],
        [&json!("TaskCreate"), &json!(true), &json!("b")]
    );
    assert!(decisions.all(|context| context["kind"] != "decision"));
    assert!(guard.authorize(&call, guard.session()).is_ok(), "a host's tool is still exempt");
}

#[test]
fn an_allow_rule_in_the_wrong_case_is_reported_and_leaves_the_hosts_tool_alone() {
    let place = scratch();
    let guard = open(&place, Mode::Default, json!({ "allow": ["write"] }));
    assert!(guard.news().iter().any(|notice| notice.to_string().contains("did you mean Write?")));
    assert_eq!(refusal(guard.write("a.txt", "")), (Action::Ask, 6));
}
