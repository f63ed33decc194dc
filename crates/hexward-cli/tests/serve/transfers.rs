//! Uploads and downloads.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};

use hexward_env::{Sha256, sha256};
use hexward_testkit::wait_until;
use serde_json::{Value, json};
use ureq::http::Response;

use crate::fixture::{Answer, Client, Site, World, text};

const SECRET: &str = "ghp_a1B2a1B2a1B2a1B2a1B2a1B2a1B2a1B2a1B2";

fn world() -> World {
    World::on(Site::new().accepting_edits(), &[], &[])
}

fn noise(size: usize) -> Vec<u8> {
    (0_u32..).flat_map(|number| Sha256::digest(number.to_le_bytes())).take(size).collect()
}

/// `name` may go on with more of the query.
fn address(name: &str) -> String {
    format!("/v1/files/content?file_path={name}")
}

fn upload(client: &Client, name: &str, content: &[u8]) -> Answer {
    client.try_send("PUT", &address(name), content).unwrap()
}

fn download(client: &Client, name: &str) -> Response<Vec<u8>> {
    let response = client.open("GET", &address(name), &[]).unwrap();
    response.map(|mut body| body.with_config().limit(u64::MAX).read_to_vec().unwrap())
}

fn staged(world: &World) -> String {
    world.site.sh("find {H} -path '*/uploads/*' -type f -size +0")
}

fn with_hook(world: &World, event: &str, command: &str) {
    let hooks =
        json!({ event: [{ "matcher": "Read|Write", "hooks": [{ "type": "command", "command": command }] }] });
    let file = world.site.write_json("acme.json", &json!({ "hooks": hooks }));
    world.site.tenant(&["set", "acme", "--settings", file.to_str().unwrap()]);
}

#[test]
fn a_large_binary_file_goes_both_ways_in_little_memory_and_is_recorded_and_undone() {
    let world = world();
    let peak_kilobytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", world.server.daemon.0.id())).unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<u64>().ok())
            .unwrap()
    };
    upload(&world.agent, "data/big", b"old").ok();
    download(&world.agent, "data/big");
    fs::set_permissions(world.file("data/big"), fs::Permissions::from_mode(0o750)).unwrap();
    let (before, content) = (peak_kilobytes(), noise(1_000_003).repeat(25));
    let done = upload(&world.agent, "data/big", &content).ok();
    assert_eq!(
        json!([done["complete"], done["received"], done["sha256"]]),
        json!([true, content.len(), sha256(&content)])
    );
    assert!(*download(&world.agent, "data/big").body() == content);
    let tail = download(&world.agent.with_header("Range", "bytes=-300000"), "data/big");
    assert!(*tail.body() == content[content.len() - 300_000..]);
    assert!(peak_kilobytes() - before < 16_000, "{before} kB became {}", peak_kilobytes());
    assert_eq!(fs::metadata(world.file("data/big")).unwrap().permissions().mode() & 0o777, 0o750);

    let records = world.agent.records();
    let contexts = |kind: &'static str| {
        records.iter().map(|record| &record["context"]).filter(move |context| context["kind"] == kind)
    };
    let tools: Vec<&str> = contexts("result").map(|context| text(&context["tool"])).collect();
    assert_eq!(tools, ["Write", "Read", "Write", "Read", "Read"]);
    assert!(contexts("decision").any(|context| context["input"]["upload"]["sha256"] == sha256(&content)));
    world.admin.post("/v1/undo", json!({})).ok();
    assert_eq!((fs::read(world.file("data/big")).unwrap(), staged(&world)), (b"old".into(), String::new()));
}

