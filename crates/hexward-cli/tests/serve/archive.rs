//! Forwarding and retention of the trails in PostgreSQL.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use hexward_testkit::{Ran, json_lines, wait_until};
use serde_json::{Value, json};

use crate::database::Database;
use crate::fixture::{World, bash, text, with};
use crate::operator::assert_fails;

/// Takes Splunk's events and a webhook's alerts, unless it is down.
#[derive(Default)]
struct Collector {
    taken: Mutex<Vec<Value>>,
    is_down: AtomicBool,
}

impl Collector {
    fn start() -> (Arc<Self>, String) {
        let (collector, listener) = (Arc::new(Self::default()), TcpListener::bind("127.0.0.1:0").unwrap());
        let (own, url) = (collector.clone(), format!("http://{}", listener.local_addr().unwrap()));
        std::thread::spawn(move || listener.incoming().flatten().for_each(|link| own.answer(&link)));
        (collector, url)
    }

    fn answer(&self, mut link: &std::net::TcpStream) {
        let (mut reader, mut head) = (BufReader::new(link), String::new());
        while reader.read_line(&mut head).is_ok_and(|length| length > 2) {}
        let length =
            head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let body = std::io::read_to_string(reader.take(length.unwrap_or(0))).unwrap_or_default();
        let status = if self.is_down.load(SeqCst) { 503 } else { 200 };
        self.taken.lock().unwrap().extend(json_lines(&body).into_iter().filter(|_| status == 200));
        let _ = write!(link, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n");
    }

    fn hashes(&self) -> Vec<String> {
        let taken = self.taken.lock().unwrap();
        let records =
            taken.iter().map(|message| &message["event"]).filter(|event| event["layer"].is_string());
        records.map(|record| text(&record["hash"]).to_owned()).collect()
    }

    fn wait_for_all_of(&self, world: &World) {
        let records = world.admin.records();
        wait_until("every record has arrived", || {
            let hashes = self.hashes();
            records.iter().all(|record| hashes.iter().any(|hash| *hash == record["hash"]))
        });
    }
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn two_replicas_forward_each_record_once_and_outlast_an_outage() {
    let ((_database, site), (collector, url)) = (Database::with_site(), Collector::start());
    let audit =
        json!({"forward": [{"type": "splunk", "url": url}], "alerts": {"webhook": format!("{url}/alerts")}});
    site.user_settings(&json!({"audit": audit}));
    let world = World::on(site, &[], &[]);
    let second = world.site.serve(&[]);
    let check = |count| {
        for client in [&world.agent, &second.client(&world.agent.token)].repeat(count) {
            assert_eq!(client.action("ls"), "allow");
        }
    };
    check(20);
    collector.wait_for_all_of(&world);

    collector.is_down.store(true, SeqCst);
    check(10);
    wait_until("the outage is told", || {
        (world.server.log() + &second.log()).contains("wait to be forwarded")
    });
    collector.is_down.store(false, SeqCst);
    assert_eq!(world.agent.action("echo >.claude/settings.json"), "deny");
    collector.wait_for_all_of(&world);
    let is_alert =
        |message: &Value| message["event"].is_null() && message.to_string().contains("built-in:settings");
    wait_until("the webhook has the alert", || collector.taken.lock().unwrap().iter().any(is_alert));

    let hashes = collector.hashes();
    assert_eq!(
        hashes.iter().collect::<std::collections::HashSet<_>>().len(),
        hashes.len(),
        "some came twice"
    );
    assert!(collector.taken.lock().unwrap().iter().any(|message| message["event"]["signature"].is_string()));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn the_owner_prunes_what_has_ended_is_whole_and_was_forwarded() {
    let ((database, site), (collector, url)) = (Database::with_site(), Collector::start());
    let forward = json!([{"type": "splunk", "url": url}]);
    site.user_settings(&json!({"audit": {"forward": forward}}));
    collector.is_down.store(true, SeqCst);
    let world = World::on(site, &[], &[]);
    let [ended, edited, open] = ["ended", "edited", "open"].map(|word| {
        let session = text(&world.agent.post("/v1/sessions", json!({})).ok()["id"]).to_owned();
        world.agent.post("/v1/check", with(bash(&format!("echo {word}")), "session", session.clone())).ok();
        session
    });
    for session in [&ended, &edited] {
        world.agent.delete(&format!("/v1/sessions/{session}")).ok();
    }
    let prune = |role, options: &[&str]| {
        Ran::of(
            world.site.hexward().args(["serve", "prune", "--database", &database.url(role)]).args(options),
            "",
        )
    };
    assert!(prune("owner", &[]).ok().contains("pruned 0 sessions; an ended session is kept for 90 days"));
    world.site.user_settings(&json!({"audit": {"forward": forward, "retentionDays": 0}}));
    assert!(prune("owner", &[]).ok().contains(&format!("kept {ended}, which a destination has not had yet")));

    collector.is_down.store(false, SeqCst);
    wait_until("both can go", || prune("owner", &["--dry-run"]).ok().contains("would prune 2 sessions"));
    assert_fails(prune("service", &[]), "permission denied");
    let edit = |from, to| {
        let sql =
            format!("UPDATE hexward.audit_records SET line = replace(line, 'echo {from}', 'echo {to}')");
        database.sql("owner", &sql).ok()
    };
    edit("edited", "EDITED");
    let said = prune("owner", &[]).ok();
    assert!(said.contains(&format!("pruned {ended}\n")) && said.contains("kept as evidence"), "{said}");
    let chains = database.sql("owner", "SELECT DISTINCT chain FROM hexward.audit_records").ok();
    assert_eq!(
        [&ended, &edited, &open].map(|session| chains.contains(session.as_str())),
        [false, true, true]
    );

    edit("EDITED", "edited");
    assert_eq!(world.admin.get("/v1/audit/verify").ok()["whole"], true);
    let is_note = |message: &Value| {
        message["event"]["decision"] == "pruned" && message["event"]["context"]["session"] == *ended
    };
    wait_until("the note has been forwarded", || collector.taken.lock().unwrap().iter().any(is_note));
}
