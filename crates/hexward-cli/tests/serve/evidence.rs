//! A tenant's exports, reports and bundles, and the rotation of the keys that sign them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{fs, thread};

use hexward_testkit::{Ran, json_lines, wait_until};
use serde_json::json;

use crate::database::Database;
use crate::fixture::{Client, Site, World, bash, with};
use crate::operator::assert_fails;

/// Writes acme's bundle and its public keys under this name.
fn bundle(site: &Site, name: &str) -> [String; 2] {
    let file = site.path(&format!("{{H}}/{name}.bundle")).display().to_string();
    site.tenant(&["export", "acme", "--format", "bundle", "-o", &file]);
    let keys = site.write(&format!("{{H}}/{name}.pub"), site.tenant(&["key", "acme", "--all"]));
    [file, keys.display().to_string()]
}

fn verify_bundle(site: &Site, bundle: &str, keys: &str) -> Ran {
    site.run(&["audit", "verify", "--bundle", bundle, "--key", keys])
}

fn export_everything(site: Site) -> World {
    let world = World::on(site, &[], &[]);
    let World { agent, approver, site, server, .. } = &world;
    server.client(&site.add("globex", &[])).action("echo neighbour");
    let session = agent.post("/v1/sessions", json!({})).ok()["id"].take();
    let session = session.as_str().unwrap();
    agent.post("/v1/check", with(bash("echo inside"), "session", session)).ok();
    assert_eq!(["echo outside", "touch made"].map(|command| agent.action(command)), ["allow", "ask"]);
    let export = |options: &[&str]| site.tenant(&[&["export", "acme"], options].concat());

    let (mut exported, mut served) = (json_lines(&export(&[])), approver.records());
    assert!(
        exported.is_sorted_by_key(|record| record["session_id"] != "administration"),
        "the oldest session is first"
    );
    [&mut exported, &mut served]
        .into_iter()
        .for_each(|records| records.sort_by_key(|record| record["hash"].to_string()));
    assert_eq!(exported, served);
    assert!(json_lines(&export(&[session])).iter().all(|record| record["session_id"] == session));
    let asks = export(&["--format", "csv", "--decision", "ask"]);
    assert!(asks.lines().count() == 2 && asks.contains("touch made"), "{asks}");
    assert_eq!(json_lines(&export(&["--format", "ocsf"])).len(), served.len());
    let report = site.tenant(&["report", "acme"]);
    assert!(
        report.contains("echo inside")
            && report.contains(&site.tenant(&["key", "acme"]))
            && !report.contains("neighbour")
    );
    for command in [&["export"][..], &["export", "--format=bundle"], &["report"]] {
        assert_fails(site.run(&[&["tenant"], command, &["acme", "nothing"]].concat()), "no session");
        assert_fails(site.run(&[&["tenant"], command, &["nobody"]].concat()), "no tenant");
    }

    let [file, keys] = bundle(site, "all");
    assert_eq!(
        verify_bundle(site, &file, &keys).ok(),
        format!("whole: {} records in 3 sessions\n", served.len())
    );
    export(&[session, "--format", "bundle", "-o", &file]);
    assert!(verify_bundle(site, &file, &keys).ok().ends_with("in 1 session\n"));
    world
}

