//! Credentials from a real Vault: its logins, its proxy, and a standby.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hexward_testkit::{Ran, tools_dir, wait_until};
use serde_json::{Value, json};

use crate::credentials::{CURL, bind, bound_over_https};
use crate::fixture::{Running, Server, TOKEN, World, assert_refused, free_port};

/// A site that wants a token, and a Vault that holds it.
struct Setup {
    world: World,
    site: Server,
    fetch: String,
    address: String,
    root_token: String,
    daemons: Vec<Running>,
}

impl Setup {
    fn without_vault() -> Self {
        let (mut world, site, url) = bound_over_https();
        let address = format!("http://127.0.0.1:{}", free_port());
        world.set_var("API_TOKEN", "");
        world.set_var("VAULT_ADDR", &address);
        let (fetch, root_token) = (format!("{CURL} {url}/"), "test-root".into());
        Self { world, site, fetch, address, root_token, daemons: Vec::new() }
    }

    fn new() -> Self {
        let mut setup = Self::without_vault();
        let listen = setup.address.replace("http://", "-dev-listen-address=");
        setup.start(&format!("server -dev -dev-root-token-id=test-root -dev-no-store-token {listen}"));
        setup.fill();
        setup
    }

    fn start(&mut self, words: &str) {
        let mut daemon = self.world.command(tools_dir().join("vault/bin/vault"));
        daemon.args(self.world.fill(words).split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
        self.daemons.push(Running(daemon.spawn().unwrap()));
    }

    fn fill(&self) {
        wait_until("Vault holds the secret", || {
            self.try_put("secret/data/team/api", json!({"data": {"token": TOKEN}})).is_some()
        });
        let policy = r#"path "secret/data/team/*" { capabilities = ["read"] }"#;
        self.put("sys/policy/reader", json!({"policy": policy}));
    }

    fn request(&self, address: &str, method: &str, path: &str, body: Value) -> Option<Value> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{address}/v1/{path}"));
        let request = request.header("X-Vault-Token", &self.root_token).body(body.to_string()).unwrap();
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let answer = agent.run(request).ok()?.body_mut().read_to_vec().ok()?;
        Some(serde_json::from_slice(&answer).unwrap_or_default())
    }

    fn try_put(&self, path: &str, body: Value) -> Option<Value> {
        self.request(&self.address, "PUT", path, body)
    }

    #[track_caller]
    fn put(&self, path: &str, body: Value) -> Value {
        self.try_put(path, body).unwrap()
    }

    fn token_count(&self) -> usize {
        let mut vault = self.world.command(tools_dir().join("vault/bin/vault"));
        vault.env("VAULT_TOKEN", &self.root_token).args(["list", "-format=json", "auth/token/accessors"]);
        serde_json::from_str::<Vec<String>>(&Ran::of(&mut vault, "").ok()).unwrap().len()
    }

    fn reader_token(&self) -> String {
        let made = self.put("auth/token/create", json!({"policies": ["reader"], "ttl": "1h"}));
        made["auth"]["client_token"].as_str().unwrap().to_owned()
    }

    /// Runs a command that uses the secret, with these fields in its source.
    fn fetch(&self, mut source: Value) -> Ran {
        let fields = source.as_object_mut().unwrap();
        fields.entry("path").or_insert("team/api".into());
        fields.entry("field").or_insert("token".into());
        bind(&self.world, &self.site, json!({"source": {"vault": source}}));
        self.world.inside(&self.fetch)
    }

    #[track_caller]
    fn assert_fetches(&self, source: Value) {
        assert_eq!(self.fetch(source).ok(), "authorized\n");
    }
}

/// Answers each request on a port of its own.
fn serve(answer: impl Fn(String, String) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (mut reader, mut head) = (BufReader::new(&stream), String::new());
            while reader.read_line(&mut head).unwrap() > 2 {}
            let length = head
                .lines()
                .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let body = io::read_to_string(reader.take(length.unwrap_or(0))).unwrap();
            let _ = (&stream).write_all(&answer(head, body));
        }
    });
    address
}

