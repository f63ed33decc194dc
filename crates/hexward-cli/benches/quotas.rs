//! What a tenant notices of a neighbour that is at all its limits: the time of its `/v1/check`, quiet and under that load.
//!
//! `QUOTAS_ROUNDS` sets the number of rounds.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark that cannot be set up fails")]

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use hexward_testkit::Scratch;
use hexward_testkit::timing::median;
use serde_json::{Value, json};

const ROUND: Duration = Duration::from_secs(4);
/// Between the measured tenant's requests, so that each finds the machine as an agent's would.
const PAUSE: Duration = Duration::from_millis(1);
const LIMITS: &str = "--processes 48 --memory-mb 96 --disk-mb 64 --sessions 4 --concurrency 4 --rate 50";
/// The loud tenant sends this many requests a second, ten times its rate.
const FLOOD: u32 = 500;
/// Each is started again whenever it ends, beside the quota that it must run into.
const LOADS: [(&str, &str); 4] = [
    ("", "for i in $(seq $(nproc)); do timeout 3 sh -c 'while :; do :; done' & done; wait"),
    ("processes", "sh -c 'for i in $(seq 60); do sleep 3 & done'; sleep 0.2"),
    ("memory quota", "dd if=/dev/zero of=/dev/null bs=200M count=1; sleep 0.2"),
    ("disk quota", "sleep 0.2; exec 3>big; rm big; dd if=/dev/zero bs=1M count=200 >&3"),
];

struct Server(Child, String);

impl Server {
    fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.hexward();
        let mut child =
            command.args(["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap());
        let url = (&mut said).lines().next().unwrap().unwrap().rsplit(' ').next().unwrap().to_owned();
        thread::spawn(move || io::copy(&mut said, &mut io::stderr()));
        Self(child, url)
    }

    fn add_tenant(&self, scratch: &Scratch, name: &str, options: &str) -> Tenant<'_> {
        let worktree = scratch.root.join(name);
        fs::create_dir(&worktree).unwrap();
        let words = ["tenant", "add", name, "--worktree", worktree.to_str().unwrap()]
            .into_iter()
            .chain(options.split_whitespace());
        let token = scratch.run(&words.collect::<Vec<_>>()).ok();
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections_per_host(8)
            .build()
            .into();
        Tenant { agent, url: &self.1, authorization: format!("Bearer {}", token.trim()) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        );
        let _ = self.0.wait();
    }
}

struct Tenant<'a> {
    agent: ureq::Agent,
    url: &'a str,
    authorization: String,
}

impl Tenant<'_> {
    fn post(&self, path: &str, body: &Value) -> (u16, String) {
        let request =
            self.agent.post(format!("{}{path}", self.url)).header("Authorization", &self.authorization);
        let mut response = request.send(body.to_string()).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    fn check(&self) -> u16 {
        self.post("/v1/check", &json!({ "tool_name": "Bash", "tool_input": { "command": "git status" } })).0
    }

    /// The median and the 99th percentile, in milliseconds.
    fn time_checks(&self) -> [f64; 2] {
        let (began, mut times) = (Instant::now(), Vec::new());
        while began.elapsed() < ROUND {
            let sent = Instant::now();
            assert_eq!(self.check(), 200);
            times.push(sent.elapsed().as_secs_f64() * 1000.0);
            thread::sleep(PAUSE);
        }
        times.sort_by(f64::total_cmp);
        [50, 99].map(|percent| times[times.len() * percent / 100])
    }

    /// Keeps it at all its limits while `measure` runs. `reached` counts each of `LOADS`, and then the refused requests.
    fn at_its_limits<T>(&self, reached: &[AtomicU32; 5], measure: impl FnOnce() -> T) -> T {
        let (is_over, began) = (&AtomicBool::new(false), Instant::now());
        let goes_on = &move || !is_over.load(Ordering::Relaxed) && began.elapsed() < ROUND * 3;
        thread::scope(|scope| {
            for ((quota, command), reached) in LOADS.iter().zip(reached) {
                scope.spawn(move || {
                    while goes_on() {
                        match self.post("/v1/run", &json!({ "command": command })) {
                            (200, answer) => {
                                let answer: Value = serde_json::from_str(&answer).unwrap();
                                reached.fetch_add(
                                    answer["stderr"].as_str().unwrap().contains(quota).into(),
                                    Ordering::Relaxed,
                                );
                            }
                            _ => thread::sleep(Duration::from_millis(5)),
                        }
                    }
                });
            }
            scope.spawn(move || {
                while goes_on() {
                    let statuses = [self.check(), self.post("/v1/sessions", &json!({})).0];
                    reached[4].fetch_add(
                        statuses.iter().filter(|status| **status == 429).count() as u32,
                        Ordering::Relaxed,
                    );
                    thread::sleep(Duration::from_secs(2) / FLOOD);
                }
            });
            thread::sleep(Duration::from_secs(1));
            let measured = measure();
            is_over.store(true, Ordering::Relaxed);
            measured
        })
    }
}

fn main() -> io::Result<()> {
    let count = env::var("QUOTAS_ROUNDS").map_or(7, |count| count.parse().unwrap());
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.user_settings(&json!({ "permissions": { "allow": ["Bash"] } }));
    let server = Server::start(&scratch);
    let (quiet, loud) =
        (server.add_tenant(&scratch, "quiet", ""), server.add_tenant(&scratch, "loud", LIMITS));
    assert_eq!([quiet.check(), loud.check()], [200; 2]);
    let reached = Default::default();
    let rounds: Vec<[[f64; 2]; 2]> = (0..count)
        .map(|_| [quiet.time_checks(), loud.at_its_limits(&reached, || quiet.time_checks())])
        .collect();

    let mut out = io::stdout().lock();
    writeln!(
        out,
        "/v1/check beside a tenant at `{LIMITS}`, median of {count} rounds; the target for p99 is 2 times or less"
    )?;
    for (at, name) in ["p50", "p99"].into_iter().enumerate() {
        let [quiet, loaded] = [0, 1].map(|state| median(rounds.iter().map(|round| round[state][at])));
        let ratio = median(rounds.iter().map(|[quiet, loaded]| loaded[at] / quiet[at]));
        writeln!(out, "  {name}  quiet {quiet:.2} ms  loaded {loaded:.2} ms  {ratio:.2} times")?;
    }
    let [busy, processes, memory, disk, refused] = reached.map(AtomicU32::into_inner);
    writeln!(
        out,
        "the other kept every processor busy {busy} times, and ran into processes {processes}, memory {memory} and disk {disk} times; {refused} requests got 429"
    )?;
    assert!(
        [busy, processes, memory, disk, refused].iter().all(|count| *count > 0),
        "it was not at all its limits"
    );
    Ok(())
}
