//! Streaming, killing, and stopping the server while commands run.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::{fs, thread};

use hexward_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Client, Site, World, text};

pub const UNTIL_TOLD: &str = "echo first; until test -e go; do sleep 0.05; done; echo second >&2";

pub fn stream(client: &Client, command: &str) -> impl Iterator<Item = Value> + use<> {
    let response =
        client.open("POST", "/v1/run", json!({ "command": command, "stream": true }).to_string().as_bytes());
    let response = response.unwrap();
    assert_eq!(response.headers()["content-type"], "application/x-ndjson");
    BufReader::new(response.into_body().into_reader())
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

/// Starts [`UNTIL_TOLD`] and reads its first words. Returns its path and the lines to come.
pub fn start(client: &Client) -> (String, impl Iterator<Item = Value> + use<>) {
    let mut lines = stream(client, UNTIL_TOLD);
    let started = lines.next().unwrap();
    assert_eq!(started["event"], "started", "{started}");
    assert_eq!(lines.next().unwrap(), json!({ "event": "stdout", "data": "first\n" }));
    (format!("/v1/runs/{}", text(&started["id"])), lines)
}

#[test]
fn output_arrives_while_the_command_runs() {
    let world = World::new(&[]);
    let (_, mut lines) = start(&world.agent);
    fs::write(world.file("go"), "").unwrap();
    assert_eq!(lines.next().unwrap(), json!({ "event": "stderr", "data": "second\n" }));
    let last = lines.next().unwrap();
    assert_eq!((&last["event"], &last["exit_code"], lines.next()), (&json!("exit"), &json!(0), None));
}

#[test]
fn streamed_output_is_redacted_and_waits_for_a_hook_that_may_rewrite_it() {
    let world = World::new(&[]);
    let output = |command| {
        stream(&world.agent, command)
            .filter_map(|line| Some(line["data"].as_str()?.to_owned()))
            .collect::<String>()
    };
    fs::write(world.file("rest"), "a1B2".repeat(8)).unwrap();
    assert_eq!(output("printf ghp_a1B2; sleep 0.1; cat rest; echo ' end'"), "[REDACTED] end\n");

    let answer = r#"{"hookSpecificOutput":{"hookEventName":"PostToolUse","updatedToolOutput":{"stdout":"rewritten"}}}"#;
    let hook = json!({ "type": "command", "command": format!("cat >/dev/null; echo '{answer}'") });
    let file =
        world.site.write_json("acme.json", &json!({ "hooks": { "PostToolUse": [{ "hooks": [hook] }] } }));
    world.site.tenant(&["set", "acme", "--settings", file.to_str().unwrap()]);
    assert_eq!(output("echo original"), "rewritten");
}

#[test]
fn a_command_is_killed_on_request_at_its_time_limit_and_when_its_client_goes() {
    let world = World::new(&[]);
    let (run, lines) = start(&world.agent);
    world.approver.delete(&run).ok();
    assert_eq!(lines.last().unwrap()["exit_code"], 137);
    let limited = world.agent.post("/v1/run", json!({ "command": UNTIL_TOLD, "timeout_seconds": 1 })).ok();
    assert_eq!(limited["exit_code"], 124);

    drop(start(&world.agent));
    wait_until("the abandoned command has gone", || world.agent.list("runs").is_empty());
    let records = world.agent.records();
    let kills = records.iter().filter(|record| record["context"]["kind"] == "kill");
    let reasons: Vec<&str> = kills.map(|record| text(&record["context"]["reason"])).collect();
    assert_eq!(reasons, [&format!("approver ({}) asked for it", world.approver.id()), "the client hung up"]);
}

#[test]
fn a_flood_of_output_is_cut() {
    let world = World::new(&[]);
    let ran = world.agent.run("yes | head -c 9000000");
    assert!(ran["truncated"] == true && (8_000_000..=8 << 20).contains(&text(&ran["stdout"]).len()));
}

#[test]
fn a_stop_lets_commands_finish_and_withdraws_asks() {
    let mut world = World::new(&[]);
    let (_, lines) = start(&world.agent);
    thread::scope(|scope| {
        let asking = scope.spawn(|| world.agent.run("touch made"));
        world.approver.next_ask();
        world.server.daemon.signal(Signal::TERM);
        assert!(text(&asking.join().unwrap()["stderr"]).contains("withdrawn"));
    });
    assert!(TcpStream::connect(world.server.address()).is_err());
    fs::write(world.file("go"), "").unwrap();
    assert_eq!(lines.last().unwrap()["exit_code"], 0);
    assert!(world.server.daemon.wait().success());
    world.site.tenant(&["verify"]);
}

#[test]
fn a_stop_kills_what_outlasts_the_grace() {
    let mut world = World::on(Site::new(), &[], &["--grace", "0s"]);
    let (_, lines) = start(&world.agent);
    world.server.daemon.signal(Signal::TERM);
    assert_eq!(lines.last().unwrap()["exit_code"], 137);
    assert!(world.server.daemon.wait().success());
}

#[test]
fn a_command_ends_when_its_tenant_loses_the_worktree() {
    let world = World::new(&[]);
    let (_, lines) = start(&world.agent);
    world.site.tenant(&["set", "acme", "--worktree", "."]);
    assert_eq!(lines.last().unwrap()["exit_code"], 137);
}
