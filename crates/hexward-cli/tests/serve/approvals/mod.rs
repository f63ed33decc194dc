//! Asks, and the people who answer them.

mod previews;
mod report;

use std::thread;

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::fixture::{Client, World, bash, text, with};

/// Makes a call that asks without waiting, and returns the ask's id.
pub fn raise(client: &Client, path: &str, call: Value) -> String {
    let waiting = client.post(path, with(call, "wait", false)).fails(202, "being asked");
    text(&waiting["approval"]["id"]).to_owned()
}

#[test]
fn an_ask_waits_for_a_yes_and_the_records_name_who_gave_it() {
    let world = World::new(&[]);
    let ran = thread::scope(|scope| {
        let running = scope.spawn(|| world.agent.run("touch made"));
        let ask = world.approver.next_ask();
        let shown = world.approver.get(&ask).ok();
        assert_eq!(shown["tool_input"]["command"], "touch made");
        assert_eq!(shown["decision"]["chain"][2]["matched_rule"], "Bash(touch:*)");
        assert!(!world.file("made").exists());
        world.approver.approve(&ask);
        running.join().unwrap()
    });
    assert!(ran["exit_code"] == 0 && world.file("made").exists(), "{ran}");

    let records = world.agent.records();
    let of = |decision: &str| records.iter().find(|record| record["decision"] == decision).unwrap();
    assert_eq!(
        of("approved")["actor"],
        json!({ "user": "approver", "token": world.approver.id(), "tenant": "acme" })
    );
    assert_eq!(of("used")["context"]["answered_by"]["id"], world.approver.id());
    assert_eq!(of("used")["actor"]["token"], world.agent.id());
}

#[test]
fn a_no_reaches_the_agent_with_its_comment_and_is_final() {
    let world = World::new(&[]);
    let id = raise(&world.agent, "/v1/authorize", bash("touch made"));
    let ask = format!("/v1/approvals/{id}");
    world.approver.post(&ask, json!({ "approve": false, "comment": "use the build folder" })).ok();
    world.admin.post(&ask, json!({ "approve": true })).fails(409, "no longer waiting");
    let answer = world.agent.post("/v1/authorize", with(bash("touch made"), "approval", id)).ok();
    assert!(
        answer["allowed"] == false && text(&answer["refusal"]).contains("use the build folder"),
        "{answer}"
    );
}

#[test]
fn an_ask_that_times_out_is_denied() {
    let world = World::new(&["--approval-timeout", "1s"]);
    let ran = world.agent.run("touch made");
    assert!(ran["exit_code"] == 126 && text(&ran["stderr"]).contains("timed out"), "{ran}");
    assert!(!world.file("made").exists());
    let last = world.agent.records().pop().unwrap();
    assert_eq!((&last["decision"], &last["context"]["kind"]), (&json!("deny"), &json!("approval")));

    let ask = format!("/v1/approvals/{}", raise(&world.agent, "/v1/run", json!({ "command": "touch late" })));
    wait_until("the ask has expired", || world.approver.get(&ask).ok()["state"] == "expired");
    world.approver.post(&ask, json!({ "approve": true })).fails(409, "no longer waiting");
}

#[test]
fn an_approval_binds_the_exact_call_and_works_once() {
    let world = World::new(&[]);
    std::fs::create_dir(world.file("sub")).unwrap();
    let call = json!({ "command": "touch made; echo ran >>count" });
    let id = raise(&world.agent, "/v1/run", call.clone());
    world.approver.approve(&format!("/v1/approvals/{id}"));

    let call = with(call, "approval", id.as_str());
    let other_session = world.agent.post("/v1/sessions", json!({})).ok()["id"].take();
    for (name, other) in
        [("command", json!("touch other")), ("cwd", json!("sub")), ("session", other_session)]
    {
        world.agent.post("/v1/run", with(call.clone(), name, other)).fails(409, "another call");
    }
    let unconfined = with(bash(text(&call["command"])), "approval", id);
    world.agent.post("/v1/authorize", unconfined).fails(409, "another call");

    let mut statuses = thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| world.agent.post("/v1/run", call.clone()).status))
            .map(|one| one.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(std::fs::read_to_string(world.file("count")).unwrap(), "ran\n");
}

#[test]
fn a_yes_does_not_outweigh_a_later_deny_and_nobody_answers_their_own_ask() {
    let world = World::new(&[]);
    let id = raise(&world.admin, "/v1/run", json!({ "command": "touch made" }));
    let ask = format!("/v1/approvals/{id}");
    world.admin.post(&ask, json!({ "approve": true })).fails(403, "its own ask");
    world.approver.approve(&ask);
    world.admin.post("/v1/rules", json!({ "action": "deny", "pattern": "Bash(touch made)" })).ok();
    let ran = world.admin.post("/v1/run", json!({ "command": "touch made", "approval": id })).ok();
    assert!(ran["exit_code"] == 126 && !world.file("made").exists(), "{ran}");
}

#[test]
fn revoking_a_token_withdraws_its_ask() {
    let world = World::new(&[]);
    let ran = thread::scope(|scope| {
        let running = scope.spawn(|| world.agent.run("touch made"));
        world.approver.next_ask();
        world.site.tenant(&["revoke", "acme", world.agent.id()]);
        running.join().unwrap()
    });
    assert!(text(&ran["stderr"]).contains("withdrawn"), "{ran}");
    assert_eq!(world.approver.list("approvals")[0]["state"], "withdrawn");
}

#[test]
fn an_ask_that_nobody_waits_for_is_still_closed_on_record_across_a_restart() {
    let World { agent, approver, server, site, .. } = World::new(&["--approval-timeout", "1s"]);
    let ask = format!("/v1/approvals/{}", raise(&agent, "/v1/run", json!({ "command": "touch made" })));
    wait_until("its time is up", || approver.get(&ask).ok()["state"] == "expired");
    site.tenant(&["revoke", "acme", agent.id()]);
    drop(server);

    let server = site.serve(&[]);
    let approver = server.client(&approver.token);
    for decision in ["expired", "ended"] {
        wait_until(decision, || approver.records().iter().any(|record| record["decision"] == decision));
    }
}

#[test]
fn a_deny_that_is_added_while_an_ask_waits_holds() {
    let world = World::new(&[]);
    let deny =
        |pattern| drop(world.admin.post("/v1/rules", json!({ "action": "deny", "pattern": pattern })).ok());
    let run_after = |command: &str, meanwhile: &dyn Fn()| {
        thread::scope(|scope| {
            let running = scope.spawn(|| world.agent.run(command));
            let ask = world.approver.next_ask();
            meanwhile();
            world.approver.approve(&ask);
            running.join().unwrap()
        })
    };
    let ran = run_after("touch made", &|| deny("Bash(touch made)"));
    assert!(ran["exit_code"] == 126 && text(&ran["stderr"]).contains("Bash(touch made)"), "{ran}");
    assert!(!world.file("made").exists());

    // The sandbox is built from the new rules too.
    std::fs::write(world.file("write.sh"), "echo x >guarded").unwrap();
    let ran = run_after("touch other; sh write.sh", &|| deny("Edit(guarded)"));
    assert!(world.file("other").exists() && !world.file("guarded").exists(), "{ran}");
}