#[test]
fn ranges_are_served_as_http_has_them() {
    let world = world();
    fs::write(world.file("digits"), "0123456789").unwrap();
    let ask = |client: &Client, range| {
        let response = download(&client.with_header("Range", range), "digits");
        let told = response.headers().get("content-range").map(|range| range.to_str().unwrap().to_owned());
        json!([
            response.status().as_u16(),
            told,
            response.status().is_success().then(|| str::from_utf8(response.body()).unwrap())
        ])
    };
    for (range, expected) in [
        ("bytes=2-4", json!([206, "bytes 2-4/10", "234"])),
        ("bytes=8-", json!([206, "bytes 8-9/10", "89"])),
        ("bytes=-1", json!([206, "bytes 9-9/10", "9"])),
        ("bytes=9-99999999999999999999", json!([206, "bytes 9-9/10", "9"])),
        ("bytes=0-1,5-6", json!([200, null, "0123456789"])),
        ("bytes=10-", json!([416, "bytes */10", null])),
        ("bytes=4-2", json!([416, "bytes */10", null])),
    ] {
        assert_eq!(ask(&world.agent, range), expected, "{range}");
    }
    let resuming = world
        .agent
        .with_header("If-Range", download(&world.agent, "digits").headers()["etag"].to_str().unwrap());
    assert_eq!(ask(&resuming, "bytes=8-")[0], 206);
    upload(&world.agent, "digits", b"").ok();
    assert_eq!(ask(&resuming, "bytes=8-"), json!([200, null, ""]));
    world.agent.get(&address("missing")).fails(404, "missing");
    fs::create_dir(world.file("folder")).unwrap();
    world.agent.get(&address("folder")).fails(409, "not a regular file");
}

#[test]
fn no_range_and_no_encoding_shows_a_secret() {
    let world = world();
    // It lies across the border of two blocks.
    let padding = "word\n".repeat(26_212);
    fs::write(world.file("notes"), format!("{padding}{SECRET} end")).unwrap();
    let (whole, redacted) = (download(&world.agent, "notes"), format!("{padding}[REDACTED] end"));
    assert!(*whole.body() == redacted.as_bytes() && whole.headers()["hexward-redacted"] == "true");
    for start in (padding.len() - 2..redacted.len()).step_by(3) {
        let part = download(&world.agent.with_header("Range", &format!("bytes={start}-")), "notes");
        assert_eq!(*part.body(), redacted.as_bytes()[start..]);
    }
    fs::write(world.file("binary"), format!("\0 {SECRET}\n")).unwrap();
    world.agent.with_header("Range", "bytes=8-20").get(&address("binary")).fails(403, "holds a secret");

    upload(&world.agent, "notes", b"[REDACTED] end").fails(403, "redaction:placeholder");
    upload(&world.agent, "notes", &[whole.body(), &b"\xff"[..]].concat()).fails(403, "would be lost");
    assert!(fs::read_to_string(world.file("notes")).unwrap().contains(SECRET));
}

#[test]
fn a_transfer_is_decided_as_the_file_tool_is() {
    let world = world();
    let outside = world.site.write("outside", "the operator's");
    fs::write(world.file(".env"), "plain").and_then(|()| symlink(&outside, world.file("link"))).unwrap();
    let verdict = |answer: Answer| json!([answer.status, answer.body["decision"]["matched_rule"]]);
    for name in [".env", "link", "../outside", outside.to_str().unwrap()] {
        let read = verdict(world.agent.post("/v1/files/read", json!({ "file_path": name, "wait": false })));
        assert_ne!(read[0], 200);
        assert_eq!(verdict(world.agent.get(&address(&format!("{name}&wait=false")))), read, "{name}");
    }
    for name in [".git/hooks/pre-push", "link", "../outside"] {
        let written =
            verdict(world.agent.post("/v1/files/write", json!({ "file_path": name, "content": "" })));
        assert_eq!(written[0], 403);
        assert_eq!(verdict(upload(&world.agent, name, b"\0")), written, "{name}");
    }
    upload(&world.agent, "new&mode=plan", b"\0").fails(403, "plan");
    assert_eq!(
        (fs::read_to_string(outside).unwrap().as_str(), staged(&world).as_str()),
        ("the operator's", "")
    );
}

#[test]
fn a_yes_is_to_the_very_bytes() {
    let world = world();
    world.admin.post("/v1/rules", json!({ "action": "ask", "pattern": "Edit(/guarded)" })).ok();
    let shown = |content: &[u8]| {
        upload(&world.agent, "guarded&wait=false", content).fails(202, "being asked")["approval"].take()
    };
    assert_eq!(shown(b"text")["tool_input"]["content"], "text");
    assert_eq!(shown(b"echo \xff")["tool_input"]["content"], "echo \u{fffd}");
    let content = noise(100_000);
    let ask = shown(&content);
    assert_eq!(
        json!([ask["tool_input"]["upload"]["bytes"], ask["tool_input"]["content"]]),
        json!([100_000, null])
    );
    world.approver.approve(&format!("/v1/approvals/{}", text(&ask["id"])));

    let approved = format!("guarded&approval={}", text(&ask["id"]));
    upload(&world.agent, &approved, &[&content[..99_999], b"x"].concat()).fails(409, "another call");
    assert!(!world.file("guarded").exists());
    upload(&world.agent, &approved, &content).ok();
    assert!(fs::read(world.file("guarded")).unwrap() == content);
}

