//! What is listed is reached in every way; what is not is refused in every way, with the reason.

use serde_json::json;

use crate::fixture::{TOKEN, World, assert_refused};

/// Each way in which curl can go, and what the log calls it.
const WAYS: [(&str, &str); 5] = [
    ("--noproxy ''", "http"),
    ("--noproxy '' --proxytunnel", "connect"),
    ("--noproxy '' --proxy socks5h://${HTTP_PROXY#http://}", "socks5"),
    ("--noproxy '' --proxy socks5://${HTTP_PROXY#http://}", "socks5"),
    ("--noproxy '*'", "direct"),
];

#[test]
fn a_listed_host_is_reached_in_every_way_and_logged() {
    let world = World::new();
    let server = world.http();
    world.list(&[server.at("api.test"), server.at("*.wild.test"), server.at("127.0.0.1")]);
    let hosts = ["api.test", "a.b.wild.test", "127.0.0.1"];
    let fetches = WAYS
        .iter()
        .flat_map(|(way, _)| hosts.map(|host| format!("curl -fsS {way} http://{}/\n", server.at(host))));
    let ran = world.inside(&fetches.collect::<String>());
    assert_eq!((ran.stdout, ran.stderr), ("anonymous\n".repeat(15), String::new()));

    let logged = world.logged("network", "allowed");
    for (_, via) in WAYS {
        let record =
            logged.iter().find(|record| record["via"] == via && record["host"] == "api.test").unwrap();
        assert_eq!((&record["port"], &record["address"]), (&json!(server.port), &json!("127.0.0.1")));
        assert!(record["matched_rule"].as_str().unwrap().contains("allowedDomains in "));
    }
}

#[test]
fn an_unlisted_name_port_or_address_is_refused_in_every_way() {
    let world = World::new();
    let (listed, other) = (world.http(), world.http());
    world.list(&[listed.at("api.test"), listed.at("127.0.0.1")]);
    assert_eq!(world.sh(&format!("curl -fsS http://{}/", other.at("127.0.0.1"))), "anonymous");
    let before = other.requests();
    for (way, _) in WAYS {
        for (target, named) in [
            (listed.at("other.test"), "other.test".into()),
            (other.at("api.test"), other.at("api.test")),
            (other.at("127.0.0.1"), other.at("127.0.0.1")),
        ] {
            let ran = world.inside(&format!("curl -fsS {way} http://{target}/"));
            assert_refused(&ran, &format!("`hexward allow {named}"));
        }
    }
    assert_eq!((listed.requests(), other.requests()), (String::new(), before));
    assert!(world.logged("network", "unlisted").len() >= 15);
}

#[test]
fn with_no_settings_nothing_is_reached_and_a_quiet_command_hears_nothing() {
    let world = World::new();
    let server = world.http();
    let fetch = format!("curl -fsS http://{}/", server.at("127.0.0.1"));
    assert_eq!(world.sh(&fetch), "anonymous");
    assert_refused(&world.inside(&fetch), &server.at("127.0.0.1"));
    assert_eq!(server.requests().matches("GET").count(), 1);
    let quiet = world.inside("getent hosts localhost $(uname -n) >/dev/null");
    assert_eq!((quiet.status, quiet.stderr.as_str()), (0, ""));
}

#[test]
fn denied_domains_and_web_fetch_rules_count() {
    let world = World::new();
    let server = world.http();
    let listed = [server.at("*.test"), server.at("127.0.0.1")];
    world.configure(json!({"network": {"allowedDomains": listed}}));
    world.write("fetch.sh", format!("curl -fsS http://$1:{}/", server.port));
    for host in ["bad.wild.test", "other.test"] {
        assert_eq!(world.inside(&format!("bash fetch.sh {host}")).ok(), "anonymous\n");
    }
    // An unpinned project file may tighten.
    let tighter = json!({
        "permissions": {"deny": ["WebFetch(domain:other.test)"]},
        "sandbox": {"network": {"deniedDomains": ["bad.wild.test"]}},
    });
    world.write_json(".claude/settings.json", &tighter);
    assert_refused(
        &world.inside("bash fetch.sh BAD.wild.test."),
        "denied by bad.wild.test (deniedDomains in ",
    );
    assert_refused(&world.inside("bash fetch.sh other.test"), "WebFetch(domain:other.test)");
}

