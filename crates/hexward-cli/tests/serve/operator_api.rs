//! The operator's API.

use std::fs;

use serde_json::{Value, json};

use crate::database::Database;
use crate::fixture::{Client, Site, World, text};

const TENANTS: &str = "/operator/v1/tenants";

fn operator_token(site: &Site, options: &[&str]) -> String {
    site.run(&[&["serve", "operator", "add", "provisioner"], options].concat()).ok().trim().to_owned()
}

fn change(operator: &Client, name: &str, profile: Value) -> crate::fixture::Answer {
    operator.send("PATCH", &format!("{TENANTS}/{name}"), &json!({ "profile": profile }))
}

fn manage_a_tenant(site: &Site) {
    let server = site.serve(&["--operator-api"]);
    let (operator, worktree) = (server.client(&operator_token(site, &[])), site.worktree("acme"));
    fs::create_dir(&worktree).unwrap();
    let new =
        json!({ "name": "acme", "profile": { "worktrees": [worktree], "quotas": { "processes": 500 } } });
    let added = operator.post(TENANTS, new.clone()).ok();
    operator.post(TENANTS, new).fails(409, "there is or was");
    let acme = format!("{TENANTS}/acme");
    assert_eq!(
        (operator.get(&acme).ok(), operator.get(TENANTS).ok()),
        (added.clone(), json!({ "tenants": [added] }))
    );

    let issued = operator.post(&format!("{acme}/tokens"), json!({ "user": "ann", "role": "admin" })).ok();
    let admin = server.client(text(&issued["token"]));
    assert_eq!(admin.action("ls"), "allow");
    let settings = json!({ "permissions": { "deny": ["Bash(ls)"] } }).to_string();
    let changed =
        change(&operator, "acme", json!({ "settings": settings, "quotas": { "sessions": 70 } })).ok();
    let mut expected = added["profile"].clone();
    (expected["settings"], expected["quotas"]["sessions"]) = (settings.into(), 70.into());
    assert_eq!((&changed["profile"], &expected["quotas"]["processes"]), (&expected, &json!(500)));
    assert_eq!(admin.action("ls"), "deny");

    for (profile, words) in [
        (json!({ "raet": 1 }), "profile.raet"),
        (json!({ "quotas": { "memory": 1 } }), "profile.quotas.memory"),
        (json!({ "rate": "fast" }), "fast"),
        (json!({ "concurrency": 0 }), "concurrency"),
        (json!({ "backend": "dokcer" }), "choose from: native, bubblewrap, docker"),
        (json!({ "worktrees": ["acme"] }), "absolute"),
        (json!({ "worktrees": ["/etc"] }), "cannot be a worktree"),
        (json!({ "settings": "{" }), "settings"),
        (json!({ "quotas": { "cpu_weight": 0 } }), "CPU weight"),
    ] {
        change(&operator, "acme", profile).fails(400, words);
    }
    operator
        .post(&format!("{acme}/tokens"), json!({ "user": "a", "role": "agent", "expires": 1 }))
        .fails(400, "expires");
    operator.delete(&format!("{acme}?dry_run=true")).fails(400, "dry_run");
    change(&operator, "globex", json!({})).fails(404, "no tenant");
    assert_eq!(operator.get(&acme).ok()["profile"], expected);

    assert_eq!(operator.get(&format!("{acme}/tokens")).ok()["tokens"][0]["id"], admin.id());
    operator.delete(&format!("{acme}/tokens/{}", admin.id())).ok();
    admin.get("/v1/whoami").fails(401, "Bearer");
    operator.delete(&format!("{acme}/tokens/{}/revocation", admin.id())).fails(400, "only an agent");
    operator.delete(&acme).ok();
    operator.get(&acme).fails(404, "no tenant");
    assert_eq!(operator.get(&format!("{acme}/verify")).ok()["whole"], true);

    let records = hexward_testkit::json_lines(&site.tenant(&["export", "acme", "administration"]));
    let decisions: Vec<&str> = records.iter().map(|record| text(&record["decision"])).collect();
    assert_eq!(decisions, ["added", "issued", "changed", "revoked", "removed"]);
    let actor =
        json!({ "user": "provisioner", "token": format!("operator:{}", operator.id()), "tenant": "acme" });
    assert!(records.iter().all(|record| record["actor"] == actor), "{records:#?}");
}

#[test]
fn it_does_what_the_command_line_does_and_records_who_did_it() {
    manage_a_tenant(&Site::new());
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn it_does_the_same_in_a_database() {
    let (_database, site) = Database::with_site();
    manage_a_tenant(&site);
}

#[test]
fn every_route_is_off_by_default_and_takes_only_a_live_token_of_the_operators() {
    let World { admin, server, site, .. } = &World::on(Site::new(), &[], &["--operator-api"]);
    let (off, token) = (site.serve(&[]), operator_token(site, &[]));
    let revoked = server.client(&operator_token(site, &[]));
    site.run(&["serve", "operator", "revoke", revoked.id()]).ok();
    // Its tokens look just like the operator's.
    let namesake = site.add("operator", &["--role", "admin"]);
    let wrong = [
        String::new(),
        format!("{token}0"),
        admin.token.clone(),
        namesake,
        revoked.token.clone(),
        operator_token(site, &["--expires", "0s"]),
    ];

    let (document, mut routes) = (server.client("").get("/openapi.json").ok(), 0);
    for (route, methods) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/operator"))
    {
        for (method, about) in methods.as_object().unwrap() {
            assert_eq!(about["security"], json!([{ "operator": [] }]));
            let (method, path) =
                (method.to_uppercase(), route.replace("{name}", "acme").replace("{id}", admin.id()));
            off.client(&token).send(&method, &path, &json!({})).fails(404, "--operator-api");
            for token in &wrong {
                server.client(token).send(&method, &path, &json!({})).fails(401, "serve operator add");
            }
            routes += 1;
        }
    }
    assert_eq!(routes, 10);
    assert_eq!(server.client(&token).get(TENANTS).ok()["tenants"].as_array().unwrap().len(), 2);
    server.client(&token).get("/v1/whoami").fails(401, "Bearer");
    assert!(site.run(&["serve", "operator", "list"]).ok().contains(&format!("{}  revoked", revoked.id())));
    let recorded: Vec<Value> =
        site.records().into_iter().map(|mut record| record["decision"].take()).collect();
    assert_eq!(recorded, ["issued", "issued", "revoked", "issued"]);
}
