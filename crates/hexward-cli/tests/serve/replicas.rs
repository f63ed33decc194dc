//! Replicas on a real PostgreSQL.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{fs, thread};

use hexward_testkit::{Ran, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::database::Database;
use crate::fixture::{Client, Site, World, bash, repository, text, with};
use crate::operator::assert_fails;
use crate::{routes, runs};

/// Checks that go on until they are told to stop, and what was acknowledged of them.
#[derive(Default)]
struct Load {
    next: AtomicUsize,
    over: AtomicBool,
    acknowledged: Mutex<Vec<String>>,
}

impl Load {
    /// Ends when its server does.
    fn press(&self, client: &Client, session: &str) {
        while !self.over.load(SeqCst) && self.next.load(SeqCst) < 50_000 {
            let command = format!("echo call-{}", self.next.fetch_add(1, SeqCst));
            let call = with(bash(&command), "session", session).to_string();
            let Ok(answer) = client.try_send("POST", "/v1/check", call.as_bytes()) else { return };
            answer.ok();
            self.acknowledged.lock().unwrap().push(command);
        }
    }

    fn wait_for(&self, more: usize) {
        let count = || self.acknowledged.lock().unwrap().len();
        let goal = count() + more;
        wait_until("more checks have been answered", || count() >= goal);
    }
}

/// Ends the load also when the test fails.
struct Over<'a>(&'a Load);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.over.store(true, SeqCst);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn two_replicas_under_load_share_asks_and_lose_nothing_when_one_is_killed() {
    let (_database, site) = Database::with_site();
    let key = site.write("shared.key", format!("hexward-audit-secret-1 {}\n", "5a".repeat(32)));
    let mut sites = [site, Site::new()];
    sites[1].0.env = sites[0].env.clone();
    sites[1].0.set_var("HOME", sites[1].home.clone());
    sites.iter_mut().for_each(|site| site.0.set_var("HEXWARD_AUDIT_KEY_FILE", &key));
    let [site, elsewhere] = sites;
    let (world, second) = (World::on(site, &[], &[]), elsewhere.serve(&[]));
    let neighbour = world.site.add("globex", &[]);
    let (approver, load) = (second.client(&world.approver.token), Load::default());

    thread::scope(|scope| {
        let _over = Over(&load);
        // Both replicas write to each of four chains.
        for token in [&world.agent.token, &world.agent.token, &neighbour, &neighbour] {
            let session = text(&second.client(token).post("/v1/sessions", json!({})).ok()["id"]).to_owned();
            for server in [&world.server, &second] {
                let (load, client, session) = (&load, server.client(token), session.clone());
                scope.spawn(move || load.press(&client, &session));
            }
        }
        load.wait_for(100);
        let asking = scope.spawn(|| world.agent.run("touch made"));
        approver.approve(&approver.next_ask());
        assert!(asking.join().unwrap()["exit_code"] == 0 && world.file("made").exists());
        let (_, lines) = runs::start(&world.agent);
        approver.delete(&approver.next_run()).ok();
        assert_eq!(lines.last().unwrap()["exit_code"], 137);

        let orphan = crate::approvals::raise(&world.agent, "/v1/run", json!({ "command": "touch later" }));
        load.wait_for(100);
        world.server.daemon.signal(Signal::KILL);
        load.wait_for(200);
        approver.approve(&format!("/v1/approvals/{orphan}"));
        second
            .client(&world.agent.token)
            .post("/v1/run", json!({ "command": "touch later", "approval": orphan }))
            .ok();
        assert!(world.file("later").exists());
    });

