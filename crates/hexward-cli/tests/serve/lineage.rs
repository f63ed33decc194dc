//! Tokens that admins issue: they count as their issuer's, and go when it does.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::{fs, thread};

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use crate::approvals::raise;
use crate::database::Database;
use crate::fixture::{Client, Server, Site, World, bash, text, with};
use crate::runs;

/// Two replicas. The world's admin issues tokens at the first, and they are used at the second.
struct Replicas {
    second: Server,
    world: World,
    database: Option<Database>,
}

impl Replicas {
    fn new(database: Option<Database>, site: Site) -> Self {
        let world = World::on(site, &[], &[]);
        Self { second: world.site.serve(&[]), world, database }
    }

    fn issue(&self, issuer: &Client, role: &str) -> Client {
        let issued = issuer.post("/v1/tokens", json!({ "user": role, "role": role })).ok();
        assert_eq!(issued["issued_by"], issuer.id());
        self.second.client(text(&issued["token"]))
    }

    /// An admin's token five issuers away from the world's admin.
    fn remote_admin(&self) -> Client {
        (0..5).fold(self.world.admin.clone(), |issuer, _| self.issue(&issuer, "admin"))
    }

    fn revoke(&self, client: &Client) {
        self.world.site.tenant(&["revoke", "acme", client.id()]);
    }

    /// Leaves the tokens as the first release stored them.
    fn forget_issuers(&self) {
        if let Some(database) = &self.database {
            database
                .sql("owner", "UPDATE hexward.tokens SET body = (body::jsonb #- '{info,issued_by}')::text")
                .ok();
            return;
        }
        let service = self.world.site.home.join(".local/state/hexward/service");
        for file in
            fs::read_dir(service.join("objects/acme/tokens")).unwrap().map(|file| file.unwrap().path())
        {
            let mut stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            stored["object"]["info"].as_object_mut().unwrap().remove("issued_by").unwrap();
            let draft = file.with_extension("new");
            fs::write(&draft, stored.to_string()).and_then(|()| fs::rename(draft, file)).unwrap();
        }
        // Any change empties the servers' caches.
        self.world.site.tenant(&["set", "acme"]);
    }
}

fn ask(client: &Client) -> String {
    format!("/v1/approvals/{}", raise(client, "/v1/authorize", bash("touch made")))
}

macro_rules! on_both_storages {
    ($($case:ident),* $(,)?) => {
        mod files {
            $(#[test]
            fn $case() {
                super::$case(&super::Replicas::new(None, super::Site::new()));
            })*
        }

        mod postgresql {
            $(#[test]
            #[ignore = "needs PostgreSQL; run scripts/test-services"]
            fn $case() {
                let (database, site) = super::Database::with_site();
                super::$case(&super::Replicas::new(Some(database), site));
            })*
        }
    };
}

on_both_storages!(
    no_token_answers_the_ask_of_a_related_one,
    a_yes_cannot_be_used_by_a_token_that_its_approver_issued,
    an_ask_with_only_related_approvers_is_denied_at_once,
    revoking_a_token_stops_its_descendants_with_their_asks_and_commands,
    no_token_outlasts_or_revokes_its_issuer,
    what_a_revoked_token_granted_goes_with_it,
    a_token_that_is_revoked_during_an_upload_is_refused,
    an_ask_goes_with_its_session,
    tokens_stored_without_an_issuer_get_it_from_the_log,
);

fn no_token_answers_the_ask_of_a_related_one(replicas: &Replicas) {
    let World { admin, approver, agent, .. } = &replicas.world;
    let (remote, sibling) = (replicas.remote_admin(), replicas.issue(admin, "approver"));
    let (own_agent, remote_approver) = (replicas.issue(admin, "agent"), replicas.issue(&remote, "approver"));
    for asker in [admin, &remote, &own_agent] {
        let ask = ask(asker);
        for related in [admin, &remote, &sibling, &remote_approver] {
            related.post(&ask, json!({ "approve": true })).fails(403, "its own ask");
        }
        approver.approve(&ask);
    }
    remote_approver.approve(&ask(agent));
}

fn a_yes_cannot_be_used_by_a_token_that_its_approver_issued(replicas: &Replicas) {
    let World { admin, agent, .. } = &replicas.world;
    let call = with(bash("touch made"), "session", agent.post("/v1/sessions", json!({})).ok()["id"].take());
    let id = raise(agent, "/v1/authorize", call.clone());
    admin.approve(&format!("/v1/approvals/{id}"));
    let call = with(call, "approval", id);
    replicas.issue(admin, "agent").post("/v1/authorize", call.clone()).fails(403, "related to yours");
    assert_eq!(agent.post("/v1/authorize", call).ok()["allowed"], true);
}

