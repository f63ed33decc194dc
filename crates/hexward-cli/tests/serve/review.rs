//! Reviewing held changes.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Client, World, text};

/// Has a program change protected files, and returns what is held, by path.
fn hold(world: &World, client: &Client, content: &str) -> Vec<Value> {
    let script = format!(
        "mkdir -p .claude/commands; echo {content} >.claude/commands/a.md; echo {content} >.git/hooks/pre-push"
    );
    fs::write(world.file("setup.sh"), script).unwrap();
    assert_eq!(client.run("sh setup.sh")["exit_code"], 0);
    world.approver.list("held")
}

#[test]
fn an_approver_applies_or_discards_exactly_what_was_listed() {
    let world = World::new(&[]);
    let review = |verdicts| world.approver.post("/v1/held", verdicts);
    let (stale, held) = (hold(&world, &world.agent, "one"), hold(&world, &world.agent, "two"));
    let shown =
        |change: &Value| json!([change["path"], change["change"], change["command"], change["held"]["text"]]);
    let expected = [".claude/commands/a.md", ".git/hooks/pre-push"]
        .map(|name| json!([world.file(name), "created", "sh setup.sh", "two\n"]));
    assert_eq!(held.iter().map(shown).collect::<Vec<_>>(), expected);
    review(json!({ "apply": [stale[0]["id"]], "discard": [held[1]["id"]] })).fails(409, "no longer");
    review(json!({ "worktree": "/" })).fails(404, "no such worktree");

    let done = review(json!({ "apply": [held[0]["id"]], "discard": [held[1]["id"]] })).ok();
    assert_eq!(fs::read_to_string(world.file(".claude/commands/a.md")).unwrap(), "two\n");
    assert!(!world.file(".git/hooks/pre-push").exists() && world.approver.list("held").is_empty());
    let records = world.approver.records();
    let record = records.iter().find(|record| record["decision"] == "review").unwrap();
    assert!(record.to_string().contains(world.approver.id()));
    world.admin.post("/v1/undo", json!({ "call": text(&done["call"]) })).ok();
    assert!(!world.file(".claude/commands/a.md").exists());
}

#[test]
fn nobody_applies_a_change_of_their_own_or_loses_an_edit_unawares() {
    let world = World::new(&[]);
    hold(&world, &world.admin, "mine");
    fs::write(world.file(".git/hooks/pre-push"), "edited").unwrap();
    let change = world.approver.list("held").pop().unwrap();
    assert_eq!(json!([change["doubt"], change["current"]["text"]]), json!(["edited", "edited"]));
    world.approver.post("/v1/held", json!({ "apply": [change["id"]] })).fails(409, "`overwrite`");

    let apply =
        |client: &Client| client.post("/v1/held", json!({ "apply": [change["id"]], "overwrite": true }));
    let issued = world.admin.post("/v1/tokens", json!({ "user": "friend", "role": "approver" })).ok();
    apply(&world.admin).fails(403, "may have made");
    apply(&world.server.client(text(&issued["token"]))).fails(403, "may have made");
    apply(&world.approver).ok();
    assert_eq!(fs::read_to_string(world.file(".git/hooks/pre-push")).unwrap(), "mine\n");
}
