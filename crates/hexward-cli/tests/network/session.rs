//! What a session's commands share, what they do not, and what is left afterwards.

use std::fs;
use std::net::TcpStream;

use hexward_testkit::{Ran, wait_until};
use serde_json::json;

use crate::fixture::{Running, World, assert_refused, free_port};

const SESSION: &[&str] = &["--session", "s1"];

/// A server in the sandbox, until its input closes.
fn serve_inside(world: &World, port: u16) -> Running {
    world.write("page", "from inside\n");
    let script = format!(
        "python3 -m http.server {port} 2>/dev/null >&2 & until curl -fs localhost:{port} >/dev/null; do sleep .05; done; echo up; cat"
    );
    Running::start(&mut world.confine(SESSION, &script)).0
}

/// The proxy processes that a process has started.
fn proxy_processes(parent: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        tasks.map(|task| fs::read_to_string(task.path().join("children")).unwrap_or_default()).collect();
    let mut found = Vec::new();
    for child in lists.split_whitespace().map(|pid| pid.parse().unwrap()) {
        let arguments = fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap_or_default();
        found.extend(arguments.contains("hexward-proxy\0").then_some(child));
        found.extend(proxy_processes(child));
    }
    found
}

fn is_alive(pid: &u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_server_is_reached_by_its_sessions_next_command_only() {
    let (world, port) = (World::new(), free_port());
    let _server = serve_inside(&world, port);
    let fetch = format!("curl -fsS localhost:{port}/page");
    assert_eq!(Ran::of(&mut world.confine(SESSION, &fetch), "").ok(), "from inside\n");
    assert_eq!(
        Ran::of(&mut world.confine(SESSION, &format!("{fetch} --noproxy ''")), "").ok(),
        "from inside\n"
    );
    assert_eq!(Ran::of(&mut world.confine(&["--session", "s2"], &fetch), "").status, 7);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn an_exposed_port_is_open_on_the_host_while_a_command_runs() {
    let (world, port) = (World::new(), free_port());
    world.configure(json!({"network": {"exposePorts": [port]}}));
    let server = serve_inside(&world, port);
    let fetch = format!("curl -fsS 127.0.0.1:{port}/page");
    assert_eq!(world.sh(&fetch), "from inside");
    assert_eq!(Ran::of(&mut world.confine(SESSION, "true"), "").stderr, "");
    assert_eq!(world.sh(&fetch), "from inside");
    server.finish();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn the_proxy_starts_only_when_needed_and_never_outlives_the_run() {
    let world = World::new();
    world.list(&["api.test".into()]);
    let (quiet, _) = Running::start(&mut world.confine(&[], "echo up; cat"));
    assert_eq!(proxy_processes(quiet.0.id()), [0; 0]);

    for (options, killed) in [(&[][..], false), (&[], true), (SESSION, false), (SESSION, true)] {
        let (mut run, _) = Running::start(&mut world.confine(options, "getent hosts api.test; cat"));
        let hosts = proxy_processes(run.0.id());
        assert_eq!(hosts.len(), 2, "the proxy and its helper in the namespace");
        if killed {
            run.0.kill().unwrap();
            wait_until("the host process has ended", || !hosts.iter().any(is_alive));
        } else {
            run.finish();
            assert!(!hosts.iter().any(is_alive));
        }
        assert_eq!(world.sh("find {H} -type s"), "");
    }
}

#[test]
fn a_command_gets_its_network_back_when_the_host_process_is_killed() {
    let world = World::new();
    let server = world.http();
    world.list(&[server.at("api.test"), server.at("127.0.0.1")]);
    let fetch = format!("curl -fsS --noproxy '*' {}", server.at("api.test"));
    let (run, _) = Running::start(&mut world.confine(SESSION, &format!("{fetch}; cat; {fetch} >second")));
    let hosts = proxy_processes(run.0.id());
    world.sh(&format!("kill -9 {}", hosts[0]));
    wait_until("the host process has ended", || !hosts.iter().any(is_alive));
    run.finish();
    assert_eq!(world.read("second"), "anonymous\n");
}

#[test]
fn many_commands_at_once_share_a_listed_port_and_keep_their_own_stand_ins() {
    let mut world = World::new();
    let server = world.http();
    world.set_var("API_TOKEN", crate::fixture::TOKEN);
    world.configure(json!({
        "network": {"allowedDomains": [server.at("127.0.0.1")]},
        "credentials": {"allowPlaintextInject": true, "envVars": [{"name": "API_TOKEN", "mode": "mask"}]},
    }));
    let script = format!(
        r#"for n in 1 2 3 4; do curl -fsS -H "Authorization: Bearer $API_TOKEN" {}; done"#,
        server.at("127.0.0.1")
    );
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                assert_eq!(Ran::of(&mut world.confine(SESSION, &script), "").ok(), "authorized\n".repeat(4))
            });
        }
    });
}

#[test]
fn a_grant_is_not_shared_with_the_sessions_other_commands() {
    let world = World::new();
    let server = world.http();
    let url = format!("http://{}/", server.at("127.0.0.1"));
    world.sh(&format!("git remote add origin {url}a.git"));
    let granted =
        format!("git ls-remote origin >/dev/null 2>&1; curl -fsS {url} >got; echo $HTTP_PROXY; cat");
    let (_first, door) = Running::start(&mut world.confine(SESSION, &granted));
    assert_eq!(world.read("got"), "anonymous\n");

    let before = server.requests();
    for way in [String::new(), format!("--noproxy '' --proxy {door}")] {
        world.write("fetch.sh", format!("curl -fsS {way} {url}"));
        let second = Ran::of(&mut world.confine(SESSION, "bash fetch.sh"), "");
        assert!(second.status != 0 && second.stdout.is_empty(), "{second:#?}");
    }
    assert_eq!(server.requests(), before);
    assert_refused(&world.inside(&format!("curl -fsS {url}")), "hexward allow");
}
