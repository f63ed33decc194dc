//! A scratch operator with tenants and servers, and a client.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use hexward_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// For a server that cannot be told to choose its own.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Writes `NAME.crt` and `NAME.key` for 127.0.0.1.
pub fn certify(stem: &Path) -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    [("crt", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(ending, pem)| {
        fs::write(stem.with_extension(ending), pem).unwrap();
        stem.with_extension(ending).display().to_string()
    })
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

pub fn bash(command: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": command } })
}

pub fn with(mut object: Value, name: &str, value: impl Into<Value>) -> Value {
    object[name] = value.into();
    object
}

/// A process that ends with the test.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = File::create(log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("it has ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

hexward_testkit::scratch_type! {
    /// The operator's machine.
    Site
}

impl Site {
    pub fn worktree(&self, tenant: &str) -> PathBuf {
        self.root.join(tenant)
    }

    /// `hexward tenant …`, which must succeed.
    #[track_caller]
    pub fn tenant(&self, args: &[&str]) -> String {
        self.run(&[&["tenant"], args].concat()).ok().trim().to_owned()
    }

    /// Adds a tenant with a repository of its own, and returns its agent's token.
    pub fn add(&self, name: &str, options: &[&str]) -> String {
        let worktree = self.worktree(name);
        self.sh(&format!("git init -qb main {}", worktree.display()));
        self.tenant(&[&["add", name, "--worktree", worktree.to_str().unwrap()], options].concat())
    }

    /// Where the file tools need no approval.
    pub fn accepting_edits(self) -> Self {
        self.user_settings(&json!({ "permissions": { "defaultMode": "acceptEdits" } }));
        self
    }

    pub fn token(&self, tenant: &str, role: &str) -> String {
        self.tenant(&["token", tenant, "--role", role])
    }

    pub fn serve(&self, options: &[&str]) -> Server {
        let log = tempfile::NamedTempFile::new_in(&self.root).unwrap().keep().unwrap().1;
        let listen: &[&str] = if options.contains(&"--listen") { &[] } else { &["--listen", "127.0.0.1:0"] };
        let mut daemon = Daemon::start(self.hexward().arg("serve").args(listen).args(options), &log);
        let mut url = None;
        wait_until("the server listens", || {
            let said = fs::read_to_string(&log).unwrap();
            assert!(daemon.0.try_wait().unwrap().is_none(), "the server ended: {said}");
            url = said
                .split_once("listening on ")
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            url.is_some()
        });
        Server { daemon, url: url.unwrap(), log }
    }
}

pub struct Server {
    pub daemon: Daemon,
    pub url: String,
    log: PathBuf,
}

impl Server {
    pub fn client(&self, token: &str) -> Client {
        Client::new(&self.url, token)
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server said:\n{}", self.log());
        }
    }
}

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    url: String,
    headers: Vec<(&'static str, String)>,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{:#}", self.body);
        self.body
    }

    /// Checks the status, and that the message holds these words.
    #[track_caller]
    pub fn fails(self, status: u16, words: &str) -> Value {
        assert!(self.status == status && text(&self.body["error"]).contains(words), "{self:#?}");
        self.body
    }
}

impl Client {
    pub fn new(url: &str, token: &str) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(90))).build().into();
        Self { agent, url: url.to_owned(), headers: Vec::new(), token: token.to_owned() }
    }

    /// One that sends this with every request.
    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    /// The token's id, as records name it.
    pub fn id(&self) -> &str {
        self.token.rsplit('_').nth(1).unwrap()
    }

    pub fn open(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !self.token.is_empty() {
            request = request.header("Authorization", format!("Bearer {}", self.token));
        }
        request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        match method {
            "PUT" => self.agent.run(request.body(body).unwrap()),
            "POST" | "PATCH" => {
                self.agent.run(request.header("Content-Type", "application/json").body(body).unwrap())
            }
            _ => self.agent.run(request.body(()).unwrap()),
        }
    }

    pub fn try_send(&self, method: &str, path: &str, body: &[u8]) -> Result<Answer, ureq::Error> {
        let mut response = self.open(method, path, body)?;
        let said = response.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        Ok(Answer {
            status: response.status().as_u16(),
            body: serde_json::from_str(&said).unwrap_or(said.into()),
        })
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Answer {
        self.try_send(method, path, body.to_string().as_bytes()).unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &Value::Null)
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &Value::Null)
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &body)
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> Value {
        self.post("/v1/run", json!({ "command": command })).ok()
    }

    #[track_caller]
    pub fn action(&self, command: &str) -> Value {
        self.post("/v1/check", bash(command)).ok()["action"].take()
    }

    /// The list in the answer to `GET /v1/KIND`.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.get(&format!("/v1/{kind}")).ok()[kind].as_array().unwrap().clone()
    }

    /// Every page.
    pub fn records(&self) -> Vec<Value> {
        let (mut records, mut query) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/v1/audit{query}")).ok();
            records.extend(page["records"].as_array().unwrap().iter().cloned());
            let Some(next) = page["next"].as_str() else { return records };
            query = format!("?after={next}");
        }
    }

    /// Waits for an ask, and returns its path.
    pub fn next_ask(&self) -> String {
        self.first("/v1/approvals?state=waiting", "approvals")
    }

    /// Waits for a running command, and returns its path.
    pub fn next_run(&self) -> String {
        self.first("/v1/runs", "runs")
    }

    fn first(&self, path: &str, kind: &str) -> String {
        let mut id = Value::Null;
        wait_until(&format!("{path} lists something"), || {
            id = self.get(path).ok()[kind][0]["id"].clone();
            !id.is_null()
        });
        format!("/v1/{kind}/{}", text(&id))
    }

    #[track_caller]
    pub fn approve(&self, ask: &str) {
        self.post(ask, json!({ "approve": true })).ok();
    }
}

/// One server with the tenant `acme`, in which `touch` asks, and a client for each role.
pub struct World {
    pub agent: Client,
    pub approver: Client,
    pub admin: Client,
    pub server: Server,
    pub site: Site,
}

impl World {
    pub fn new(tenant_options: &[&str]) -> Self {
        Self::on(Site::new(), tenant_options, &[])
    }

    pub fn on(site: Site, tenant_options: &[&str], server_options: &[&str]) -> Self {
        let server = site.serve(server_options);
        let agent = server.client(&site.add("acme", tenant_options));
        let [approver, admin] = ["approver", "admin"].map(|role| server.client(&site.token("acme", role)));
        admin.post("/v1/rules", json!({ "action": "ask", "pattern": "Bash(touch:*)" })).ok();
        Self { agent, approver, admin, server, site }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.site.worktree("acme").join(name)
    }
}
