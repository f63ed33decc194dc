//! Deciding, the file tools, sessions, and the records of all that.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Site, World, bash, text, with};

#[test]
fn the_first_routes_work_with_nothing_set_up() {
    let site = Site::new();
    let printed = site.run(&["tenant", "add", "acme", "--worktree", "."]).ok();
    assert_eq!(printed.split_whitespace().count(), 1, "the token stands alone");
    let server = site.serve(&[]);
    let agent = server.client(printed.trim());

    assert_eq!(server.client("").get("/healthz").ok(), json!({ "status": "ok" }));
    assert_eq!(agent.action("git status"), "allow");
    let ran = agent.run("echo out; echo err >&2; exit 3");
    assert_eq!(
        (&ran["exit_code"], &ran["stdout"], &ran["stderr"]),
        (&json!(3), &json!("out\n"), &json!("err\n"))
    );
    let refused = agent.run("git push --force");
    assert_eq!((&refused["exit_code"], &refused["ran"]), (&json!(126), &json!(false)));
    assert!(text(&refused["stderr"]).contains("no approver"), "{refused}");

    let records = agent.records();
    assert!(records.iter().any(|record| record["context"]["input"]["command"] == "git status"));
    for record in &records {
        assert_eq!(
            record["actor"],
            json!({ "user": "agent", "token": agent.id(), "tenant": "acme" }),
            "{record}"
        );
    }
    assert!(site.tenant(&["verify"]).contains("are whole"));
}

#[test]
fn a_check_answers_as_a_batch_line_does() {
    let site = Site::new();
    site.user_settings(
        &json!({ "permissions": { "deny": ["Bash(git push:*)"], "allow": ["Bash(make:*)"] } }),
    );
    site.write_json(
        ".claude/settings.json",
        &json!({ "permissions": { "deny": ["Read(.env)"], "allow": ["Bash(npm test)"] } }),
    );
    site.run(&["trust", "--yes"]).ok();
    let server = site.serve(&[]);
    let agent = server.client(&site.tenant(&["add", "acme", "--worktree", "."]));

    let commands = [
        "ls",
        "make all",
        "npm test",
        "python3 x.py",
        "ls && git push",
        "cat .env",
        "echo >.git/hooks/pre-push",
    ];
    let others = [("Write", json!({ "file_path": "a", "content": "" })), ("mcp__db__query", json!({}))];
    let calls = commands
        .map(bash)
        .into_iter()
        .chain(others.map(|(name, input)| json!({ "tool_name": name, "tool_input": input })));
    let calls: Vec<Value> = calls.map(|call| with(call, "cwd", site.work.to_str())).collect();
    let served: Vec<Value> = calls.iter().map(|call| agent.post("/v1/check", call.clone()).ok()).collect();
    assert_eq!(served, site.check(&calls));
    let actions: Vec<&str> = served.iter().map(|decision| text(&decision["action"])).collect();
    assert_eq!(actions, ["allow", "allow", "allow", "ask", "deny", "deny", "deny", "ask", "ask"]);
}

#[test]
fn the_file_tools_are_guarded_and_share_the_sessions_tmp() {
    let world = World::new(&[]);
    let session = world.admin.post("/v1/sessions", json!({ "mode": "accept_edits", "user": "agent" })).ok();
    let call = |tool: &str, input| {
        world.agent.post(&format!("/v1/{tool}"), with(input, "session", session["id"].clone()))
    };

    call("files/write", json!({ "file_path": "src/a.txt", "content": "one two" })).ok();
    call("files/edit", json!({ "file_path": "a.txt", "cwd": "src", "old_string": "two", "new_string": "2" }))
        .ok();
    assert_eq!(fs::read_to_string(world.file("src/a.txt")).unwrap(), "one 2");
    call("files/edit", json!({ "file_path": "src/a.txt", "old_string": "six", "new_string": "" }))
        .fails(409, "0 times");
    call("files/read", json!({ "file_path": "missing" })).fails(404, "missing");
    let refused = call("files/write", json!({ "file_path": ".git/hooks/pre-push", "content": "" }))
        .fails(403, "built-in");
    assert_eq!(refused["decision"]["level"], 0);
    assert_eq!(world.approver.list("alerts")[0]["kind"], "built_in_deny");

    call("run", json!({ "command": "echo kept >/tmp/note" })).ok();
    assert_eq!(call("files/read", json!({ "file_path": "/tmp/note" })).ok()["content"], "kept\n");
    world.agent.post("/v1/files/read", json!({ "file_path": "/tmp/note" })).fails(404, "note");

    world.agent.delete(&format!("/v1/sessions/{}", text(&session["id"]))).ok();
    call("run", json!({ "command": "true" })).fails(409, "has ended");
    assert_eq!(world.site.sh("find {H} -name note"), "");
}