#[test]
fn a_web_fetch_allow_lists_its_host_but_not_from_an_unpinned_project() {
    let world = World::new();
    let rules = json!({"permissions": {"allow": ["WebFetch(domain:api.test)"]}});
    world.write_json(".claude/settings.json", &rules);
    assert_refused(&world.inside("getent hosts api.test"), "hexward allow api.test");
    world.write_json("{H}/.claude/settings.json", &rules);
    assert!(world.inside("getent hosts api.test").ok().starts_with("198.18."));
}

#[test]
fn a_listed_name_does_not_lead_to_an_unlisted_private_address() {
    let world = World::new();
    let server = world.http();
    world.list(&[server.at("api.test"), "*:*".into()]);
    for (way, _) in WAYS {
        let ran = world.inside(&format!("curl -fsS {way} http://{}/", server.at("api.test")));
        assert_refused(&ran, "resolves to the loopback address 127.0.0.1");
    }
    assert_eq!(server.requests(), "");
}

#[test]
fn only_a_checked_address_of_a_name_is_connected_to() {
    let world = World::new();
    let server = world.http();
    let unlisted = std::net::TcpListener::bind(("127.0.0.2", server.port)).unwrap();
    unlisted.set_nonblocking(true).unwrap();
    let listed = [server.at("two.test"), server.at("127.0.0.1")];
    world.configure(
        json!({"network": {"allowedDomains": listed, "hosts": {"two.test": ["127.0.0.2", "127.0.0.1"]}}}),
    );
    assert_eq!(world.inside(&format!("curl -fsS http://{}/", server.at("two.test"))).ok(), "anonymous\n");
    assert!(unlisted.accept().is_err());
}

#[test]
fn an_upstream_proxy_carries_what_is_listed_and_only_that() {
    let world = World::new();
    let proxy = world.http();
    let through = |password: &str| {
        let url = format!("http://me:{password}@{}", proxy.at("127.0.0.1"));
        // With no address, the name could lead nowhere else.
        world.configure(json!({"network": {"allowedDomains": ["far.test"], "hosts": {"far.test": []}, "upstreamProxy": url}}));
    };
    through(&TOKEN.replace('-', "%2D"));
    assert_eq!(world.inside("curl -fsS http://far.test/").ok(), "anonymous\n");
    assert!(proxy.requests().contains("Host: far.test"));
    assert_refused(&world.inside("curl -fsS http://other.test/"), "hexward allow");
    through("wrong");
    assert_refused(&world.inside("curl -fsS http://far.test/"), "answered 407");
}

/// A proxy that makes no tunnel to plain HTTP. It answers with the address asked for, and the login.
const PLAIN_PROXY: &str = "
import http.server as h
class Proxy(h.BaseHTTPRequestHandler):
    def do_CONNECT(self): self.send_error(403)
    def do_GET(self):
        said = f'{self.path} {self.headers[\"Proxy-Authorization\"]}'
        self.send_response(200); self.end_headers()
        self.wfile.write(said.encode())
    def log_message(*_): pass
server = h.ThreadingHTTPServer(('127.0.0.1', 0), Proxy)
print(server.server_port, flush=True)
server.serve_forever()";

#[test]
fn the_users_proxy_variables_are_followed() {
    let mut world = World::new();
    let (_proxy, port) = crate::fixture::Running::start(world.command("python3").args(["-c", PLAIN_PROXY]));
    let own = world.http();
    world.set_var("http_proxy", format!("a:b@127.0.0.1:{port}"));
    world.set_var("NO_PROXY", "near.test");
    // With no address, the names could lead nowhere else.
    let listed = ["far.test".into(), "a.near.test".into(), own.at("localhost")];
    world.configure(
        json!({"network": {"allowedDomains": listed, "hosts": {"far.test": [], "a.near.test": []}}}),
    );
    assert_eq!(world.inside("curl -fsS http://far.test/a?b").ok(), "http://far.test:80/a?b Basic YTpi");
    assert_refused(&world.inside("curl -fsS http://a.near.test/"), "no address");
    assert_refused(&world.inside("curl -fsS http://other.test/"), "hexward allow");
    assert_eq!(world.inside(&format!("curl -fsS http://{}/", own.at("localhost"))).ok(), "anonymous\n");
}

