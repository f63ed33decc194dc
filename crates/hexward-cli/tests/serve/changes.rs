//! Listing what calls have changed, and taking it back.

use std::fs;

use serde_json::{Value, json};

use crate::approvals::raise;
use crate::fixture::{World, text, with};

/// The agent has emptied `notes`.
fn after_a_loss() -> (World, Value) {
    let world = World::new(&[]);
    fs::write(world.file("notes"), "precious").unwrap();
    let session = world.admin.post("/v1/sessions", json!({ "mode": "accept_edits", "user": "agent" })).ok();
    let write = json!({ "file_path": "notes", "content": "", "session": session["id"] });
    let written = world.agent.post("/v1/files/write", write).ok();
    let listed = world.agent.list("changes").remove(0);
    assert!(
        text(&written["notice"]).ends_with(&format!("hexward undo {}", text(&listed["call"]))),
        "{written}"
    );
    assert_eq!(listed["files"], json!([{ "path": world.file("notes"), "change": "modified", "inside": 0 }]));
    (world, listed)
}

#[test]
fn an_agents_undo_waits_for_a_yes_and_is_recorded() {
    let (world, listed) = after_a_loss();
    let id = raise(&world.agent, "/v1/undo", json!({}));
    let ask = format!("/v1/approvals/{id}");
    assert_eq!(
        world.approver.get(&ask).ok()["tool_input"]["command"],
        format!("hexward undo {}", text(&listed["call"]))
    );
    assert_eq!(fs::read(world.file("notes")).unwrap(), b"");
    world.approver.approve(&ask);
    let undone = world.agent.post("/v1/undo", with(json!({}), "approval", id)).ok();
    assert_eq!((&undone["done"], &undone["conflicts"]), (&json!(1), &json!([])));
    assert_eq!(fs::read(world.file("notes")).unwrap(), b"precious");
    assert_eq!(world.approver.list("changes")[0]["undoes"], json!([listed["call"]]));
    let records = world.agent.records();
    assert!(
        records
            .iter()
            .any(|record| record["decision"] == "undo" && record["actor"]["token"] == world.agent.id())
    );
}

#[test]
fn an_admin_undoes_at_once_and_a_later_edit_is_kept() {
    let (world, listed) = after_a_loss();
    fs::write(world.file("notes"), "by hand").unwrap();
    let undone = world.admin.post("/v1/undo", json!({ "whole_session": listed["session"] })).ok();
    assert_eq!(undone["conflicts"][0]["path"], json!(world.file("notes")));
    assert_eq!(fs::read(world.file("notes")).unwrap(), b"by hand");
}

#[test]
fn strangers_neither_see_nor_undo_a_call() {
    let (world, listed) = after_a_loss();
    world.site.add("globex", &[]);
    for token in
        [world.site.token("globex", "admin"), world.site.tenant(&["token", "acme", "--user", "colleague"])]
    {
        let stranger = world.server.client(&token);
        assert_eq!(stranger.list("changes"), [Value::Null; 0]);
        for body in
            [json!({}), json!({ "call": listed["call"] }), json!({ "whole_session": listed["session"] })]
        {
            stranger.post("/v1/undo", body).fails(404, "no such");
        }
    }
}
