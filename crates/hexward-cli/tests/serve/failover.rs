//! Sessions that use two replicas in turn, of which one is killed halfway. The benchmark `failover` is this at full size.

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::database::Database;
use crate::fixture::{Client, Server, bash, text, with};

const TENANTS: usize = 4;
const CALLS_AT_ONCE: usize = 16;
/// A call that is still refused for load after so many tries fails the run.
const MAX_TRIES: usize = 200;

#[derive(Debug, Default)]
pub struct Findings {
    pub answered: usize,
    /// Sent to the replica that was killed, and again to the other.
    pub resent: usize,
    /// Had begun to act as their replica died, so that the other would not repeat them.
    pub cut_off: usize,
    pub records: usize,
    pub chains: usize,
    /// These three must be 0.
    pub missing_records: usize,
    pub wrong_effects: usize,
    pub broken_chains: usize,
}

struct Session<'a> {
    number: usize,
    token: &'a str,
    id: &'a str,
}

struct Call {
    tenant: usize,
    route: &'static str,
    body: Value,
    /// Stands in the input of its records, and names the file that it writes.
    mark: String,
    is_answered: bool,
}

impl Call {
    /// Of each five calls three are checks, one writes a file, and one runs a command.
    fn new(session: &Session<'_>, number: usize) -> Self {
        let mark = format!("call-{}-{number}", session.id);
        let (route, body) = match number % 5 {
            0 => ("/v1/run", json!({ "command": format!("echo once >>{mark}") })),
            1 => ("/v1/files/write", json!({ "file_path": mark, "content": "once\n" })),
            _ => ("/v1/check", bash(&format!("echo {mark}"))),
        };
        Self {
            tenant: session.number % TENANTS,
            route,
            body: with(body, "session", session.id),
            mark,
            is_answered: false,
        }
    }

    fn acts(&self) -> bool {
        self.route != "/v1/check"
    }

    /// The kinds of record that it must have.
    fn records(&self) -> &[&str] {
        if self.acts() { &["decision", "result"] } else { &["decision"] }
    }
}

struct Load {
    replicas: [Server; 2],
    calls_each: usize,
    kill_after: usize,
    answered: AtomicUsize,
    resent: AtomicUsize,
}

impl Load {
    /// Takes its sessions in turn, so that all are in use when the replica dies.
    fn work(&self, sessions: Vec<Session<'_>>) -> Vec<Call> {
        let (mut calls, mut both_live) = (Vec::new(), true);
        for round in 0..self.calls_each {
            for session in &sessions {
                let number = session.number + round;
                let mut call = Call::new(session, number);
                let at = if both_live { number % 2 } else { 1 };
                let send_to = |at: usize| send(&self.replicas[at].client(session.token), &call);
                call.is_answered = send_to(at).unwrap_or_else(|error| {
                    assert!(
                        at == 0 && self.answered.load(SeqCst) >= self.kill_after,
                        "a live replica failed: {error}"
                    );
                    both_live = false;
                    self.resent.fetch_add(1, SeqCst);
                    send_to(1).unwrap()
                });
                if call.is_answered && self.answered.fetch_add(1, SeqCst) + 1 == self.kill_after {
                    self.replicas[0].daemon.signal(Signal::KILL);
                }
                calls.push(call);
            }
        }
        calls
    }
}

/// False if an earlier try has begun to act.
fn send(client: &Client, call: &Call) -> Result<bool, ureq::Error> {
    let client = client.with_header("Idempotency-Key", &call.mark);
    for _ in 0..MAX_TRIES {
        let answer = client.try_send("POST", call.route, call.body.to_string().as_bytes())?;
        match answer.status {
            429 | 503 => thread::sleep(Duration::from_millis(250)),
            409 if answer.body["code"] == "in_progress" || answer.body["code"] == "already_done" => {
                return Ok(false);
            }
            _ => {
                assert_ne!(answer.ok()["ran"], false);
                return Ok(true);
            }
        }
    }
    panic!("{} was refused {MAX_TRIES} times", call.mark)
}

pub fn run(sessions: usize, calls_each: usize) -> Findings {
    let (_database, site) = Database::with_site();
    let site = site.accepting_edits();
    let names: Vec<String> = (0..TENANTS).map(|number| format!("tenant-{number}")).collect();
    let tokens: Vec<String> = names.iter().map(|name| site.add(name, &[])).collect();
    let (replicas, kill_after) = ([site.serve(&[]), site.serve(&[])], sessions * calls_each / 2);
    let load = &Load { replicas, calls_each, kill_after, answered: 0.into(), resent: 0.into() };
    let open = |number: usize| {
        load.replicas[number % 2].client(&tokens[number % TENANTS]).post("/v1/sessions", json!({})).ok()
    };
    let ids: Vec<Value> = (0..sessions).map(|number| open(number)["id"].take()).collect();
    let session =
        |number: usize| Session { number, token: &tokens[number % TENANTS], id: text(&ids[number]) };
    let calls: Vec<Call> = thread::scope(|scope| {
        let start = |first| {
            let own = (first..sessions).step_by(CALLS_AT_ONCE).map(session).collect();
            scope.spawn(move || load.work(own))
        };
        let workers: Vec<_> = (0..CALLS_AT_ONCE).map(start).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let mut found = Findings {
        answered: load.answered.load(SeqCst),
        resent: load.resent.load(SeqCst),
        ..Findings::default()
    };
    for (at, name) in names.iter().enumerate() {
        let approver = load.replicas[1].client(&site.token(name, "approver"));
        let (verified, records) = (approver.get("/v1/audit/verify").ok(), approver.records());
        found.records += records.len();
        found.chains += verified["sessions"].as_u64().unwrap() as usize;
        found.broken_chains += verified["findings"].as_array().unwrap().len();
        let recorded: HashSet<(&str, &str)> = records.iter().filter_map(kind_and_mark).collect();
        for call in calls.iter().filter(|call| call.tenant == at) {
            let effects =
                fs::read_to_string(site.worktree(name).join(&call.mark)).unwrap_or_default().lines().count();
            // What was cut off owes only its decision, and that only if it has had its effect.
            let owed = call.records().iter().take(if call.is_answered { usize::MAX } else { effects });
            found.missing_records +=
                owed.filter(|kind| !recorded.contains(&(**kind, call.mark.as_str()))).count();
            found.wrong_effects +=
                usize::from(effects > 1 || (call.is_answered && call.acts() && effects == 0));
            found.cut_off += usize::from(!call.is_answered);
        }
    }
    found
}

fn kind_and_mark(record: &Value) -> Option<(&str, &str)> {
    let input = &record["context"]["input"];
    let subject = input["command"].as_str().or(input["file_path"].as_str())?;
    Some((record["context"]["kind"].as_str()?, subject.get(subject.find("call-")?..)?))
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn sessions_lose_no_record_and_repeat_no_command_when_a_replica_is_killed() {
    let found = run(8, 5);
    assert!(
        found.resent > 0 && found.answered + found.cut_off == 40 && found.chains == 8 + TENANTS,
        "{found:?}"
    );
    assert_eq!((found.missing_records, found.wrong_effects, found.broken_chains), (0, 0, 0), "{found:?}");
}
