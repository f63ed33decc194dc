//! Commands that outlive their request, and what is stored of every command.

use std::fs;
use std::io::{BufRead, BufReader};

use hexward_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::database::Database;
use crate::fixture::{Client, Site, World, text};
use crate::runs::{self, UNTIL_TOLD};

/// Returns its path.
pub fn detach(client: &Client, command: &str) -> String {
    format!("/v1/runs/{}", text(&client.post("/v1/runs", json!({ "command": command })).ok()["id"]))
}

fn attach(client: &Client, run: &str, offset: u64) -> impl Iterator<Item = Value> + use<> {
    let response = client.open("GET", &format!("{run}/output?stream=true&offset={offset}"), &[]).unwrap();
    BufReader::new(response.into_body().into_reader())
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

pub fn end_of(client: &Client, run: &str) -> Value {
    let mut end = Value::Null;
    wait_until("the command has ended", || {
        end = client.get(run).ok()["end"].take();
        !end.is_null()
    });
    end
}

/// `starter` and `reader` are one user, and may use different replicas.
fn outlives_its_clients(world: &World, starter: &Client, reader: &Client) {
    let run = detach(starter, UNTIL_TOLD);
    let first = attach(reader, &run, 0).next().unwrap();
    assert_eq!(first, json!({ "event": "stdout", "data": "first\n", "next_offset": 6 }));
    assert_eq!(reader.get(&format!("{run}/output?offset=2")).ok()["stdout"], "rst\n");
    reader.get(&format!("{run}/output?offset=7")).fails(400, "ends at offset 6");
    assert_eq!(reader.next_run(), run);

    let mut rest = attach(reader, &run, 6);
    fs::write(world.file("go"), "").unwrap();
    assert_eq!(rest.next().unwrap(), json!({ "event": "stderr", "data": "second\n", "next_offset": 13 }));
    let last = rest.next().unwrap();
    assert_eq!(
        json!([last["event"], last["end"]["how"], last["end"]["exit_code"]]),
        json!(["exit", "exited", 0])
    );
    let whole = reader.get(&format!("{run}/output")).ok();
    assert_eq!(
        json!([whole["stdout"], whole["stderr"], whole["next_offset"]]),
        json!(["first\n", "second\n", 13])
    );
    fs::remove_file(world.file("go")).unwrap();

    let run = detach(starter, UNTIL_TOLD);
    reader.delete(&run).ok();
    assert_eq!(end_of(reader, &run)["reason"], format!("agent ({}) asked for it", reader.id()));
}

#[test]
fn a_detached_command_outlives_its_clients_and_is_attached_to_from_an_offset() {
    let world = World::new(&[]);
    outlives_its_clients(&world, &world.agent, &world.agent);
    world.agent.post("/v1/runs", json!({ "command": "echo >.git/hooks/pre-push" })).fails(403, "built-in");
    let awaited = world.agent.run("true");
    world.agent.get(&format!("/v1/runs/{}/output", text(&awaited["id"]))).fails(409, "only a detached");
}

#[test]
fn only_the_end_of_the_output_is_kept() {
    let world = World::new(&[]);
    let written: String = (0..150_000).map(|number| format!("{number}文🙂\n")).collect();
    fs::write(world.file("lines"), &written).unwrap();
    let run = detach(&world.agent, "cat lines");
    end_of(&world.agent, &run);
    let kept = world.agent.get(&format!("{run}/output")).ok();
    let offset = kept["offset"].as_u64().unwrap();
    assert!((1 << 20..1_200_000).contains(&(written.len() - offset as usize)));
    assert!(written.split_at(offset as usize).1 == text(&kept["stdout"]));

    let lines: Vec<Value> = attach(&world.agent, &run, 0).collect();
    assert_eq!(lines[0], json!({ "event": "gap", "next_offset": offset }));
    assert!(
        lines.iter().filter_map(|line| line["data"].as_str()).collect::<String>() == text(&kept["stdout"])
    );
    let stored = world.site.sh("find {H} -path '*/run_output/*.json' | wc -l");
    assert_eq!(stored.trim(), "17");
}

#[test]
fn kept_output_is_redacted_and_waits_for_a_hook_that_may_rewrite_it() {
    let world = World::new(&[]);
    let output = |command| {
        let run = detach(&world.agent, command);
        attach(&world.agent, &run, 0)
            .filter_map(|line| Some(line["data"].as_str()?.to_owned()))
            .collect::<String>()
    };
    fs::write(world.file("rest"), "a1B2".repeat(8)).unwrap();
    assert_eq!(output("printf ghp_a1B2; sleep 0.3; cat rest; echo ' end'"), "[REDACTED] end\n");
    assert_eq!(world.site.sh("grep -rl a1B2a1B2 {H} || true"), "");

    let answer = r#"{"hookSpecificOutput":{"hookEventName":"PostToolUse","updatedToolOutput":{"stdout":"rewritten"}}}"#;
    let hook = json!({ "type": "command", "command": format!("cat >/dev/null; echo '{answer}'") });
    let file =
        world.site.write_json("acme.json", &json!({ "hooks": { "PostToolUse": [{ "hooks": [hook] }] } }));
    world.site.tenant(&["set", "acme", "--settings", file.to_str().unwrap()]);
    assert_eq!(output("echo original"), "rewritten");
}

#[test]
fn the_history_says_how_each_command_ended_and_who_approved_it() {
    let world = World::new(&[]);
    let agent = &world.agent;
    agent.run("exit 3");
    agent.run("echo >.git/hooks/refused");
    agent.post("/v1/run", json!({ "command": UNTIL_TOLD, "timeout_seconds": 1 })).ok();
    let yes = crate::approvals::raise(agent, "/v1/run", json!({ "command": "touch made" }));
    world.approver.approve(&format!("/v1/approvals/{yes}"));
    agent.post("/v1/run", json!({ "command": "touch made", "approval": yes })).ok();
    let (left, lines) = runs::start(agent);
    drop(lines);
    end_of(agent, &left);
    let session = agent.post("/v1/sessions", json!({})).ok()["id"].take();
    let last = agent.post("/v1/runs", json!({ "command": UNTIL_TOLD, "session": session })).ok();
    agent.delete(&format!("/v1/sessions/{}", text(&session))).ok();
    end_of(agent, &format!("/v1/runs/{}", text(&last["id"])));

    let history = |query: &str| {
        world.approver.get(&format!("/v1/runs?{query}")).ok()["runs"].as_array().unwrap().clone()
    };
    let told = |run: &Value| {
        json!([run["end"]["how"], run["end"]["exit_code"], run["end"]["reason"], run["approved_by"]["user"]])
    };
    let expected = json!([
        ["killed", 137, "its session has ended, or its token no longer holds", null],
        ["killed", 137, "the client hung up", null],
        ["exited", 0, null, "approver"],
        ["timed_out", 124, "it reached its time limit", null],
        ["exited", 3, null, null],
    ]);
    assert_eq!(history("state=all").iter().map(told).collect::<Value>(), expected);
    let counts = ["", "state=ended&limit=2", &format!("state=all&session={}", text(&session))]
        .map(|query| history(query).len());
    assert_eq!(counts, [0, 2, 1]);
    assert_eq!(agent.delete(&left).ok()["killed_by"], Value::Null);
}

#[test]
fn a_stop_gives_detached_commands_the_grace_and_their_ends_outlast_it() {
    for (grace, how) in [("60s", "exited"), ("0s", "killed")] {
        let mut world = World::on(Site::new(), &[], &["--grace", grace]);
        let run = detach(&world.agent, UNTIL_TOLD);
        world.server.daemon.signal(Signal::TERM);
        wait_until("it no longer listens", || std::net::TcpStream::connect(world.server.address()).is_err());
        if how == "exited" {
            fs::write(world.file("go"), "").unwrap();
        }
        assert!(world.server.daemon.wait().success());
        assert_eq!(world.site.serve(&[]).client(&world.agent.token).get(&run).ok()["end"]["how"], how);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn any_replica_lists_attaches_and_kills_and_tells_of_one_that_died() {
    let (database, site) = Database::with_site();
    let world = World::on(site, &[], &[]);
    let second = world.site.serve(&[]);
    let (reader, keyed) =
        (second.client(&world.agent.token), |client: &Client| client.with_header("Idempotency-Key", "k"));
    outlives_its_clients(&world, &world.agent, &reader);

    let (run, lines) = runs::start(&keyed(&world.agent));
    world.server.daemon.signal(Signal::KILL);
    drop(lines);
    // In place of a minute's wait.
    let age = |table: &str, time: &str| {
        let sql = format!(
            "UPDATE hexward.{table} SET body = jsonb_set(body::jsonb, '{{seen_at}}', to_jsonb({time}))::text"
        );
        database.sql("owner", &sql).ok();
    };
    ["runs", "spent_keys"].into_iter().for_each(|table| age(table, "now() - interval '2 minutes'"));
    assert_eq!(json!([end_of(&reader, &run)["how"], reader.list("runs")]), json!(["lost", []]));
    let retried = keyed(&reader)
        .post("/v1/run", json!({ "command": UNTIL_TOLD, "stream": true }))
        .fails(409, "was carried out");
    assert!(run.ends_with(text(&retried["run"])));

    // A replica tidies up as it starts.
    database
        .sql(
            "owner",
            "SET session_replication_role = replica; UPDATE hexward.spent_keys SET written_at = 'epoch'",
        )
        .ok();
    let _third = world.site.serve(&[]);
    let count = |table| {
        database.sql("owner", &format!("SELECT count(*) FROM hexward.{table}")).ok().trim().to_owned()
    };
    wait_until("the old key has gone", || count("spent_keys") == "0");
    assert_ne!(count("run_output"), "0");
    let records = reader.records();
    assert_eq!(
        records
            .iter()
            .filter(|record| record["context"]["reason"] == "its replica died or was cut off")
            .count(),
        1
    );
}