#[test]
#[ignore = "needs Vault; run scripts/test-services"]
fn a_value_is_read_with_a_given_token_which_is_renewed() {
    let mut setup = Setup::new();
    assert_refused(&setup.fetch(json!({})), "there is no token");
    let token = setup.reader_token();
    setup.world.set_var("VAULT_TOKEN", &token);
    setup.assert_fetches(json!({}));
    let printed = setup.world.unredacted("env");
    assert!(!printed.contains(TOKEN) && !printed.contains(&token), "{printed}");
    assert_refused(&setup.fetch(json!({"path": "team/none"})), "there is no secret at secret/data/team/none");
    assert_refused(&setup.fetch(json!({"field": "other"})), "has no text field");
    setup.world.set_var("VAULT_TOKEN", "expired");
    assert_refused(&setup.fetch(json!({})), "the token may not read");

    setup.world.write("sink", format!("{token}\n"));
    assert!(setup.world.unredacted("cat sink").contains(&token));
    let left = || setup.put("auth/token/lookup", json!({"token": token}))["data"]["ttl"].as_u64().unwrap();
    setup.put("auth/token/renew", json!({"token": token, "increment": "600s"}));
    assert!(left() <= 600);
    setup.assert_fetches(json!({"auth": {"tokenFile": setup.world.path("sink")}}));
    assert!(left() > 3000);
    assert!(!setup.world.unredacted("cat sink; true").contains(&token));
}

#[test]
#[ignore = "needs Vault; run scripts/test-services"]
fn a_login_by_approle_or_kubernetes_leaves_no_token_behind() {
    let setup = Setup::new();
    setup.put("sys/auth/approle", json!({"type": "approle"}));
    setup.put("auth/approle/role/agent", json!({"token_policies": ["reader"], "role_id": "the-role"}));
    let made = setup.put("auth/approle/role/agent/secret-id", json!({}));
    setup.world.write("{H}/secret-id", made["data"]["secret_id"].as_str().unwrap());
    let by_role = |id| json!({"auth": {"appRole": {"roleId": id, "secretIdFile": "~/secret-id"}}});
    setup.assert_fetches(by_role("the-role"));
    assert_refused(&setup.fetch(by_role("another")), "auth/approle/login answered 400");

    // Vault has the cluster judge the account's token.
    let account = json!({"namespace": "hexward", "serviceaccount": {"name": "replica", "uid": "1"}});
    let parts =
        [json!({"alg": "RS256"}), json!({"kubernetes.io": account, "aud": ["vault"]}), json!("signature")];
    let jwt = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    setup.world.write("{H}/account", &jwt);
    let cluster = serve(move |_, review| {
        let user = json!({"username": "system:serviceaccount:hexward:replica", "uid": "1"});
        let status = json!({"authenticated": review.contains(&jwt), "user": user, "audiences": ["vault"]});
        format!("HTTP/1.1 201 Created\r\nconnection: close\r\n\r\n{}", json!({"status": status})).into()
    });
    setup.put("sys/auth/cluster", json!({"type": "kubernetes"}));
    let authority = rcgen::generate_simple_self_signed(["cluster".to_owned()]).unwrap().cert.pem();
    let config =
        json!({"kubernetes_host": cluster, "kubernetes_ca_cert": authority, "disable_local_ca_jwt": true});
    setup.put("auth/cluster/config", config);
    let role = json!({
        "bound_service_account_names": ["replica"], "bound_service_account_namespaces": ["hexward"],
        "audience": "vault", "token_policies": ["reader"],
    });
    setup.put("auth/cluster/role/agent", role);
    let by_account =
        |role| json!({"auth": {"kubernetes": {"role": role, "mount": "cluster", "tokenFile": "~/account"}}});
    setup.assert_fetches(by_account("agent"));
    assert_refused(&setup.fetch(by_account("another")), "auth/cluster/login answered");
    assert_eq!(setup.token_count(), 1);
}

