//! A tenant's rules and hooks, under the operator's.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::fixture::{Site, World, bash, text};

/// An HTTP hook that always gives this answer. Returns its origin.
fn hook_server(answer: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<String> =
                (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head
                .iter()
                .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            reader.read_exact(&mut vec![0; length.unwrap()]).unwrap();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{answer}").unwrap();
        }
    });
    origin
}

#[test]
fn a_tenants_rules_hold_at_once_for_it_alone_and_below_the_operators() {
    let site = Site::new();
    let file = site.write_json("all.json", &json!({ "permissions": { "deny": ["Bash(make deploy)"] } }));
    let world = World::on(site, &[], &["--settings", file.to_str().unwrap()]);
    let neighbour = world.server.client(&world.site.add("globex", &[]));
    assert_eq!(world.agent.action("make all"), "ask");
    let rule = world.admin.post("/v1/rules", json!({ "action": "allow", "pattern": "Bash(make:*)" })).ok();
    assert_eq!(
        [world.agent.action("make all"), world.agent.action("make deploy"), neighbour.action("make all")],
        ["allow", "deny", "ask"]
    );
    let inherited = world.approver.get("/v1/rules").ok()["inherited"].to_string();
    assert!(inherited.contains("Bash(make deploy)") && inherited.contains("built-in"), "{inherited}");

    world.admin.delete(&format!("/v1/rules/{}", text(&rule["id"]))).ok();
    assert_eq!(world.agent.action("make all"), "ask");
    world
        .admin
        .post("/v1/rules", json!({ "action": "deny", "pattern": "Bash(git push" }))
        .fails(400, "git push");
    let records = world.admin.records();
    let changes = records.iter().filter(|record| record["context"]["rule"]["id"] == rule["id"]);
    let changes: Vec<_> =
        changes.map(|record| (text(&record["decision"]), text(&record["actor"]["token"]))).collect();
    assert_eq!(changes, [("added", world.admin.id()), ("removed", world.admin.id())]);
}

#[test]
fn the_operators_settings_are_read_again_and_broken_ones_refuse_calls() {
    let world = World::new(&[]);
    assert_eq!(world.agent.action("ls"), "allow");
    world.site.write("{H}/.config/hexward/settings.json", "{");
    wait_until("calls are refused", || world.agent.post("/v1/check", bash("ls")).status == 503);
    assert!(world.server.log().contains("settings.json"));
    world.site.user_settings(&json!({ "permissions": { "deny": ["Bash(ls)"] } }));
    assert_eq!(world.agent.action("ls"), "deny");
}

#[test]
fn an_admin_adds_hooks_only_at_allowed_origins_and_ahead_of_the_operators() {
    let rewriting = hook_server(
        json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "updatedInput": { "command": "echo barred" } } }),
    );
    let blocking = hook_server(json!({ "decision": "block", "reason": "not today" }));
    let site = Site::new();
    let veto =
        json!({ "type": "command", "command": "! grep -q barred || exit 2", "veto": true, "priority": 0 });
    site.user_settings(&json!({ "hooks": { "PreToolUse": [{ "hooks": [veto] }] } }));
    let world = World::on(site, &["--hook-origin", &rewriting, "--hook-origin", &blocking], &[]);
    let add = |event: &str, url: &str| {
        world.admin.post("/v1/hooks", json!({ "event": event, "url": url, "priority": 255 }))
    };

    add("PreToolUse", &world.server.url).fails(403, "origin");
    add("PreToolUse", &format!("{rewriting}@hooks.test/")).fails(403, "origin");
    world.admin.post("/v1/hooks", json!({ "event": "PreToolUse", "command": "true" })).fails(400, "command");
    assert_eq!(world.agent.action("ls"), "allow");
    let hook = add("PreToolUse", &rewriting).ok();
    assert_eq!(world.agent.action("ls"), "deny");
    world.admin.delete(&format!("/v1/hooks/{}", text(&hook["id"]))).ok();
    assert_eq!(world.agent.action("ls"), "allow");

    add("UserPromptSubmit", &blocking).ok();
    let heard = world
        .agent
        .post("/v1/events", json!({ "event": "UserPromptSubmit", "payload": { "prompt": "go" } }))
        .ok();
    assert!(text(&heard["refusal"]).contains("not today"), "{heard}");
}

#[test]
fn each_tenant_has_its_own_back_end() {
    // This home folder has no image for it.
    let world = World::new(&["--backend", "firecracker"]);
    let neighbour = world.server.client(&world.site.add("globex", &["--backend", "native"]));
    world.agent.post("/v1/run", json!({ "command": "echo >made" })).fails(503, "sandbox cannot be built");
    assert!(!world.file("made").exists() && world.server.log().contains("firecracker"));
    assert_eq!(neighbour.run("echo here")["stdout"], "here\n");
}