fn an_ask_with_only_related_approvers_is_denied_at_once(replicas: &Replicas) {
    let World { admin, approver, .. } = &replicas.world;
    replicas.issue(admin, "approver");
    replicas.revoke(approver);
    let answer = admin.post("/v1/authorize", with(bash("touch made"), "wait", false)).ok();
    assert!(answer["allowed"] == false && text(&answer["refusal"]).contains("no approver"), "{answer}");
}

fn revoking_a_token_stops_its_descendants_with_their_asks_and_commands(replicas: &Replicas) {
    let World { admin, approver, .. } = &replicas.world;
    let (middle, sibling) = (replicas.issue(admin, "admin"), replicas.issue(admin, "agent"));
    let lower = replicas.issue(&middle, "admin");
    let agent = replicas.issue(&lower, "agent");
    let (_, lines) = runs::start(&agent);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| agent.run("touch made"));
        approver.next_ask();
        let (unanswered, unused) = (ask(&agent), ask(&lower));
        approver.approve(&unused);
        admin.delete(&format!("/v1/tokens/{}", middle.id())).ok();
        approver.post(&unanswered, json!({ "approve": true })).fails(409, "no longer waiting");
        assert!(text(&waiting.join().unwrap()["stderr"]).contains("withdrawn"));
    });
    assert_eq!(lines.last().unwrap()["exit_code"], 137);
    let states: Vec<Value> = approver.list("approvals").iter().map(|ask| ask["state"].clone()).collect();
    assert_eq!(states, ["withdrawn"; 3]);

    let (tokens, records) = (admin.list("tokens"), admin.records());
    for (client, is_revoked) in
        [(&middle, true), (&lower, true), (&agent, true), (&sibling, false), (admin, false)]
    {
        assert_eq!(client.get("/v1/whoami").status, if is_revoked { 401 } else { 200 });
        let listed = tokens.iter().find(|token| token["id"] == client.id()).unwrap();
        assert_eq!(listed["revoked_at"].is_string(), is_revoked);
        let is_its =
            |record: &Value| record["decision"] == "revoked" && record["context"]["name"] == client.id();
        assert_eq!(records.iter().any(is_its), is_revoked);
    }
}

fn no_token_outlasts_or_revokes_its_issuer(replicas: &Replicas) {
    let World { admin, .. } = &replicas.world;
    let remote = replicas.remote_admin();
    remote.delete(&format!("/v1/tokens/{}", admin.id())).fails(403, "descends from");
    admin.get("/v1/whoami").ok();

    let brief =
        admin.post("/v1/tokens", json!({ "user": "brief", "role": "admin", "expires_in_seconds": 8 })).ok();
    let wish = json!({ "user": "lasting", "role": "admin", "expires_in_seconds": 86_400 });
    let issued = replicas.second.client(text(&brief["token"])).post("/v1/tokens", wish).ok();
    assert_eq!(issued["expires_at"], brief["expires_at"]);
    let child = replicas.second.client(text(&issued["token"]));
    let ask = ask(&child);
    wait_until("it has expired", || child.get("/v1/whoami").status == 401);
    assert_eq!(admin.get(&ask).ok()["state"], "withdrawn");
}

fn what_a_revoked_token_granted_goes_with_it(replicas: &Replicas) {
    let World { admin, agent, .. } = &replicas.world;
    let remote = replicas.remote_admin();
    let session =
        remote.post("/v1/sessions", json!({ "user": "agent", "mode": "accept_all" })).ok()["id"].take();
    let mode = || agent.post("/v1/check", with(bash("ls"), "session", session.clone())).ok()["mode"].take();
    assert_eq!(mode(), "accept_all");
    let id = raise(agent, "/v1/authorize", bash("touch made"));
    remote.approve(&format!("/v1/approvals/{id}"));

    replicas.revoke(admin);
    assert_eq!(mode(), "default");
    let answer = agent.post("/v1/authorize", with(bash("touch made"), "approval", id)).ok();
    assert!(answer["allowed"] == false && text(&answer["refusal"]).contains("withdrawn"), "{answer}");
}

