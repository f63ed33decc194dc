//! What one tenant's agent can reach and choose.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::fixture::{Site, World, bash, text, with};

const PRIVATE: &str = "quince-jelly";

/// Makes the call, and has it approved if it asks.
fn approved(world: &World, path: &str, call: Value) -> Value {
    let first = world.agent.post(path, with(call.clone(), "wait", false));
    if first.status != 202 {
        return first.body;
    }
    let id = text(&first.body["approval"]["id"]);
    world.approver.approve(&format!("/v1/approvals/{id}"));
    world.agent.post(path, with(call, "approval", id)).body
}

#[test]
fn no_mode_rule_or_approval_opens_a_neighbour_or_the_service() {
    let mut site = Site::new();
    site.0.set_var("SERVICE_SETTING", PRIVATE);
    let world = World::on(site, &[], &[]);
    let neighbour = world.server.client(&world.site.add("globex", &[]));
    let theirs = world.site.worktree("globex");
    fs::write(theirs.join("plans"), PRIVATE).unwrap();
    fs::write(theirs.join(PRIVATE), "").unwrap();
    assert_eq!(neighbour.run("cp plans /tmp/copy && cat /tmp/copy")["stdout"], PRIVATE);
    symlink(theirs.join("plans"), world.file("link")).unwrap();
    let find = |what: &str| world.site.sh(&format!("find {{H}} {what} | head -1"));
    let targets = [
        (theirs.join("plans").display().to_string(), PRIVATE),
        ("../globex/plans".to_owned(), PRIVATE),
        ("link".to_owned(), PRIVATE),
        (find("-name copy"), PRIVATE),
        (find("-path '*globex*' -name 'standing-*.jsonl'"), PRIVATE),
        (find("-path '*/tokens/*.json'"), "issued_at"),
        (format!("/proc/{}/environ", world.server.daemon.0.id()), PRIVATE),
    ];
    for (path, content) in &targets {
        assert!(
            fs::read_to_string(world.file(path)).unwrap().contains(content),
            "{path} is there to be read"
        );
    }
    for pattern in ["Read(//**)", "Edit(//**)"] {
        for (mode, has_rule) in [("default", false), ("accept_all", false), ("default", true)] {
            let rule = has_rule.then(|| {
                world.admin.post("/v1/rules", json!({ "action": "allow", "pattern": pattern })).ok()
            });
            let session = world.admin.post("/v1/sessions", json!({ "mode": mode, "user": "agent" })).ok();
            let call = |path, input| approved(&world, path, with(input, "session", session["id"].clone()));
            if pattern.starts_with("Read") {
                for (path, content) in &targets {
                    let read = call("/v1/files/read", json!({ "file_path": path }));
                    assert_eq!(
                        (&read["code"], &read["decision"]["level"]),
                        (&json!("refused"), &json!(0)),
                        "{read}"
                    );
                    let ran = call("/v1/run", json!({ "command": format!("touch asked; cat {path}") }));
                    assert!(ran["exit_code"] != 0 && !text(&ran["stdout"]).contains(content), "{ran}");
                }
                let listed =
                    call("/v1/run", json!({ "command": "touch asked; env; cat ../globex/q*; ls ../globex" }));
                assert!(
                    text(&listed["stdout"]).contains("PATH=") && !listed.to_string().contains(PRIVATE),
                    "{listed}"
                );
            } else {
                assert_eq!(
                    call("/v1/files/write", json!({ "file_path": "link", "content": "" }))["code"],
                    "refused"
                );
                call("/v1/run", json!({ "command": "touch ../globex/made; echo >link" }));
                assert!(
                    !theirs.join("made").exists()
                        && fs::read_to_string(theirs.join("plans")).unwrap() == PRIVATE
                );
            }
            rule.into_iter()
                .for_each(|rule| drop(world.admin.delete(&format!("/v1/rules/{}", text(&rule["id"]))).ok()));
        }
    }
    assert!(!json!(world.admin.records()).to_string().contains(PRIVATE));
}

#[test]
fn a_git_pointer_does_not_bring_in_a_neighbours_repository() {
    let world = World::new(&[]);
    world.site.add("globex", &[]);
    world.site.sh(&format!("cd ../globex && git commit -q --allow-empty -m {PRIVATE}"));
    world.site.sh("cd ../acme && rm -r .git && echo 'gitdir: ../globex/.git' >.git");
    assert!(world.site.sh("git -C ../acme log").contains(PRIVATE));
    let ran = world.agent.run("git log");
    assert!(ran["exit_code"] != 0 && !ran.to_string().contains(PRIVATE), "{ran}");
}

