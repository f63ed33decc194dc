//! What a tenant makes the service itself store, or hold in memory.

use std::{fs, thread};

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::approvals::raise;
use crate::fixture::{Answer, Client, World, text};

#[test]
fn sessions_rules_and_tokens_cannot_be_added_without_end() {
    let world = World::new(&["--daily-log-mb", "1"]);
    let runs_out = |act: &dyn Fn() -> Answer| {
        (0..100).map(|_| act()).find(|answer| answer.status != 200).unwrap().fails(429, "--daily-log-mb");
    };
    let add_and_remove = |client: &Client, route: &str, object: Value| match client.post(route, object) {
        added if added.status == 200 => client.delete(&format!("{route}/{}", text(&added.body["id"]))),
        refused => refused,
    };
    runs_out(&|| add_and_remove(&world.agent, "/v1/sessions", json!({})));

    let issue = || world.admin.post("/v1/tokens", json!({ "user": "bot", "role": "agent" }));
    let [first, second] = [(); 2].map(|()| format!("/v1/tokens/{}", text(&issue().ok()["id"])));
    runs_out(&|| world.admin.delete(&first));
    runs_out(&issue);
    runs_out(&|| {
        add_and_remove(&world.admin, "/v1/rules", json!({ "action": "deny", "pattern": "Read(x)" }))
    });
    assert!(world.admin.delete(&second).ok()["revoked_at"].is_string());
}

#[test]
fn large_asks_neither_pile_up_nor_stay_large() {
    let world = World::new(&[]);
    let hosts: Vec<String> = (0..500).map(|number| format!("curl https://h{number}.example.test/")).collect();
    let asks = [
        raise(&world.agent, "/v1/authorize", json!({ "tool_name": "x".repeat(100_000), "tool_input": {} })),
        raise(&world.agent, "/v1/run", json!({ "command": hosts.join(";") })),
    ];
    let size = |path| world.approver.get(path).ok().to_string().len();
    assert!(size("/v1/approvals?brief=true") < 15_000);
    for id in asks {
        world.approver.post(&format!("/v1/approvals/{id}"), json!({ "approve": false })).ok();
    }
    assert!(size("/v1/approvals") < 30_000);

    // In JSON, each of these characters takes six bytes.
    let write = json!({ "file_path": "a", "content": "\u{1}".repeat(2 << 20), "wait": false });
    let statuses = [(); 4].map(|()| world.agent.post("/v1/files/write", write.clone()).status);
    assert_eq!(statuses, [202, 202, 202, 429]);
}

#[test]
fn answers_that_nobody_reads_take_only_so_much_memory() {
    let world = World::new(&[]);
    fs::write(world.file("small"), "text").unwrap();
    let (ask, mut unread) = (large_ask(&world), Vec::new());
    while let Some(answer) = world.agent.open("GET", &ask, &[]).ok().filter(|answer| answer.status() == 200) {
        unread.push(answer);
        assert!(unread.len() <= 18, "each has 15 MB");
    }
    let read = |client: &Client| client.post("/v1/files/read", json!({ "file_path": "small" }));
    read(&world.agent).fails(429, "MB of answers");
    read(&world.admin).ok();
    drop(unread);
    wait_until("the memory is given back", || read(&world.agent).status == 200);
}

#[test]
fn a_large_read_waits_until_there_is_memory_for_it() {
    let world = World::new(&[]);
    let content = "word\n".repeat(60_000);
    fs::write(world.file("large"), &content).unwrap();
    let ask = large_ask(&world);
    let unread = [(); 5].map(|()| world.agent.open("GET", &ask, &[]).unwrap());
    let has_record = |kind: &str| {
        let is_wanted =
            |record: &Value| record["context"]["kind"] == kind && record["context"]["tool"] == "Read";
        world.admin.records().iter().any(is_wanted)
    };
    thread::scope(|scope| {
        let reading = scope.spawn(|| world.agent.post("/v1/files/read", json!({ "file_path": "large" })));
        wait_until("it is decided", || has_record("decision"));
        assert_eq!(world.admin.post("/v1/run", json!({ "command": "cat large" })).ok()["exit_code"], 0);
        assert!(!has_record("result"));
        drop(unread);
        assert!(reading.join().unwrap().ok()["content"] == content);
    });
}

/// The path of an ask that takes 15 MB to show.
fn large_ask(world: &World) -> String {
    let write = json!({ "file_path": "a", "content": "\u{1}".repeat(5 << 19) });
    format!("/v1/approvals/{}", raise(&world.agent, "/v1/files/write", write))
}
