//! Hosts that are listed for certain requests only.

use serde_json::{Value, json};

use crate::fixture::{Server, World, assert_refused};

/// Lists the servers' address for no request, so that it is no way round.
pub fn list_requests(world: &World, servers: &[&Server], mut entries: Vec<Value>) {
    entries.extend(servers.iter().map(|server| json!({"host": server.at("127.0.0.1"), "requests": []})));
    world.configure(json!({"network": {"allowedRequests": entries}}));
}

fn listed_for_reads(world: &World, server: &Server) {
    let requests = ["GET /open/**", "GET /redirect", "graphql-query /graphql"];
    list_requests(world, &[server], vec![json!({"host": server.at("api.test"), "requests": requests})]);
}

#[test]
fn only_listed_requests_pass_however_a_program_connects() {
    let mut world = World::new();
    for (scheme, server) in [("http", world.http()), ("https", world.https())] {
        listed_for_reads(&world, &server);
        let site = format!("{scheme}://{}", server.at("api.test"));
        let ways = ["", "--proxytunnel", "--noproxy '*'", "--proxy socks5h://${ALL_PROXY#http://}"];
        // The second request and the third go over the connection of the first.
        let script = ways.map(|way| {
            format!("curl -s {way} -o /dev/null -o /dev/null -o /dev/null -w '%{{http_code}} ' {site}/open/a {site}/shut {site}/open/b")
        });
        let ran = world.inside(&script.join("\n"));
        assert_eq!(ran.stdout, "200 403 200 ".repeat(ways.len()), "{ran:#?}");
        assert!(!server.requests().contains("shut"));
        world.sh(&format!("curl -fsk {scheme}://{}/shut", server.at("127.0.0.1")));
        assert!(server.requests().contains("GET /shut "));
    }
}

#[test]
fn a_refusal_names_the_request_the_rule_and_the_way_on() {
    let mut world = World::new();
    let server = world.https();
    listed_for_reads(&world, &server);
    let ran = world.inside(&format!("curl -fs -X PUT 'https://{}/open/a?key=x'", server.at("api.test")));
    for words in ["`PUT /open/a` to api.test", "allowedRequests in", "hexward allow api.test:"] {
        assert_refused(&ran, words);
    }
    let logged = &world.logged("network", "unlisted_request")[0];
    assert_eq!((&logged["request"], &logged["host"]), (&json!("PUT /open/a"), &json!("api.test")));
    assert_eq!(server.requests(), "");
}

#[test]
fn no_disguise_gets_a_request_through() {
    let mut world = World::new();
    let server = world.https();
    listed_for_reads(&world, &server);
    let graphql = |query: &str| {
        format!("-H Content-Type:application/json -d '{}' SITE/graphql", json!({"query": query}))
    };
    let disguises = [
        "--path-as-is SITE/open/../shut",
        "SITE/open/%2e%2e/shut --path-as-is",
        "SITE/open/a -H 'X-HTTP-Method-Override: DELETE'",
        "SITE/open/a -H 'X_HTTP_METHOD: DELETE'",
        "SITE/open/a -H 'X-Original-URL: /shut'",
        "SITE/open/a?_method=DELETE",
        "SITE/open/a -X GET -d body",
        "SITE/open/a -H 'Host: other.test'",
        "SITE/open/a -H Host:",
        "SITE/open/a -H 'Connection: upgrade' -H 'Upgrade: echo'",
        "SITE/open/a --request-target https://other.test/shut",
        "SITE/open/a -X CONNECT --request-target other.test:443",
        &format!("https://{}/open/a", server.at("127.0.0.1")),
        &format!("https://other.test/open/a -k --connect-to ::{}", server.at("api.test")),
        &graphql("mutation {a}"),
        &(graphql("mutation {a}") + " -H Transfer-Encoding:chunked"),
        &(graphql("{a}") + " -H Content-Encoding:gzip"),
    ];
    let statuses = |requests: &[&str]| {
        let script =
            requests.iter().map(|request| format!("curl -s -o /dev/null -w '%{{http_code}} ' {request}\n"));
        world.write(
            "requests.sh",
            script.collect::<String>().replace("SITE", &format!("https://{}", server.at("api.test"))),
        );
        world.inside("bash requests.sh").stdout
    };
    assert_eq!(statuses(&disguises), "403 ".repeat(disguises.len()));
    assert_eq!(server.requests(), "");
    assert_eq!(statuses(&[&graphql("{a}"), &(graphql("{a}") + " -H Transfer-Encoding:chunked")]), "200 200 ");
}