#[test]
fn a_link_that_is_swapped_in_after_the_decision_is_not_followed() {
    let world = world();
    let outside = world.site.write("outside", "the operator's");
    with_hook(
        &world,
        "PermissionGranted",
        &format!("cat >/dev/null; ln -sf {} {}", outside.display(), world.file("swapped").display()),
    );
    world.agent.get(&address("swapped")).fails(409, "became a link");
    fs::remove_file(world.file("swapped")).unwrap();
    upload(&world.agent, "swapped", b"\0").fails(409, "not a regular file");
    assert_eq!(fs::read_to_string(outside).unwrap(), "the operator's");
}

#[test]
fn hooks_see_all_that_is_transferred_or_it_is_refused() {
    let world = world();
    let (content, too_much) = (noise(100_000), vec![0; (8 << 20) + 1]);
    with_hook(&world, "PreToolUse", "if grep -q forbidden; then echo 'not that word' >&2; exit 2; fi");
    upload(&world.agent, "data", &[&content, &b" forbidden"[..]].concat()).fails(403, "not that word");
    upload(&world.agent, "data", &too_much).fails(413, "hook has to see all");
    upload(&world.agent, "data", &content).ok();

    let answer = r#"{"hookSpecificOutput":{"hookEventName":"PostToolUse","updatedToolOutput":"rewritten"}}"#;
    with_hook(&world, "PostToolUse", &format!("if grep -q forbidden; then echo '{answer}'; fi"));
    assert!(*download(&world.agent, "data").body() == content);
    fs::write(world.file("data"), "forbidden").unwrap();
    assert_eq!(download(&world.agent.with_header("Range", "bytes=2-"), "data").body(), b"written");
    fs::write(world.file("data"), "\0forbidden").unwrap();
    world.agent.get(&address("data")).fails(403, "withholds");
    fs::write(world.file("data"), too_much).unwrap();
    world.agent.get(&address("data")).fails(413, "hook has to see all");
}

#[test]
fn an_upload_that_breaks_off_leaves_the_old_file_and_one_in_parts_goes_on() {
    let world = world();
    let (content, is_old) = (noise(3000), || fs::read(world.file("data")).unwrap() == b"old");
    let name = format!("data&sha256={}", sha256(&content));
    fs::write(world.file("data"), "old").unwrap();
    let break_off = |header: &str| {
        let (mut stream, token) = (TcpStream::connect(world.server.address()).unwrap(), &world.agent.token);
        let head = format!(
            "PUT {} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n{header}Content-Length: 3000\r\n\r\n",
            address(&name)
        );
        stream.write_all(&[head.as_bytes(), &content[..1000]].concat()).unwrap();
        wait_until("a part has arrived", || {
            !world.site.sh("find {H} -path '*/uploads/*' -size 1000c").is_empty()
        });
    };
    break_off("");
    wait_until("it is thrown away", || staged(&world).is_empty());
    upload(&world.agent, &name, &content[1..]).fails(400, "SHA-256");

    break_off("Content-Range: bytes 0-2999/3000\r\n");
    let agent = world.agent.with_header("Idempotency-Key", "k");
    let part = |range: &str, bytes: &[u8]| {
        upload(&agent.with_header("Content-Range", &format!("bytes {range}/3000")), &name, bytes)
    };
    let progress = |answer: Answer| -> Value { json!([answer.body["complete"], answer.body["received"]]) };
    wait_until("the part is free", || progress(part("*", &[])) == json!([false, 1000]));
    part("2000-2999", &content[2000..]).fails(416, "has 1000 bytes");
    part("1000-1999", &content[1000..]).fails(400, "has 1000 bytes");
    assert_eq!(progress(part("500-1999", &content[500..2000])), json!([false, 2000]));
    upload(&world.agent.with_header("Content-Range", "bytes 0-0/1"), "data", b"x").fails(400, "`sha256`");
    assert!(is_old());
    assert_eq!(progress(part("2000-2999", &content[2000..])), json!([true, 3000]));
    assert!(fs::read(world.file("data")).unwrap() == content && staged(&world).is_empty());

    fs::write(world.file("data"), "old").unwrap();
    assert!(
        progress(part("2000-2999", &content[2000..])) == json!([true, 3000]) && is_old(),
        "a retry writes nothing"
    );
}
