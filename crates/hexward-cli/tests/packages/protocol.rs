//! `hexward guard` by itself, where the packages never take it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use hexward_testkit::{Ran, Scratch, wait_until};
use serde_json::{Value, json};

use crate::scratch;

struct Connection {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Connection {
    fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.hexward();
        command.args(["guard", "--protocol", "1"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn send(&mut self, method: &str, params: Value) {
        let request = json!({ "id": 1, "method": method, "params": params });
        writeln!(self.child.stdin.as_mut().unwrap(), "{request}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

fn bash(command: &str) -> Value {
    json!({ "call": { "tool_name": "Bash", "tool_input": { "command": command } } })
}

#[test]
fn another_version_or_a_line_that_is_no_message_ends_it() {
    let scratch = scratch();
    for (version, line, words) in [
        ("2", "", "version 1 of the guard's protocol, not 2"),
        ("1", "hello\n", "no message"),
        ("1", "{\"id\": 1}\n", "no message"),
    ] {
        let ran = Ran::of(scratch.hexward().args(["guard", "--protocol", version]), line);
        assert!(ran.status == 125 && ran.stdout.is_empty() && ran.stderr.contains(words), "{ran:?}");
    }
}

#[test]
fn a_request_that_is_not_understood_fails_alone() {
    let scratch = scratch();
    let mut guard = Connection::start(&scratch);
    assert_eq!(guard.request("check", bash("ls"))["error"]["code"], "closed");
    assert_eq!(guard.request("open", json!({ "mood": "plan" }))["error"]["code"], "bad_request");
    assert!(guard.request("open", json!({ "mode": "plan" }))["result"]["session"].is_string());
    assert_eq!(guard.request("open", json!({ "mode": "accept_all" }))["error"]["code"], "bad_request");
    assert_eq!(guard.request("execute", json!({}))["error"]["code"], "bad_request");
    assert_eq!(guard.request("check", bash("touch a"))["result"]["action"], "deny");
}

#[test]
fn the_session_is_ended_whole_although_the_caller_leaves_meanwhile() {
    let scratch = scratch();
    let hook = json!({ "type": "command", "command": "touch begun; sleep 0.3; touch ended" });
    scratch.user_settings(&json!({ "hooks": { "Stop": [{ "hooks": [hook] }] } }));
    let mut guard = Connection::start(&scratch);
    guard.request("open", json!({}));
    guard.send("close", json!({}));
    wait_until("the hook runs", || scratch.path("begun").exists());
    drop(guard);
    assert!(scratch.path("ended").exists());
}

#[test]
fn unused_decisions_are_bounded_and_push_out_no_ask() {
    let scratch = scratch();
    scratch.user_settings(&json!({ "permissions": { "ask": ["Bash(echo:*)"] } }));
    let mut guard = Connection::start(&scratch);
    guard.request("open", json!({}));
    let mut decide = |command| guard.request("decide", bash(command))["result"]["ticket"].take();
    let (asked, oldest) = (decide("echo hello"), decide("true"));
    (0..1024).for_each(|_| drop(decide("true")));
    let mut run = |ticket| {
        guard.request("run", json!({ "subject": { "decided": { "ticket": ticket, "answer": "once" } } }))
    };
    assert_eq!(run(oldest)["error"]["code"], "conflict");
    assert_eq!(run(asked)["result"]["stdout"], "hello\n");
}