    let records = [approver.records(), second.client(&neighbour).records()].concat();
    let decisions = records.iter().filter(|record| record["context"]["kind"] == "decision");
    let recorded: HashSet<&str> =
        decisions.map(|record| text(&record["context"]["input"]["command"])).collect();
    let acknowledged = load.acknowledged.into_inner().unwrap();
    assert_eq!(acknowledged.iter().find(|command| !recorded.contains(command.as_str())), None);
    assert_eq!(elsewhere.tenant(&["verify"]).matches("are whole").count(), 2);
    assert_eq!(elsewhere.sh("find {H} -name '*.jsonl' -path '*audit*'"), "", "no record stays on a replica");
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn no_route_leaks_with_postgresql_either() {
    let (_database, site) = Database::with_site();
    routes::try_every_route(site);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn with_the_database_down_calls_are_refused_and_service_resumes_by_itself() {
    let (mut database, site) = Database::with_site();
    let world = World::on(site, &[], &[]);
    assert_eq!(world.agent.run("echo >before")["exit_code"], 0);
    database.halt();
    world.agent.post("/v1/check", bash("ls")).fails(503, "database");
    world.agent.post("/v1/run", json!({ "command": "echo >during" })).fails(503, "database");
    world.agent.get("/readyz").fails(503, "database");
    world.agent.get("/healthz").ok();
    assert!(!world.file("during").exists());

    database.resume();
    wait_until("the service is ready", || world.agent.get("/readyz").status == 200);
    assert_eq!(world.agent.run("echo >after")["exit_code"], 0);
    assert_eq!(world.admin.get("/v1/audit/verify").ok()["whole"], true);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn the_services_role_cannot_change_a_record_and_the_owner_is_found_out() {
    let (database, site) = Database::with_site();
    let world = World::on(site, &[], &[]);
    world.agent.action("echo one");
    let edit = "UPDATE hexward.audit_records SET line = replace(line, 'echo one', 'echo two')";
    let others = [
        "DELETE FROM hexward.audit_records",
        "TRUNCATE hexward.audit_records",
        "DELETE FROM hexward.audit_heads",
    ];
    for sql in others.into_iter().chain([edit]) {
        assert!(database.sql("service", sql).stderr.contains("permission denied"), "{sql}");
    }
    assert_fails(
        world.site.run(&["tenant", "list", "--database", &database.url("owner")]),
        "could change or delete",
    );
    assert_fails(database.migrate(&world.site, "owner"), "could change or delete");
    assert_fails(world.site.run(&["tenant", "list", "--audit-key", "other.key"]), "another key");

    let fault = || world.admin.get("/v1/audit/verify").ok()["findings"][0]["fault"].to_string();
    assert_eq!(fault(), "null");
    database.sql("owner", edit).ok();
    assert!(fault().contains("edited"));
    for table in ["audit_records", "audit_heads"] {
        database.sql("owner", &format!("DELETE FROM hexward.{table} WHERE chain LIKE 'standing-%'")).ok();
    }
    assert!(fault().contains("deleted"));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn migrations_keep_what_is_stored_and_tls_checks_the_server() {
    let (database, mut site, token) = (Database::start(), Site::new(), "hxw_old_1_text");
    site.0.set_var("HEXWARD_DATABASE_URL", database.url("service"));
    assert_fails(site.run(&["tenant", "list"]), "hexward serve migrate");

    let mut first =
        "CREATE SCHEMA hexward; CREATE TABLE hexward.migrations AS SELECT 1 AS version;".to_owned();
    first += &fs::read_to_string(repository().join("crates/hexward-serve/migrations/1-objects.sql")).unwrap();
    for (kind, id, object) in first_objects(&site, token) {
        first += &format!("INSERT INTO hexward.{kind} VALUES ('old', '{id}', 1, '{object}');");
    }
    database.sql("owner", &first).ok();
    let latest = fs::read_dir(repository().join("crates/hexward-serve/migrations")).unwrap().count();
    assert!(
        database.migrate(&site, "service").ok().contains(&format!("had version 1, and has version {latest}"))
    );
    assert!(database.migrate(&site, "service").ok().contains(&format!("had version {latest}")));
    assert_eq!(site.serve(&[]).client(token).action("ls"), "deny");

    let over_tls = ["tenant", "list", "--database", &format!("{}?sslmode=require", database.url("service"))];
    assert_fails(site.run(&over_tls), "certificate");
    assert!(
        Ran::of(site.hexward().args(over_tls).env("SSL_CERT_FILE", database.certificate()), "")
            .ok()
            .contains("old")
    );

    database.sql("owner", "INSERT INTO hexward.migrations VALUES (99)").ok();
    assert_fails(site.run(&["tenant", "list"]), "a later hexward");
}

/// A tenant and a token in a database that has had only the first migration: the kind, the id and the object.
fn first_objects(site: &Site, token: &str) -> [(&'static str, &'static str, Value); 2] {
    let profile = json!({
        "worktrees": [site.work], "settings": null, "backend": null, "variables": {}, "hook_origins": [],
        "rate": 0, "concurrency": 32, "approval_seconds": 300,
    });
    let (time, rule) = (
        "2026-01-01T00:00:00.000Z",
        json!({ "id": "r", "action": "deny", "pattern": "Bash(ls)", "reason": null }),
    );
    let tenant = json!({ "name": "old", "profile": profile, "added_at": time, "removed_at": null, "rules": [rule], "hooks": [] });
    let info = json!({
        "id": "1", "tenant": "old", "user": "ci", "role": "agent", "issued_at": time,
        "expires_at": "2999-01-01T00:00:00.000Z", "revoked_at": null,
    });
    [
        ("tenants", "old", tenant),
        ("tokens", "1", json!({ "info": info, "sha256": hex::encode(Sha256::digest(token)) })),
    ]
}
