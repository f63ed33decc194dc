//! The service on loopback, with embedded storage and the audit log on: `/v1/check` against `/healthz`, and the
//! memory of 100 tenants with 10 sessions each.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark that cannot be set up fails")]

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use hexward_testkit::Scratch;
use hexward_testkit::timing::median;
use serde_json::{Value, json};

const CONNECTIONS: usize = 32;
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(2);
/// Three are allowed by the classifier, one by a rule, and one asks.
const COMMANDS: [&str; 5] = [
    "git status",
    "ls -la src",
    "grep -rn TODO src | head -20",
    "cargo test --workspace",
    "python3 scripts/release.py",
];

struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.hexward();
        let mut child =
            command.args(["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, url: said.rsplit(' ').next().unwrap().to_owned() }
    }

    fn peak_megabytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        kilobytes.unwrap().trim().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One kept connection. Any status but 200 ends the benchmark.
struct Client<'a> {
    agent: ureq::Agent,
    url: &'a str,
}

impl<'a> Client<'a> {
    fn of(server: &'a Server) -> Self {
        Self { agent: ureq::Agent::config_builder().proxy(None).build().into(), url: &server.url }
    }

    fn health(&self) {
        self.agent.get(format!("{}/healthz", self.url)).call().unwrap().body_mut().read_to_vec().unwrap();
    }

    fn post(&self, path: &str, token: &str, body: &str) -> Vec<u8> {
        let request =
            self.agent.post(format!("{}{path}", self.url)).header("Authorization", format!("Bearer {token}"));
        request.send(body).unwrap().body_mut().read_to_vec().unwrap()
    }

    fn open_session(&self, token: &str) -> Value {
        serde_json::from_slice::<Value>(&self.post("/v1/sessions", token, "{}")).unwrap()["id"].take()
    }
}

fn checks(session: &Value) -> [String; 5] {
    COMMANDS.map(|command| {
        json!({ "tool_name": "Bash", "tool_input": { "command": command }, "session": session }).to_string()
    })
}

/// Requests a second. `send` gets the connection's number and the request's.
fn rate(server: &Server, send: impl Fn(&Client<'_>, usize, usize) + Sync) -> f64 {
    let (started, send) = (Instant::now(), &send);
    let press = |connection| {
        let client = Client::of(server);
        (0..)
            .take_while(|_| started.elapsed() < ROUND)
            .inspect(|count| send(&client, connection, *count))
            .count()
    };
    let sent: usize = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..CONNECTIONS).map(|connection| scope.spawn(move || press(connection))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    sent as f64 / started.elapsed().as_secs_f64()
}

fn add_tenant(scratch: &Scratch, name: &str) -> String {
    let worktree = scratch.root.join(name);
    fs::create_dir_all(worktree.join("src")).unwrap();
    scratch.run(&["tenant", "add", name, "--worktree", worktree.to_str().unwrap()]).ok().trim().to_owned()
}

fn measure_rates(scratch: &Scratch, out: &mut impl Write) -> io::Result<()> {
    let (server, token) = (Server::start(scratch), add_tenant(scratch, "busy"));
    let shared = checks(&Value::Null);
    let own: Vec<_> = (0..CONNECTIONS).map(|_| checks(&Client::of(&server).open_session(&token))).collect();
    let round = |_| {
        let check = |client: &Client<'_>, bodies: &[String], count: usize| {
            drop(client.post("/v1/check", &token, &bodies[count % bodies.len()]))
        };
        [
            rate(&server, |client, _, _| client.health()),
            rate(&server, |client, _, count| check(client, &shared, count)),
            rate(&server, |client, connection, count| check(client, &own[connection], count)),
        ]
    };
    let rounds: Vec<[f64; 3]> = (0..ROUNDS).map(round).collect();
    writeln!(
        out,
        "{CONNECTIONS} connections, median of {ROUNDS} rounds; the target is 0.25 of /healthz or more"
    )?;
    for (at, name) in ["/healthz", "/v1/check, one session", "/v1/check, a session each"].iter().enumerate() {
        let rate = median(rounds.iter().map(|round| round[at]));
        let ratio = median(rounds.iter().map(|round| round[at] / round[0]));
        writeln!(out, "  {name:<27} {rate:>7.0} a second  {ratio:.2}")?;
    }
    Ok(())
}

fn measure_memory(scratch: &Scratch, out: &mut impl Write) -> io::Result<()> {
    let tokens: Vec<String> =
        (0..100).map(|number| add_tenant(scratch, &format!("tenant-{number}"))).collect();
    let server = Server::start(scratch);
    let client = Client::of(&server);
    let sessions = tokens.iter().flat_map(|token| [token; 10]);
    let sessions: Vec<_> = sessions.map(|token| (token, checks(&client.open_session(token)))).collect();
    for _ in 0..ROUNDS {
        rate(&server, |client, connection, count| {
            let (token, bodies) = &sessions[(count * CONNECTIONS + connection) % sessions.len()];
            client.post("/v1/check", token, &bodies[count % bodies.len()]);
        });
    }
    let peak = server.peak_megabytes();
    writeln!(
        out,
        "100 tenants with 10 sessions each, all in use: {peak:.0} MB at the peak; the target is under 200"
    )
}

fn main() -> io::Result<()> {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    let allow =
        (0..40).map(|number| format!("Bash(tool{number} run:*)")).chain(["Bash(cargo test:*)".to_owned()]);
    scratch.user_settings(
        &json!({ "permissions": { "allow": allow.collect::<Vec<_>>(), "deny": ["Read(.env)"] } }),
    );
    let mut out = io::stdout().lock();
    measure_rates(&scratch, &mut out)?;
    measure_memory(&scratch, &mut out)
}