#[test]
fn a_standing_session_is_followed_by_another_and_each_worktree_has_its_own() {
    let world = World::new(&[]);
    let (first, second) = (world.site.worktree("acme"), world.site.work.clone());
    world.site.tenant(&["set", "acme", "--worktree", first.to_str().unwrap(), "--worktree", "."]);
    for folder in [&first, &second] {
        let ran = world.agent.post("/v1/run", json!({ "command": "pwd", "cwd": folder })).ok();
        assert_eq!(text(&ran["stdout"]).trim(), folder.to_str().unwrap());
    }
    let sessions = world.agent.list("sessions");
    assert_eq!(sessions.len(), 2);
    sessions
        .iter()
        .for_each(|session| drop(world.agent.delete(&format!("/v1/sessions/{}", text(&session["id"]))).ok()));
    assert_eq!(world.agent.action("ls"), "allow");
    assert_eq!(world.agent.list("sessions").len(), 3);
}

#[test]
fn records_come_in_pages_and_tampering_is_found() {
    let world = World::new(&[]);
    (0..5).for_each(|count| drop(world.agent.action(&format!("echo {count}"))));
    let (all, mut paged, mut query) = (world.admin.records(), Vec::new(), String::new());
    while paged.len() < all.len() {
        let page = world.admin.get(&format!("/v1/audit?limit=4{query}")).ok();
        paged.extend(page["records"].as_array().unwrap().iter().cloned());
        assert_eq!(page["next"].is_null(), paged.len() == all.len());
        query = format!("&after={}", page["next"].as_str().unwrap_or_default());
    }
    assert_eq!(paged, all);
    assert!(all.iter().any(|record| record["session_id"] == "administration"));
    assert!(world.agent.records().iter().all(|record| record["session_id"] != "administration"));

    assert_eq!(world.approver.get("/v1/audit/verify").ok()["whole"], true);
    world
        .site
        .sh("sed -i 's/echo 3/echo 9/' {H}/.local/state/hexward/service/state/acme/hexward/audit/standing-*");
    let verified = world.approver.get("/v1/audit/verify").ok();
    assert!(
        verified["whole"] == false && text(&verified["findings"][0]["fault"]).contains("edited"),
        "{verified}"
    );
    assert_eq!(world.site.run(&["tenant", "verify", "acme"]).status, 1);
}

#[test]
fn a_secret_reaches_neither_the_agent_nor_the_storage() {
    let world = World::new(&[]);
    let secret = format!("ghp_{}", "a1B2".repeat(9));
    fs::write(world.file("notes"), format!("{secret}\n{}\n", world.admin.token)).unwrap();
    assert_eq!(world.agent.run("cat notes")["stdout"], "[REDACTED]\n[REDACTED]\n");
    let read = world.agent.post("/v1/files/read", json!({ "file_path": "notes" })).ok();
    assert_eq!(read["content"], "[REDACTED]\n[REDACTED]\n");
    let finished = world.agent.post("/v1/results", with(bash("cat notes"), "output", secret.as_str())).ok();
    assert_eq!(finished["output"], "[REDACTED]");
    for planted in [&secret, &world.admin.token, &world.agent.token] {
        let ending = planted.rsplit('_').next().unwrap();
        assert_eq!(world.site.sh(&format!("grep -rl {ending} {{H}} || true")), "");
    }
}

#[test]
fn an_authors_own_tool_gains_nothing_by_a_harmless_name() {
    let World { agent, admin, .. } = &World::new(&[]);
    let hosts = json!({ "tool_name": "TaskCreate", "tool_input": {} });
    let own = with(hosts.clone(), "own", true);
    assert_eq!(agent.post("/v1/authorize", hosts).ok()["allowed"], true);
    agent.post("/v1/authorize", with(own.clone(), "wait", false)).fails(202, "being asked");
    let asked = agent.post("/v1/check", own.clone()).ok();
    admin.post("/v1/rules", json!({ "action": "allow", "pattern": asked["suggested_rules"][0] })).ok();
    assert_eq!(agent.post("/v1/authorize", own).ok()["allowed"], true);
}