#[test]
fn a_tenants_files_are_exported_reported_and_bundled() {
    export_everything(Site::new());
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn so_is_a_database_and_what_was_edited_there_shows_in_the_bundle() {
    let (database, site) = Database::with_site();
    let World { site, .. } = &export_everything(site);
    database
        .sql("owner", "UPDATE hexward.audit_records SET line = replace(line, 'echo inside', 'echo hidden')")
        .ok();
    let file = site.path("{H}/broken.bundle").display().to_string();
    let ran = site.run(&["tenant", "export", "acme", "--format", "bundle", "-o", &file]);
    assert!(ran.status == 1 && ran.stderr.contains("was edited"), "{ran:#?}");
    assert!(verify_bundle(site, &file, &site.tenant(&["key", "acme"])).stdout.contains("was edited"));
    assert!(site.tenant(&["report", "acme"]).contains("was edited"));
}

/// Each client makes calls, in new sessions and in its standing one, from before `change` until after it. None may fail.
fn under_load(clients: &[&Client], change: impl FnOnce() + Send) {
    let (calls, over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let wait_for_calls = || {
        let goal = calls.load(SeqCst) + 6;
        wait_until("more calls are answered", || calls.load(SeqCst) >= goal);
    };
    thread::scope(|scope| {
        for client in clients {
            scope.spawn(|| {
                while !over.load(SeqCst) && calls.fetch_add(1, SeqCst) < 900 {
                    let session = client.post("/v1/sessions", json!({})).ok()["id"].take();
                    client.post("/v1/check", with(bash("ls"), "session", session)).ok();
                    client.action("ls");
                }
            });
        }
        let changed = scope
            .spawn(|| {
                wait_for_calls();
                change();
                wait_for_calls();
            })
            .join();
        over.store(true, SeqCst);
        changed.unwrap();
    });
}

fn assert_both_bundles_verify(site: &Site, [old, old_keys]: [String; 2]) {
    let [new, keys] = bundle(site, "new");
    assert_eq!(fs::read_to_string(&keys).unwrap().lines().count(), 2);
    for (bundle, keys) in [(&old, &old_keys), (&old, &keys), (&new, &keys)] {
        verify_bundle(site, bundle, keys).ok();
    }
    assert!(verify_bundle(site, &new, &old_keys).stdout.contains("not made with the expected key"));
    assert_eq!(json_lines(&site.tenant(&["export", "acme", "--decision", "rotated"])).len(), 1);
}

#[test]
fn the_keys_of_tenants_in_files_are_rotated_while_calls_go_on() {
    let World { agent, admin, site, .. } = &World::new(&[]);
    let old = bundle(site, "old");
    assert_fails(site.run(&["serve", "rotate-key", "--prepare"]), "only a database's");
    under_load(&[agent, admin], || {
        assert!(site.run(&["serve", "rotate-key"]).ok().starts_with("acme: the key is now"))
    });
    assert_eq!(admin.get("/v1/audit/verify").ok()["whole"], true);
    assert_both_bundles_verify(site, old);
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn a_databases_key_is_rotated_under_two_replicas_and_the_old_one_vouches_for_nothing() {
    let (database, site) = Database::with_site();
    let world = World::on(site, &[], &[]);
    let World { agent, admin, site, server, .. } = &world;
    let (own, old) = (site.path("{H}/.local/state/hexward/service/audit-key"), bundle(site, "old"));
    let old_secret = fs::read_to_string(&own).unwrap();
    let [copy, late] = ["{H}/copy.key", "{H}/late.key"].map(|name| site.write(name, &old_secret));
    let [second, third] = [&copy, &late].map(|file| site.serve(&["--audit-key", file.to_str().unwrap()]));
    let (elsewhere, lagging) = (second.client(&admin.token), third.client(&agent.token));
    let rotate = |role, options: &[&str]| {
        site.run(&[&["serve", "rotate-key", "--database", &database.url(role)], options].concat())
    };
    lagging.action("ls");
    database.sql("owner", "CREATE TABLE old_heads AS TABLE hexward.audit_heads; CREATE TABLE old_key AS TABLE hexward.audit_key").ok();

    assert_fails(rotate("owner", &[]), "--prepare");
    assert_eq!(rotate("owner", &["--prepare"]).ok(), rotate("owner", &["--prepare"]).ok());
    fs::copy(&own, &copy).unwrap();
    assert_fails(rotate("service", &[]), "owner");
    under_load(&[agent, &elsewhere], || assert!(rotate("owner", &[]).ok().contains("old secret is gone")));
    assert!(!fs::read_to_string(&own).unwrap().contains(old_secret.split_whitespace().last().unwrap()));

    lagging.post("/v1/check", bash("ls")).fails(503, "refused");
    lagging.post("/v1/sessions", json!({})).fails(503, "refused");
    assert!(third.log().contains("another key"));
    fs::copy(&own, &late).unwrap();
    assert_eq!(lagging.action("ls"), "allow");
    assert_eq!(elsewhere.get("/v1/audit/verify").ok()["whole"], true);
    assert_both_bundles_verify(site, old);
    fs::write(&copy, fs::read_to_string(&own).unwrap() + &old_secret).unwrap();
    assert_fails(rotate("owner", &["--audit-key", copy.to_str().unwrap()]), "no new key");

    // The database's owner puts back what the old key has signed, and then that key itself.
    let heads =
        "UPDATE hexward.audit_heads now SET head = old.head FROM old_heads old WHERE old.chain = now.chain";
    database.sql("owner", heads).ok();
    assert!(site.run(&["tenant", "verify"]).stdout.contains("made with another key"));
    database.sql("owner", "UPDATE hexward.audit_key SET public_key = (SELECT public_key FROM old_key)").ok();
    assert_fails(site.run(&["tenant", "verify"]), "another key");
    server.client(&admin.token).get("/v1/audit/verify").fails(503, "refused");
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn a_databases_rotation_that_was_stopped_harms_nothing_and_is_completed() {
    let (database, site) = Database::with_site();
    let World { agent, site, .. } = &World::on(site, &[], &[]);
    let rotate = |options: &[&str]| {
        site.run(&[&["serve", "rotate-key", "--database", &database.url("owner")], options].concat())
    };
    let old = bundle(site, "old");
    rotate(&["--prepare"]).ok();
    let obstacle =
        "ALTER TABLE hexward.audit_heads ADD CONSTRAINT stop CHECK (chain <> 'administration') NOT VALID";
    database.sql("owner", obstacle).ok();
    assert_fails(rotate(&[]), "stop");
    database.sql("owner", "ALTER TABLE hexward.audit_heads DROP CONSTRAINT stop").ok();
    assert_eq!(agent.action("ls"), "allow");
    site.tenant(&["verify"]);
    rotate(&[]).ok();
    assert_both_bundles_verify(site, old);
}