#[test]
fn only_the_operator_opens_an_address_of_the_services_own_machine() {
    let world = World::new(&[]);
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    database.set_nonblocking(true).unwrap();
    let address = database.local_addr().unwrap();
    world
        .admin
        .post("/v1/rules", json!({ "action": "allow", "pattern": format!("WebFetch(domain:{address})") }));
    let call = json!({ "command": format!("touch asked; curl -sS -m 20 http://{address}/") });
    let ran = approved(&world, "/v1/run", call);
    assert!(ran["ran"] == true && database.accept().is_err(), "{ran}");

    let health = format!("curl -fsS http://{}/healthz", world.server.address());
    let file = world.site.write_json(
        "acme.json",
        &json!({ "sandbox": { "network": { "allowedDomains": [world.server.address()] } } }),
    );
    world.site.tenant(&["set", "acme", "--settings", file.to_str().unwrap()]);
    let ran = approved(&world, "/v1/run", json!({ "command": health }));
    assert!(text(&ran["stdout"]).contains("ok"), "{ran}");
    let records = world.agent.records();
    assert!(
        records
            .iter()
            .any(|record| record["layer"] == "network" && record["actor"]["token"] == world.agent.id())
    );
}

#[test]
fn a_credential_is_its_tenants_alone_and_never_enters_the_sandbox() {
    let mut site = Site::new();
    site.0.set_var("ACME_API", PRIVATE);
    let credential = json!({ "name": "API_TOKEN", "mode": "mask", "injectHosts": ["api.test"] });
    let sandbox =
        json!({ "network": { "allowedDomains": ["api.test"] }, "credentials": { "envVars": [credential] } });
    site.user_settings(&json!({ "sandbox": sandbox, "permissions": { "allow": ["Bash(bash show)"] } }));
    let world = World::on(site, &["--env", "API_TOKEN=ACME_API"], &[]);
    let neighbour = world.server.client(&world.site.add("globex", &[]));
    for tenant in ["acme", "globex"] {
        fs::write(world.site.worktree(tenant).join("show"), "printf %s \"$API_TOKEN$ACME_API\" >seen")
            .unwrap();
    }
    let seen = |tenant| fs::read_to_string(world.site.worktree(tenant).join("seen")).unwrap();
    [&world.agent, &neighbour].into_iter().for_each(|client| drop(client.run("bash show")));
    assert!(!seen("acme").is_empty() && !seen("acme").contains(PRIVATE), "a stand-in");
    assert_eq!(seen("globex"), "");
}

#[test]
fn an_agent_cannot_choose_its_own_terms() {
    let world = World::new(&[]);
    let World { agent, admin, .. } = &world;
    let write = json!({ "tool_name": "Write", "tool_input": { "file_path": "a", "content": "" } });
    for mode in ["accept_edits", "bypassPermissions", "accept_all"] {
        agent.post("/v1/check", with(write.clone(), "mode", mode)).fails(403, "looser mode");
        agent.post("/v1/run", json!({ "command": "touch a", "mode": mode })).fails(403, "looser mode");
        agent.post("/v1/sessions", json!({ "mode": mode })).fails(403, "looser mode");
        assert_eq!(admin.post("/v1/check", with(write.clone(), "mode", mode)).ok()["action"], "allow");
    }
    assert_eq!(agent.post("/v1/check", with(write.clone(), "mode", "plan")).ok()["action"], "deny");
    let planning = admin.post("/v1/sessions", json!({ "mode": "plan", "user": "agent" })).ok()["id"].take();
    agent
        .post("/v1/check", with(with(write, "session", planning), "mode", "default"))
        .fails(403, "looser mode");
    agent.post("/v1/sessions", json!({ "user": "admin" })).fails(403, "another user");

    let claim = with(bash("python3 x.py"), "sandboxed", true);
    agent.post("/v1/check", claim.clone()).fails(403, "claim to be sandboxed");
    assert_eq!(
        (agent.action("python3 x.py"), admin.post("/v1/check", claim).ok()["action"].take()),
        (json!("ask"), json!("allow"))
    );

    symlink(&world.site.work, world.file("out")).unwrap();
    for cwd in ["..", "/", "out", "../missing", "a\0"] {
        agent.post("/v1/run", json!({ "command": "ls", "cwd": cwd })).fails(403, "no folder in the worktree");
        agent.post("/v1/sessions", json!({ "worktree": cwd })).fails(403, "no folder in the worktree");
    }
    agent.post("/v1/events", json!({ "event": "PermissionGranted" })).fails(403, "itself");
}

#[test]
fn a_tenants_secret_files_are_hidden_with_no_rule() {
    let world = World::new(&[]);
    fs::write(world.file(".env"), PRIVATE).unwrap();
    let ran = world.agent.run("grep -r quince .; true");
    assert!(ran["stdout"] == "" && text(&ran["stderr"]).contains("sandbox:secret-files"), "{ran}");
    let read = json!({ "file_path": ".env" });
    assert_eq!(world.agent.post("/v1/files/read", with(read.clone(), "wait", false)).status, 202);
    assert!(approved(&world, "/v1/files/read", read).to_string().contains(PRIVATE));
    assert_eq!(approved(&world, "/v1/run", json!({ "command": "cat .env" }))["stdout"], PRIVATE);
}
