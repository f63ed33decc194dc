//! The operator's commands, TLS, metrics, and the embedded storage's format.

use std::fs;

use hexward_testkit::Ran;
use serde_json::{Value, json};

use crate::fixture::{Site, World, bash, certify, text, with};

#[track_caller]
pub fn assert_fails(ran: Ran, words: &str) {
    assert!(ran.status == 125 && ran.stderr.contains(words) && ran.stdout.is_empty(), "{ran:#?}");
}

#[test]
fn a_tenant_gets_a_name_and_a_folder_of_its_own() {
    let site = Site::new();
    site.add("acme", &[]);
    site.sh("mkdir ../acme/sub; ln -s ../acme link");
    site.write("broken.json", r#"{"permisions": {}}"#);
    let add = |name, worktree: &str| site.run(&["tenant", "add", name, "--worktree", &site.fill(worktree)]);
    assert_fails(add("acme", "."), "there is or was a tenant");
    assert_fails(add("../up", "."), "cannot name a tenant");
    assert_fails(add("globex", "missing"), "missing");
    for shared in ["../acme", "../acme/sub", "link"] {
        assert_fails(add("globex", shared), "a worktree of the tenant acme");
    }
    assert_fails(add("globex", "{H}"), "belongs to the service");
    assert_fails(add("globex", "/usr/share"), "every sandbox shows");
    assert_fails(site.run(&["tenant", "set", "acme", "--settings", "broken.json"]), "permissions");
    assert_fails(site.run(&["tenant", "token", "globex"]), "no tenant called");

    site.tenant(&["remove", "acme"]);
    assert_fails(add("acme", "."), "there is or was a tenant");
    add("globex", "../acme").ok();
    let listed: Value = serde_json::from_str(&site.tenant(&["list", "--json"])).unwrap();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["name"]), (1, &json!("globex")));
    assert!(site.tenant(&["tokens", "globex"]).contains("expires"));
    let mut audit = site.hexward();
    audit.args(["audit", "verify"]).env("XDG_STATE_HOME", text(&listed[0]["state_home"]));
    Ran::of(&mut audit, "").ok();
}

#[test]
fn anything_but_loopback_wants_tls() {
    let site = Site::new();
    assert_fails(site.run(&["serve", "--listen", "0.0.0.0:0"]), "--tls-cert");
    let token = site.tenant(&["add", "acme", "--worktree", "."]);
    let [certificate, key] = certify(&site.path("server"));
    assert_fails(
        site.run(&["serve", "--listen", "127.0.0.1:0", "--tls-cert", &key, "--tls-key", &key]),
        "TLS",
    );

    let server = site.serve(&["--tls-cert", &certificate, "--tls-key", &key]);
    let curl = format!("curl -sS --cacert {certificate} -H 'Authorization: Bearer {token}' {}", server.url);
    assert!(server.url.starts_with("https:") && site.sh(&format!("{curl}/v1/whoami")).contains("acme"));
    let read = site.sh(&format!(r#"{curl}/v1/files/read -d '{{"file_path": "server.key"}}'"#));
    assert!(read.contains("belongs to the service"), "its key is hidden even in a worktree: {read}");
}

#[test]
fn metrics_count_requests_and_decisions() {
    let world = World::new(&[]);
    ["ls", "pwd", "rm -rf /"].into_iter().for_each(|command| drop(world.agent.action(command)));
    let anybody = world.server.client("");
    anybody.get("/readyz").ok();
    anybody.get("/v1/audit");
    let metrics = anybody.get("/metrics").ok();
    for line in [
        r#"hexward_requests_total{operation="check",status="200"} 3"#,
        r#"hexward_requests_total{operation="read_audit",status="401"} 1"#,
        r#"hexward_request_seconds_bucket{le="+Inf",operation="check"} 3"#,
        r#"hexward_decisions_total{action="allow"} 2"#,
        r#"hexward_decisions_total{action="deny"} 1"#,
        "hexward_running_commands 0",
    ] {
        assert!(text(&metrics).lines().any(|found| found == line), "{line} in {}", text(&metrics));
    }
}

#[test]
fn the_service_is_a_program_of_its_own_and_is_named_when_it_is_missing() {
    let site = Site::new();
    let alone = site.root.join("hexward");
    fs::copy(env!("CARGO_BIN_EXE_hexward"), &alone).unwrap();
    let run = |args: &[&str]| Ran::of(site.command(&alone).args(args), "");
    assert_fails(run(&["tenant", "list"]), "hexward-serve is missing");
    assert_fails(run(&["serve", "openapi"]), "hexward-serve is missing");
    assert!(run(&["serve", "--help"]).ok().contains("--tls-cert"));
    let doctor = run(&["doctor"]);
    assert!(doctor.status == 1 && doctor.stdout.contains("hexward-proxy is missing"), "{doctor:#?}");
    assert!(Ran::of(site.hexward().env_clear().args(["serve", "openapi"]), "").ok().contains("/v1/run"));

    // Paths of source files stand in a program for its panics' messages.
    let links = |program: &str, library: &str| {
        Ran::of(site.command("grep").args(["-qE", &format!("/{library}(-[0-9.]+)?/src/"), program]), "")
            .status
            == 0
    };
    for library in ["tokio", "hyper", "tokio-postgres"] {
        assert!(links(env!("CARGO_BIN_EXE_hexward-serve"), library), "{library}");
        assert!(!links(env!("CARGO_BIN_EXE_hexward"), library), "{library}");
    }
}

#[test]
fn an_agent_may_not_start_the_service_or_the_proxy_by_their_own_names() {
    let commands =
        ["hexward-serve tenant token acme --role admin", "/usr/bin/hexward-serve serve", "hexward-proxy"];
    let calls = commands.map(|command| with(bash(command), "cwd", "{W}"));
    for decision in Site::new().check(&calls) {
        assert_eq!((&decision["action"], &decision["level"]), (&json!("deny"), &json!(0)), "{decision}");
    }
}

#[test]
fn a_misspelt_back_end_is_refused_with_the_valid_names() {
    let (site, words) =
        (Site::new(), "no sandbox back end \"dokcer\"; choose from: native, bubblewrap, docker");
    assert_fails(site.run(&["tenant", "add", "acme", "--worktree", ".", "--backend", "dokcer"]), words);
    site.add("acme", &["--backend", "native"]);
    assert_fails(site.run(&["tenant", "set", "acme", "--backend", "dokcer"]), words);
}
