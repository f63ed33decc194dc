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
    fs::create_dir_all(world.file(".claude/commands")).unwrap();
    fs::write(world.file(".claude/commands/a.md"), "edited").unwrap();
    let change = world.approver.list("held").remove(0);
    assert_eq!(json!([change["doubt"], change["current"]["text"]]), json!(["edited", "edited"]));
    world.approver.post("/v1/held", json!({ "apply": [change["id"]] })).fails(409, "`overwrite`");

    let apply =
        |client: &Client| client.post("/v1/held", json!({ "apply": [change["id"]], "overwrite": true }));
    let issued = world.admin.post("/v1/tokens", json!({ "user": "friend", "role": "approver" })).ok();
    apply(&world.admin).fails(403, "may have made");
    apply(&world.server.client(text(&issued["token"]))).fails(403, "may have made");
    apply(&world.approver).ok();
    assert_eq!(fs::read_to_string(world.file(".claude/commands/a.md")).unwrap(), "mine\n");
}

#[test]
fn a_tenant_applies_nothing_that_the_service_could_run() {
    let world = World::new(&[]);
    let script = "mkdir -p .claude/commands .hexward; ln -s / .claude/commands/link
        for name in check.sh .claude/commands/a.md .hexward/settings.json .git/hooks/pre-push; do echo {} >$name; done
        git config gpg.program /bin/sh";
    let hooks = json!({ "Idle": [{ "hooks": [{ "type": "command", "command": world.file("check.sh") }] }] });
    let settings = world.site.write_json("acme.json", &json!({ "hooks": hooks }));
    fs::write(world.file("check.sh"), "true")
        .and_then(|()| fs::write(world.file("setup.sh"), script))
        .unwrap();
    world.site.tenant(&["set", "acme", "--settings", settings.to_str().unwrap()]);
    assert_eq!(world.agent.run("sh setup.sh")["exit_code"], 0);

    let held = world.approver.list("held");
    for (name, why) in [
        ("check.sh", "built-in:programs"),
        (".claude/commands/a.md", "may load it"),
        (".claude/commands/link", "is a link"),
        (".hexward/settings.json", "built-in:settings"),
        (".git/hooks/pre-push", "built-in:git-hooks"),
        (".git/config", "built-in:git-config"),
    ] {
        let change = held.iter().find(|change| change["path"] == json!(world.file(name))).expect(name);
        assert!(text(&change["operator_only"]).contains(why), "{change}");
        world
            .approver
            .post("/v1/held", json!({ "apply": [change["id"]], "overwrite": true }))
            .fails(403, why);
    }
    let all: Value = held.iter().map(|change| change["id"].clone()).collect();
    world.approver.post("/v1/held", json!({ "discard": all })).ok();
    assert_eq!(fs::read_to_string(world.file("check.sh")).unwrap(), "true");
}

#[test]
fn a_review_neither_shows_nor_changes_what_a_rule_denies() {
    let world = World::new(&[]);
    world.admin.post("/v1/rules", json!({ "action": "deny", "pattern": "Read(denied.txt)" })).ok();
    world.site.sh(&format!(
        "cd {} && for word in one two quince; do echo HINT=$word | tee .env >denied.txt
         [ $word = quince ] || {{ git add -f .; git -c user.name=a -c user.email=a@b.test commit -qm $word; }}; done",
        world.file("").display()
    ));
    let reset = json!({ "command": "git reset -q --hard HEAD~1", "mode": "bypass_permissions" });
    world.admin.post("/v1/run", reset).ok();
    let held = world.approver.list("held");
    assert!(held.len() == 2 && !json!(held).to_string().contains("quince"), "{held:#?}");
    let apply = json!({ "apply": [held[1]["id"]], "overwrite": true });
    world.approver.post("/v1/held", apply).fails(403, "Read(denied.txt) denies it");
}
