//! Wrong tokens, bodies that are too large or malformed, too many requests, and slow clients.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use hexward_testkit::wait_until;
use serde_json::json;

use crate::fixture::{World, bash, text, with};
use crate::runs;

fn head(world: &World, length_header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(world.server.address()).unwrap();
    let token = &world.agent.token;
    write!(
        stream,
        "POST /v1/check HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n{length_header}\r\n\r\n"
    )
    .unwrap();
    stream
}

#[test]
fn a_token_stops_working_when_it_expires_is_revoked_or_its_tenant_goes() {
    let world = World::new(&[]);
    let issue = |seconds: u64| {
        let issued = world
            .admin
            .post("/v1/tokens", json!({ "user": "ci", "role": "agent", "expires_in_seconds": seconds }))
            .ok();
        (world.server.client(text(&issued["token"])), issued)
    };
    let (brief, _) = issue(1);
    wait_until("the token has expired", || brief.get("/v1/whoami").status == 401);
    let (lasting, issued) = issue(u64::MAX);
    assert_eq!(issued["expires_at"], world.admin.get("/v1/whoami").ok()["expires_at"]);
    lasting.get("/v1/whoami").ok();
    world.site.tenant(&["revoke", "acme", lasting.id()]);
    lasting.get("/v1/whoami").fails(401, "revoked");

    world.server.client("hxw_../.._format_x").get("/v1/whoami").fails(401, "Bearer");
    world.site.tenant(&["remove", "acme"]);
    world.admin.get("/v1/whoami").fails(401, "Bearer");
}

#[test]
fn malformed_input_gets_400_with_its_cause() {
    let world = World::new(&[]);
    let deep = format!("{{\"tool_name\":\"a\",\"tool_input\":{}", "[".repeat(100_000));
    let cases: [(&[u8], &str); 8] = [
        (b"{\"tool_name\": ", "EOF while parsing"),
        (b"", "missing field `tool_name`"),
        (b"[\"Bash\", {}]", "not a JSON object"),
        (b"{\"tool_name\": 1, \"tool_input\": {}}", "expected a string"),
        (b"{\"tool_name\": \"\xff\"}", "invalid unicode"),
        (b"{\"tool_name\": \"a\", \"tool_input\": {}, \"mode\": \"x\"}", "there is no mode"),
        (b"{\"tool_name\": \"a\", \"tool_name\": \"b\"}", "duplicate field"),
        (deep.as_bytes(), "recursion limit"),
    ];
    for (body, cause) in cases {
        world.agent.try_send("POST", "/v1/check", body).unwrap().fails(400, cause);
    }
    world.agent.get("/v1/audit?limit=many").fails(400, "invalid digit");
    world.agent.get("/v1/check").fails(405, "POST");
    world.agent.get("/v2").fails(404, "no such route");
    world
        .agent
        .post("/v1/check", with(bash("ls"), "session", "../tenants/acme"))
        .fails(404, "no such session");
    assert_ne!(world.agent.action(&"$(".repeat(50_000)), "allow");
}

#[test]
fn a_field_that_would_go_unheeded_is_named_and_nothing_runs() {
    let world = World::new(&[]);
    let run = json!({ "command": "echo >made" });
    world.agent.post("/v1/run", with(run.clone(), "mod", "plan")).fails(400, "unknown field `mod`");
    world.agent.post("/v1/run?mode=plan", run).fails(400, "unknown field `mode`");
    world.agent.post("/v1/run", json!({ "comand": "echo >made" })).fails(400, "unknown field `comand`");
    assert!(!world.file("made").exists() && world.agent.records().is_empty());

    let (mut stream, token) = (TcpStream::connect(world.server.address()).unwrap(), &world.agent.token);
    let head =
        format!("GET /v1/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nContent-Length: 11");
    write!(stream, "{head}\r\n\r\n{{\"limit\":1}}").unwrap();
    assert!(BufReader::new(stream).lines().next().unwrap().unwrap().contains("400"));

    let batch_line = json!({ "tool_name": "mcp__a__b", "tool_input": { "any": 1 }, "cwd": ".", "mode": "plan", "sandboxed": false });
    world.agent.post("/v1/check", batch_line).ok();
}

#[test]
fn a_body_above_16_mb_gets_413_however_it_is_sent() {
    let world = World::new(&[]);
    let padded = |size: usize| {
        let mut body = bash("ls").to_string().into_bytes();
        body.resize(size, b' ');
        world.agent.try_send("POST", "/v1/check", &body).unwrap()
    };
    padded(16 << 20).ok();
    padded((16 << 20) + 1).fails(413, "16 MB");

    let mut stream = head(&world, "Transfer-Encoding: chunked");
    let chunk = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    (0..20).for_each(|_| stream.write_all(chunk.as_bytes()).unwrap());
    assert!(BufReader::new(stream).lines().next().unwrap().unwrap().contains("413"));
}

#[test]
fn a_tenant_over_its_quota_gets_429_and_its_neighbour_does_not() {
    let world = World::new(&["--concurrency", "1"]);
    let neighbour = world.server.client(&world.site.add("globex", &[]));
    let (run, lines) = runs::start(&world.agent);
    world.agent.post("/v1/run", json!({ "command": "true" })).fails(429, "at once");
    assert_eq!(
        (world.agent.action("ls"), neighbour.run("true")["exit_code"].take()),
        (json!("allow"), json!(0))
    );
    world.agent.delete(&run).ok();
    lines.for_each(drop);
    assert_eq!(world.agent.run("true")["exit_code"], 0);

    world.site.tenant(&["set", "acme", "--rate", "1"]);
    wait_until("the rate is exceeded", || {
        let response = world.agent.open("GET", "/v1/whoami", &[]).unwrap();
        response.status() == 429 && response.headers()["retry-after"] == "1"
    });
    (0..20).for_each(|_| drop(neighbour.get("/v1/whoami").ok()));
    wait_until("the quota has refilled", || world.agent.get("/v1/whoami").status == 200);
}

#[test]
fn slow_clients_hold_nobody_up() {
    let world = World::new(&[]);
    let silent = (0..200).map(|_| TcpStream::connect(world.server.address()).unwrap());
    let half_sent = (0..300).map(|_| head(&world, "Content-Length: 100"));
    let _stalled: Vec<TcpStream> = silent.chain(half_sent).collect();
    let mut unread = runs::stream(&world.agent, "yes | head -c 200000000");
    assert_eq!(unread.next().unwrap()["event"], "started");

    assert_eq!(world.agent.run("echo served")["stdout"], "served\n");
    let metrics = world.agent.get("/metrics").ok();
    let connections = text(&metrics)
        .lines()
        .find_map(|line| line.strip_prefix("hexward_connections ")?.parse::<u32>().ok());
    assert!(connections.unwrap() > 500, "they were all still there");
}