fn a_token_that_is_revoked_during_an_upload_is_refused(replicas: &Replicas) {
    let admin = &replicas.world.admin;
    let (mut stream, token) = (TcpStream::connect(replicas.second.address()).unwrap(), &admin.token);
    let framing = "Transfer-Encoding: chunked\r\nExpect: 100-continue";
    write!(
        stream,
        "POST /v1/rules HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n{framing}\r\n\r\n"
    )
    .unwrap();
    let lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
    let mut statuses = lines.filter(|line| line.starts_with("HTTP/"));
    assert!(statuses.next().unwrap().contains("100"));
    replicas.revoke(admin);
    let rule = json!({ "action": "allow", "pattern": "Bash" }).to_string();
    write!(stream, "{:x}\r\n{rule}\r\n0\r\n\r\n", rule.len()).unwrap();
    assert!(statuses.next().unwrap().contains("401"));
}

fn an_ask_goes_with_its_session(replicas: &Replicas) {
    let World { agent, approver, .. } = &replicas.world;
    let ask = ask(agent);
    agent.delete(&format!("/v1/sessions/{}", text(&agent.get(&ask).ok()["session"]))).ok();
    approver.post(&ask, json!({ "approve": true })).fails(409, "no longer waiting");
    assert_eq!(approver.get("/v1/audit/verify").ok()["whole"], true);
}

fn tokens_stored_without_an_issuer_get_it_from_the_log(replicas: &Replicas) {
    let World { admin, approver, .. } = &replicas.world;
    let remote = replicas.remote_admin();
    replicas.forget_issuers();
    let ask = ask(admin);
    remote.post(&ask, json!({ "approve": true })).fails(403, "its own ask");
    approver.approve(&ask);

    replicas.revoke(admin);
    replicas.forget_issuers();
    remote.get("/v1/whoami").fails(401, "revoked");
    assert_eq!(approver.get("/v1/whoami").ok()["issued_by"], "operator");
}

#[test]
fn a_removed_tenants_asks_are_redacted_and_its_records_still_verified() {
    let World { agent, server, site, .. } = World::new(&[]);
    let secret = format!("ghp_{}", "a1B2".repeat(9));
    let id = raise(&agent, "/v1/authorize", bash(&format!("touch {secret}")));
    let file = site.home.join(format!(".local/state/hexward/service/objects/acme/approvals/{id}.json"));
    assert!(fs::read_to_string(&file).unwrap().contains(&secret));
    drop(server);
    site.tenant(&["remove", "acme"]);
    let _server = site.serve(&[]);
    wait_until("the ask is redacted", || !fs::read_to_string(&file).unwrap().contains(&secret));
    assert!(site.tenant(&["verify"]).contains("acme: the chains are whole"));
}

#[test]
fn an_admins_tokens_are_deleted_a_day_after_their_end_unless_a_session_still_names_them() {
    let replicas = Replicas::new(None, Site::new());
    let admin = &replicas.world.admin;
    let [expired, revoked, issuer, just_revoked, live] = [(); 5].map(|()| replicas.issue(admin, "admin"));
    let (descendant, worker) = (replicas.issue(&revoked, "approver"), replicas.issue(&issuer, "agent"));
    let session = worker.post("/v1/sessions", json!({})).ok()["id"].take();
    replicas.revoke(&just_revoked);

    let Replicas { second, world: World { agent, approver, admin, server, site }, .. } = replicas;
    drop((second, server));
    let backdate = |name: String, pointer: &str, time: &str| {
        let file = site.home.join(format!(".local/state/hexward/service/objects/acme/{name}.json"));
        let mut stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        *stored["object"].pointer_mut(pointer).unwrap() = time.into();
        fs::write(file, stored.to_string()).unwrap();
    };
    backdate(format!("sessions/{}", text(&session)), "/opened_at", "2020-01-01T00:00:00Z");
    for (client, end) in
        [(&expired, "expires_at"), (&revoked, "revoked_at"), (&issuer, "revoked_at"), (&agent, "expires_at")]
    {
        backdate(format!("tokens/{}", client.id()), &format!("/info/{end}"), "2020-01-02T00:00:00Z");
    }

    let _server = site.serve(&[]);
    let is_listed =
        |client: &Client| site.tenant(&["tokens", "acme"]).lines().any(|line| line.starts_with(client.id()));
    wait_until("they are deleted", || ![&expired, &revoked, &descendant].into_iter().any(is_listed));
    assert_eq!([&agent, &approver, &admin, &issuer, &worker, &just_revoked, &live].map(is_listed), [true; 7]);
}
