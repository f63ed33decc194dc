//! What has been done is never answered with 503, and an `Idempotency-Key` has it done once.

use std::{fs, thread};

use hexward_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::database::Database;
use crate::detached::{detach, end_of};
use crate::fixture::{Client, Site, World, text};
use crate::runs::{self, UNTIL_TOLD};

const COUNTED: &str = "echo once >>count; echo said";

fn keyed(client: &Client, key: &str) -> Client {
    client.with_header("Idempotency-Key", key)
}

fn count(world: &World) -> usize {
    fs::read_to_string(world.file("count")).unwrap_or_default().lines().count()
}

#[test]
fn a_retry_gets_the_first_answer_also_after_a_restart() {
    let mut world = World::new(&[]);
    let (agent, body) = (keyed(&world.agent, "k"), json!({ "command": COUNTED, "cwd": "." }));
    let first = agent.post("/v1/run", body.clone()).ok();
    let reordered = agent
        .open("POST", "/v1/run", json!({ "cwd": ".", "command": COUNTED }).to_string().as_bytes())
        .unwrap();
    assert_eq!(reordered.headers()["idempotent-replayed"], "true");
    agent.post("/v1/run", json!({ "command": "echo other >>count" })).fails(422, "another request");
    agent.post("/v1/runs", body.clone()).fails(422, "another request");
    keyed(&world.agent, &"k".repeat(256)).post("/v1/run", body.clone()).fails(400, "1 to 255");

    world.server.daemon.signal(Signal::KILL);
    world.server = world.site.serve(&[]);
    let agent = keyed(&world.server.client(&agent.token), "k");
    assert_eq!((agent.post("/v1/run", body.clone()).ok(), count(&world)), (first, 1));

    let colleague = world.site.tenant(&["token", "acme", "--user", "colleague"]);
    keyed(&world.server.client(&colleague), "k").post("/v1/run", body.clone()).ok();
    keyed(&world.server.client(&world.site.add("globex", &[])), "k").post("/v1/run", body.clone()).ok();
    assert!(count(&world) == 2 && world.site.worktree("globex").join("count").exists());

    world
        .site
        .sh(r#"sed -i 's/"seen_at":"2[0-9]*/"seen_at":"2020/' $(find {H} -path '*/spent_keys/*.json')"#);
    wait_until("the key has expired", || {
        agent.post("/v1/run", body.clone()).status == 200 && count(&world) == 3
    });
    agent.post("/v1/run", body).ok();
    assert_eq!(count(&world), 3);
}

#[test]
fn a_retry_is_told_of_a_command_that_still_runs_and_later_gets_its_lines() {
    let world = World::new(&[]);
    let agent = keyed(&world.agent, "k");
    let (run, lines) = runs::start(&agent);
    let early =
        agent.post("/v1/run", json!({ "command": UNTIL_TOLD, "stream": true })).fails(409, "under way");
    assert!(run.ends_with(text(&early["run"])));
    fs::write(world.file("go"), "").unwrap();
    let rest: Vec<Value> = lines.collect();
    let (again, lines) = runs::start(&agent);
    assert_eq!((again, lines.collect::<Vec<_>>()), (run, rest));

    let detached = [(); 2].map(|()| detach(&keyed(&world.agent, "other"), COUNTED));
    end_of(&agent, &detached[0]);
    assert!(detached[0] == detached[1] && count(&world) == 1);
}

#[test]
fn a_key_is_spent_only_by_a_call_that_acts() {
    let world = World::on(Site::new().accepting_edits(), &[], &[]);
    let agent = keyed(&world.agent, "k");
    assert_eq!(agent.run("echo >.git/hooks/pre-push")["ran"], false);
    let edit = json!({ "file_path": "notes", "old_string": "a", "new_string": "aa" });
    agent.post("/v1/files/edit", edit.clone()).fails(404, "notes");
    fs::write(world.file("notes"), "a").unwrap();
    assert_eq!(agent.post("/v1/files/edit", edit.clone()).ok(), agent.post("/v1/files/edit", edit).ok());
    assert_eq!(fs::read_to_string(world.file("notes")).unwrap(), "aa");

    let agent = keyed(&world.agent, "asks");
    let yes = crate::approvals::raise(&agent, "/v1/run", json!({ "command": "touch made" }));
    world.approver.approve(&format!("/v1/approvals/{yes}"));
    let approved = || agent.post("/v1/run", json!({ "command": "touch made", "approval": yes })).ok();
    assert!(approved() == approved() && world.file("made").exists());
}

#[test]
fn whatever_adds_or_takes_back_does_so_once_and_no_token_is_stored() {
    let world = World::new(&[]);
    world.agent.run(COUNTED);
    for (route, body) in [
        ("undo", json!({})),
        ("sessions", json!({})),
        ("rules", json!({ "action": "deny", "pattern": "Bash(x)" })),
    ] {
        let send = || keyed(&world.admin, route).post(&format!("/v1/{route}"), body.clone()).ok();
        assert_eq!(send(), send());
    }
    let issue = || keyed(&world.admin, "token").post("/v1/tokens", json!({ "user": "ci", "role": "agent" }));
    let token = issue().ok();
    issue().fails(409, "shown only once");
    assert_eq!(world.site.sh(&format!("grep -rlF {} {{H}} || true", text(&token["token"]))), "");
}

#[test]
fn a_command_that_outlasts_its_log_is_answered_and_recorded_later() {
    let world = World::new(&[]);
    let (_, lines) = runs::start(&world.agent);
    let logs = world.site.sh("find {H} -path '*/acme/*audit*' -name 'standing-*.jsonl'");
    let (log, aside) = (logs.trim(), world.site.root.join("log"));
    fs::rename(log, &aside).and_then(|()| fs::create_dir(log)).unwrap();
    fs::write(world.file("go"), "").unwrap();
    let last = lines.last().unwrap();
    assert!(last["exit_code"] == 0 && text(&last["warning"]).contains("carried out"), "{last}");
    world.agent.post("/v1/run", json!({ "command": COUNTED })).fails(503, "audit log");
    assert_eq!(count(&world), 0);

    fs::remove_dir(log).and_then(|()| fs::rename(aside, log)).unwrap();
    wait_until("its result is recorded", || {
        world.agent.records().iter().any(|record| record["context"]["kind"] == "result")
    });
    world.site.tenant(&["verify"]);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn of_many_requests_to_two_replicas_one_acts() {
    let (_database, site) = Database::with_site();
    let world = World::on(site, &[], &[]);
    let second = world.site.serve(&[]);
    let clients = [&world.server, &second].map(|server| keyed(&server.client(&world.agent.token), "k"));
    let send = |client: &Client| client.post("/v1/run", json!({ "command": COUNTED }));
    thread::scope(|scope| {
        for client in clients.iter().cycle().take(8) {
            scope.spawn(move || assert!(matches!(send(client).status, 200 | 409)));
        }
    });
    assert_eq!((send(&clients[0]).ok(), count(&world)), (send(&clients[1]).ok(), 1));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn what_is_done_as_the_database_fails_is_answered_and_stored_when_it_is_back() {
    let (mut database, site) = Database::with_site();
    let world = World::on(site.accepting_edits(), &[], &[]);
    // It holds a write between its being made and its being recorded.
    let wait = format!("cat >/dev/null; until test -e {}; do sleep 0.05; done", world.file("go").display());
    let hooks =
        json!({ "PostToolUse": [{ "matcher": "Write", "hooks": [{ "type": "command", "command": wait }] }] });
    let settings = world.site.write_json("acme.json", &json!({ "hooks": hooks }));
    world.site.tenant(&["set", "acme", "--settings", settings.to_str().unwrap()]);
    let run = || {
        keyed(&world.agent, "run").post("/v1/run", json!({ "command": format!("{COUNTED}; {UNTIL_TOLD}") }))
    };
    let write = || {
        keyed(&world.agent, "write").post("/v1/files/write", json!({ "file_path": "new", "content": "a" }))
    };
    let answers = thread::scope(|scope| {
        let calls = [scope.spawn(run), scope.spawn(write)];
        wait_until("both have acted", || count(&world) == 1 && world.file("new").exists());
        database.halt();
        fs::write(world.file("go"), "").unwrap();
        calls.map(|call| call.join().unwrap().ok())
    });
    assert_eq!(json!([answers[0]["exit_code"], answers[0]["stdout"]]), json!([0, "said\nfirst\n"]));
    assert!(answers.iter().all(|answer| text(&answer["warning"]).contains("carried out")));

    database.resume();
    wait_until("the answers are stored", || run().status == 200 && write().status == 200);
    assert_eq!(([run().ok(), write().ok()], count(&world)), (answers, 1));
    assert_eq!(end_of(&world.agent, &format!("/v1/runs/{}", text(&run().ok()["id"])))["how"], "exited");
    wait_until("the exit and both results are recorded", || {
        let is_last = |record: &&Value| record["context"]["kind"] == "result" || record["decision"] == "exit";
        world.agent.records().iter().filter(is_last).count() == 3
    });
    assert_eq!(world.admin.get("/v1/audit/verify").ok()["whole"], true);
}