#[test]
fn a_connection_that_cannot_be_checked_is_refused() {
    let world = World::new();
    let server = world.http();
    listed_for_reads(&world, &server);
    // The server takes a request without a version, and the proxy cannot read one.
    let script = |host: &str| {
        format!(
            "exec 3<>/dev/tcp/{host}/{}; printf 'GET /shut\\r\\n\\r\\n' >&3; grep anonymous <&3",
            server.port
        )
    };
    assert_refused(&world.inside(&script("api.test")), "cannot be checked");
    assert_eq!((server.requests(), world.logged("network", "opaque").len()), (String::new(), 1));
    assert_eq!(world.sh(&script("127.0.0.1")), "anonymous");
}

#[test]
fn a_redirect_opens_only_its_own_address_on_a_named_host() {
    let mut world = World::new();
    let server = world.https();
    let (site, storage) = (server.at("api.test"), server.at("other.test"));
    let follow = |to: &str| format!("curl -fsL 'https://{site}/redirect?https://{to}'");
    listed_for_reads(&world, &server);
    assert_refused(&world.inside(&follow(&format!("{site}/shut"))), "`GET /shut`");
    assert_refused(
        &world.inside(&follow(&format!("{storage}/log"))),
        "not in sandbox.network.allowedDomains",
    );

    let entry = json!({"host": site, "requests": ["GET /redirect"], "redirectsTo": [storage]});
    list_requests(&world, &[&server], vec![entry]);
    let log = follow(&format!("{storage}/log?signed"));
    assert_eq!(world.inside(&log).ok(), "anonymous\n");
    assert_refused(
        &world.inside(&format!("{log}; curl -fs https://{storage}/log?shut")),
        "a redirect from api.test",
    );
    assert_refused(&world.inside(&format!("curl -fs https://{storage}/log?signed")), "hexward allow");
    assert!(!server.requests().contains("GET /shut") && !server.requests().contains("?shut"));
}

#[test]
fn a_host_that_is_also_listed_whole_takes_any_request() {
    let world = World::new();
    let server = world.http();
    let entry = json!({"host": server.at("127.0.0.1"), "requests": ["GET /open"]});
    world.configure(
        json!({"network": {"allowedRequests": [entry], "allowedDomains": [server.at("127.0.0.1")]}}),
    );
    assert_eq!(
        world.inside(&format!("curl -fs -d a http://{}/shut", server.at("127.0.0.1"))).ok(),
        "anonymous\n"
    );
}

#[test]
fn a_projects_requests_wait_for_trust_and_a_faulty_one_stops_the_call() {
    let world = World::new();
    let server = world.http();
    let write = |request: &str| {
        let entry = json!({"host": server.at("127.0.0.1"), "requests": [request]});
        world.write_json(
            ".hexward/settings.json",
            &json!({"sandbox": {"network": {"allowedRequests": [entry]}}}),
        );
    };
    let get = format!("curl -fs http://{}/a", server.at("127.0.0.1"));
    write("GET /a");
    assert_refused(&world.inside(&get), "hexward allow");
    world.run(&["trust", "--yes"]).ok();
    world.run(&["run", "--", "bash", "-c", &get]).ok();
    list_requests(&world, &[], vec![json!({"host": "a.test", "requests": ["GET /a*"]})]);
    assert_refused(&world.inside("true"), "GET /a*");
}

#[test]
fn the_authoritys_key_stays_outside_and_a_damaged_one_is_replaced() {
    let mut world = World::new();
    let server = world.https();
    listed_for_reads(&world, &server);
    let file = world.fill("{H}/.local/state/hexward/network/authority-1.pem");
    world.write(
        "get.sh",
        format!(
            "curl -fs https://{}/open; cat $SSL_CERT_FILE {file} | grep -c PRIVATE",
            server.at("api.test")
        ),
    );
    for _ in 0..2 {
        assert_eq!(world.inside("bash get.sh").stdout, "anonymous\n0\n");
        assert_eq!(world.inside("bash get.sh").stdout, "anonymous\n0\n");
        assert_eq!(
            world.sh(&format!("grep -c 'BEGIN PRIVATE' {file}; stat -c %a {file}; echo junk >{file}")),
            "1\n600"
        );
    }
}