#[test]
#[ignore = "needs Vault; run scripts/test-services"]
fn vault_proxy_and_vault_agent_add_their_own_token() {
    let mut setup = Setup::new();
    let file = setup.world.write("{H}/their-token", setup.reader_token());
    let (port, socket) = (format!("127.0.0.1:{}", free_port()), setup.world.fill("{H}/socket"));
    for (program, kind, scheme, at) in [("proxy", "tcp", "http", port), ("agent", "unix", "unix", socket)] {
        let config = format!(
            r#"auto_auth {{ method "token_file" {{ config = {{ token_file_path = {file:?} }} }} }}
            api_proxy {{ use_auto_auth_token = true }}
            listener "{kind}" {{ address = "{at}" tls_disable = true require_request_header = true }}"#
        );
        setup.world.write(&format!("{{H}}/{program}.hcl"), config);
        setup.start(&format!("{program} -config={{H}}/{program}.hcl"));
        setup.world.set_var("VAULT_AGENT_ADDR", format!("{scheme}://{at}"));
        wait_until("the secret comes that way", || setup.fetch(json!({})).stdout == "authorized\n");
    }
}

#[test]
#[ignore = "needs Vault; run scripts/test-services"]
fn a_standby_that_does_not_forward_is_followed_to_the_active_server() {
    let mut setup = Setup::without_vault();
    let (active, standby) = (setup.address.clone(), format!("http://127.0.0.1:{}", free_port()));
    for (name, url) in [("active", &active), ("standby", &standby)] {
        let (peers, folder) =
            (format!("127.0.0.1:{}", free_port()), setup.world.fill(&format!("{{H}}/{name}")));
        let config = json!({
            "api_addr": url, "cluster_addr": format!("https://{peers}"), "disable_mlock": true,
            "storage": {"raft": {"path": folder, "node_id": name, "performance_multiplier": 1}},
            "listener": {"tcp": {"address": url.replace("http://", ""), "cluster_address": peers, "tls_disable": true}},
        });
        setup.world.write_json(&format!("{folder}/config.json"), &config);
        setup.start(&format!("server -config={folder}/config.json"));
        wait_until("it listens", || TcpStream::connect(url.replace("http://", "")).is_ok());
    }
    let keys = setup.put("sys/init", json!({"secret_shares": 1, "secret_threshold": 1}));
    let key = json!({"key": keys["keys"][0]});
    setup.root_token = keys["root_token"].as_str().unwrap().into();
    setup.put("sys/unseal", key.clone());
    wait_until("it leads", || setup.try_put("sys/mounts/secret", json!({"type": "kv-v2"})).is_some());
    setup.fill();
    setup.request(&standby, "PUT", "sys/storage/raft/join", json!({"leader_api_addr": active})).unwrap();
    setup.request(&standby, "PUT", "sys/unseal", key).unwrap();

    // With this header a standby acts as it does when it cannot reach the active server's cluster port.
    let (answers, answered) = std::sync::mpsc::channel();
    let front = serve(move |head, body| {
        let mut server = TcpStream::connect(standby.replace("http://", "")).unwrap();
        let head =
            head.replacen("\r\n", "\r\nX-Vault-No-Request-Forwarding: true\r\nConnection: close\r\n", 1);
        server.write_all((head + &body).as_bytes()).unwrap();
        let answer = io::read_to_string(server).unwrap();
        let _ = answers.send(answer.clone());
        answer.into()
    });
    let token = setup.reader_token();
    setup.world.set_var("VAULT_TOKEN", token);
    wait_until("the standby has joined", || setup.fetch(json!({"address": front})).stdout == "authorized\n");
    assert!(answered.try_iter().last().unwrap().starts_with("HTTP/1.1 307"));
}