#[test]
fn hooks_follow_the_users_proxy_but_never_to_this_machine() {
    let mut world = World::new();
    let (proxy, own) = (world.http(), world.http());
    world.set_var("HTTP_PROXY", format!("http://me:{TOKEN}@{}", proxy.at("127.0.0.1")));
    let hooks = ["far.test".to_owned(), own.at("127.0.0.1")]
        .map(|host| json!({"type": "http", "url": format!("http://{host}/hook")}));
    world.user_settings(&json!({"hooks": {"PreToolUse": [{"hooks": hooks}]}}));
    world.inside("true").ok();
    assert_eq!([proxy, own].map(|server| server.requests().matches("POST /hook").count()), [1, 1]);
}

#[test]
fn hexward_allow_is_the_remedy_and_can_be_taken_back() {
    let world = World::new();
    let server = world.http();
    let host = server.at("localhost");
    let fetch = format!("curl -fsS http://{host}/");
    assert_refused(&world.inside(&fetch), "hexward allow");
    world.run(&["allow", &format!("http://{host}/some/page")]).ok();
    assert_eq!(world.inside(&fetch).ok(), "anonymous\n");
    assert_eq!(world.run(&["allow"]).ok(), format!("{host}  (in this project)\n"));

    world.sh("git init -q ../second");
    let elsewhere =
        hexward_testkit::Ran::of(world.confine(&[], &fetch).current_dir(world.path("../second")), "");
    assert_refused(&elsewhere, "hexward allow");

    world.run(&["allow", "--remove", &host]).ok();
    assert_refused(&world.inside(&fetch), "hexward allow");
    assert_eq!(world.run(&["allow", "not a host"]).status, 125);
}

#[test]
fn a_deny_that_cannot_be_read_stops_the_command() {
    let world = World::new();
    world.configure(json!({"network": {"deniedDomains": ["https://bad.test/"]}}));
    let ran = world.inside("echo ran");
    assert_eq!((ran.status, ran.stdout.as_str()), (125, ""));
    assert!(ran.stderr.contains("settings.json") && ran.stderr.contains("is a URL"), "{ran:#?}");
}

#[test]
fn nonsense_at_the_doors_leaves_them_working() {
    let world = World::new();
    let server = world.http();
    world.list(&[server.at("api.test"), server.at("127.0.0.1")]);
    world.write(
        "nonsense.py",
        r#"
import os, socket
host, port = os.environ["HTTP_PROXY"][7:].split(":")
for text in [b"\5", b"\5\1\0\5\1\0\3\2\xff\0\0\1", b"\0" * 99, b"GET / HTTP/1.1\r\n\r\n", b"CONNECT a HTTP/1.1\r\n\r\n"]:
    socket.socket(type=socket.SOCK_DGRAM).sendto(text, (host, 53))
    with socket.create_connection((host, port)) as door:
        door.sendall(text)
        door.shutdown(socket.SHUT_WR)
        print(door.makefile("rb").read()[:12])
"#,
    );
    let fetch = format!("python3 nonsense.py; curl -fsS --noproxy '*' http://{}/", server.at("api.test"));
    let printed = world.inside(&fetch).ok();
    assert!(printed.ends_with(&("b'HTTP/1.1 400'\n".repeat(3) + "anonymous\n")), "{printed}");
}

#[test]
fn what_a_command_writes_just_before_it_ends_is_delivered() {
    let world = World::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    world.list(&[format!("127.0.0.1:{port}")]);
    world.inside(&format!("echo last words >/dev/tcp/127.0.0.1/{port}")).ok();
    server.set_nonblocking(true).unwrap();
    assert_eq!(std::io::read_to_string(server.accept().unwrap().0).unwrap(), "last words\n");
}

#[test]
fn a_large_download_and_upload_arrive_whole() {
    let world = World::new();
    let server = world.http();
    world.list(&[server.at("api.test"), server.at("127.0.0.1")]);
    let sum = world.sh("mkdir ../served/files; seq 900000 | tee ../served/files/big | sha256sum");
    for (way, _) in WAYS {
        let url = format!("http://{}", server.at("api.test"));
        let script = format!(
            "curl -fsS {way} {url}/files/big | tee big | sha256sum; curl -fsS {way} --data-binary @big {url}/"
        );
        assert_eq!(world.inside(&script).ok(), format!("{sum}\nanonymous\n"));
    }
}
