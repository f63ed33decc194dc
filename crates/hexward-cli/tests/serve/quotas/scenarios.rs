//! What must hold for a tenant wherever the service runs. Every load is small and ends by itself.

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::fixture::{Client, text};
use crate::runs;

/// Whoever can run `hexward tenant` beside a running service, in which `Bash` and `Edit` are allowed.
pub trait Operator {
    /// Returns the client of the new tenant's agent.
    fn add(&self, name: &str, options: &str) -> Client;
    fn set(&self, name: &str, options: &str);
    /// Runs a script unconfined in the tenant's worktree, and returns what it printed.
    fn sh(&self, name: &str, script: &str) -> String;
}

pub fn settings() -> Value {
    json!({ "permissions": { "allow": ["Bash", "Edit(~/.cache/**)"], "defaultMode": "acceptEdits" } })
}

#[track_caller]
pub fn succeeds(client: &Client, command: &str) -> Value {
    let ran = client.run(command);
    assert_eq!(ran["exit_code"], 0, "{command}: {ran:#}");
    ran
}

#[track_caller]
pub fn runs_into(client: &Client, command: &str, quota: &str) -> Value {
    let ran = client.run(command);
    assert!(ran["exit_code"] != 0 && text(&ran["stderr"]).contains(quota), "{command}: {ran:#}");
    ran
}

/// A command that has printed a line and goes on until this is dropped.
pub struct Holder<'a> {
    client: &'a Client,
    id: String,
    pub lines: Box<dyn Iterator<Item = Value>>,
}

impl<'a> Holder<'a> {
    pub fn start(client: &'a Client, command: &str) -> Self {
        let mut lines = Box::new(runs::stream(client, command));
        let [started, first] = [(); 2].map(|()| lines.next().unwrap());
        assert_eq!(first["event"], "stdout", "{first}");
        Self { client, id: text(&started["id"]).to_owned(), lines }
    }
}

impl Drop for Holder<'_> {
    fn drop(&mut self) {
        let run = format!("/v1/runs/{}", self.id);
        if !std::thread::panicking() {
            self.client.delete(&run).ok();
            wait_until("it has ended", || !self.client.get(&run).ok()["end"].is_null());
        }
    }
}

/// It keeps so many processes for a while. Unlike bash, dash does not try again when it cannot fork.
fn sleepers(count: u32, seconds: u32) -> String {
    format!("sh -c 'for i in $(seq {count}); do sleep {seconds} & done; echo all; wait'")
}

/// It keeps so much memory, and copies it again and again to pass the time.
fn eater(megabytes: u32, copies: u32) -> String {
    format!("dd if=/dev/zero of=/dev/null bs={megabytes}M count={copies}")
}

pub fn processes_count_across_commands(operator: &impl Operator, neighbour: &Client) {
    let tenant = operator.add("forks", "--processes 24");
    succeeds(&tenant, &sleepers(14, 0));
    let holder = Holder::start(&tenant, &sleepers(14, 300));
    runs_into(&tenant, &sleepers(18, 20), "quota of 24 processes");
    succeeds(neighbour, &sleepers(30, 1));
    operator.set("forks", "--processes 64");
    succeeds(&tenant, &sleepers(18, 1));
    drop(holder);
}

pub fn memory_counts_across_commands(operator: &impl Operator, neighbour: &Client) {
    let tenant = operator.add("eats", "--memory-mb 64");
    succeeds(&tenant, &eater(48, 1));
    // `dd` has its whole block in memory by the time that its first byte is read.
    let holder = Holder::start(&tenant, "dd if=/dev/zero bs=24M count=1 | { head -c1 | wc -c; sleep 300; }");
    runs_into(&tenant, &eater(48, 2000), "memory quota of 64 MB");
    succeeds(neighbour, &eater(80, 1));
    operator.set("eats", "--memory-mb 256");
    succeeds(&tenant, &eater(80, 1));
    drop(holder);
}

pub fn a_fast_writer_is_stopped_and_can_delete(operator: &impl Operator, neighbour: &Client) {
    let tenant = operator.add("writes", "--disk-mb 20");
    let megabytes = || operator.sh("writes", "du -sm . | cut -f1").parse::<u32>().unwrap();
    runs_into(&tenant, "dd if=/dev/zero of=big bs=1M count=200", "disk quota of 20 MB");
    assert!((15..=22).contains(&megabytes()), "{}", megabytes());
    assert_eq!(runs_into(&tenant, "echo more >more", "disk quota of 20 MB")["ran"], false);
    let refused = tenant.post("/v1/files/write", json!({ "file_path": "more", "content": "more" }));
    assert_eq!(refused.fails(507, "disk quota of 20 MB")["code"], "quota_exceeded");
    succeeds(neighbour, "dd if=/dev/zero of=/tmp/big bs=1M count=30 && rm /tmp/big");
    succeeds(&tenant, "du -s * | sort -n; rm big");
    succeeds(&tenant, "dd if=/dev/zero of=fits bs=1M count=15");
}

pub fn files_without_a_name_or_a_mode_count(operator: &impl Operator) {
    let tenant = operator.add("hides", "--disk-mb 10");
    let fill = |files: &str| format!("for file in {files}; do head -c 4M /dev/zero >&$file; done; sleep 40");
    runs_into(
        &tenant,
        &format!("exec 3>a 4>b 5>/tmp/c; rm a b /tmp/c; {}", fill("3 4 5")),
        "disk quota of 10 MB",
    );
    let closed = "for d in a b c; do mkdir $d; head -c 4M /dev/zero >$d/f; chmod 0 $d; done; sleep 40";
    runs_into(&tenant, closed, "disk quota of 10 MB");
    succeeds(&tenant, "chmod 700 ?; rm -r ?");
    succeeds(&tenant, "touch again");
}
