//! A trail written by the first release, which every later one must open. Never regenerate it: add another beside it.
//! Its secret key is in the repository, and guards nothing.

use hexward_testkit::json_lines;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::servers::Server;
use crate::site::Site;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/audit/format-1");

fn restored() -> Site {
    let site = Site::new();
    site.sh(&format!("mkdir -p {{H}}/.local/state && cp -r '{FIXTURE}/state' {{H}}/.local/state/hexward"));
    site
}

#[test]
fn it_verifies_reads_and_goes_on() {
    let site = restored();
    assert!(
        site.audit(&["verify", "--key", &format!("{FIXTURE}/public-key")])
            .ok()
            .ends_with("whole: 6 records in 2 sessions\n")
    );
    let decisions: Vec<_> = site.shown(&[]).iter().map(|record| record["decision"].clone()).collect();
    assert_eq!(decisions, ["allow", "recovered", "deny", "alert", "ask", "ended", "pruned"]);
    site.record("first", 1);
    site.assert_whole();
}

#[test]
fn its_bundle_verifies() {
    let (bundle, key) = (format!("{FIXTURE}/trail.bundle"), format!("{FIXTURE}/public-key"));
    assert_eq!(Site::new().findings(&["--bundle", &bundle, "--key", &key]), json!([]));
}

#[test]
fn the_trail_and_its_bundle_verify_after_a_rotation() {
    let site = restored();
    let before = site.audit(&["verify"]).ok();
    let keys = site.write("{H}/keys.pub", site.audit(&["rotate-key"]).ok()).display().to_string();
    assert_eq!(site.audit(&["verify", "--key", &keys]).ok(), before);
    assert_eq!(site.findings(&["--bundle", &format!("{FIXTURE}/trail.bundle"), "--key", &keys]), json!([]));
}

#[test]
fn a_key_of_a_later_format_is_refused() {
    let site = restored();
    site.write("{H}/.local/state/hexward/audit-state/key", "hexward-audit-secret-3 new\n");
    let ran = site.audit(&["verify"]);
    assert!(ran.status != 0 && format!("{ran:?}").contains("upgrade"), "{ran:#?}");
}

/// A trail of commands, a host's calls and an MCP call, all forwarded once.
fn used() -> Site {
    let site = Site::new();
    site.restore(include_str!("format-1-used.json"));
    site
}

#[test]
fn every_kind_of_record_verifies_and_is_exported() {
    let site = used();
    let key = site.fill("{H}/public-key");
    assert!(site.audit(&["verify", "--key", &key]).ok().ends_with("whole: 22 records in 3 sessions\n"));
    assert_eq!(site.findings(&["--bundle", &site.fill("{H}/trail.bundle"), "--key", &key]), json!([]));
    assert_eq!(site.audit(&["export", "cli"]).ok().lines().collect::<Vec<_>>(), site.lines("cli"));
    assert_eq!(
        site.audit(&["export", "--format", "ocsf", "cli"]).ok().lines().count(),
        site.lines("cli").len()
    );
    assert!(site.audit(&["report"]).ok().contains("mcp__demo__echo"));
}

#[test]
fn its_calls_are_shown_and_replayed() {
    let site = used();
    let shown = site.audit(&["show", "cli"]).ok();
    assert!(
        shown.lines().count() == 5 && shown.contains("exit 0") && shown.contains("nobody to ask"),
        "{shown}"
    );
    assert!(site.audit(&["replay", "cli"]).ok().contains("4 cannot be replayed"), "its project is not here");

    for session in ["cli", "host"] {
        site.change(session, |lines| {
            lines.iter_mut().for_each(|line| *line = line.replace("/home/me/app", &site.fill("{W}")));
        });
    }
    site.user_settings(
        &json!({"permissions": {"deny": ["Bash(id)", "Bash(true)"], "ask": ["Bash(touch asked)"]}}),
    );
    let replayed = site.audit(&["replay"]).ok();
    assert!(replayed.contains("8 calls: 1 would differ, 7 would not, 0 cannot"), "{replayed}");
}

#[test]
fn what_it_had_forwarded_is_not_sent_again() {
    let (site, server) = (used(), Server::syslog(None));
    // The file of cursors is named for the collector's address, and this collector has another port.
    let cursors = |port| {
        let digest = Sha256::digest(json!(["syslog", format!("tcp://127.0.0.1:{port}")]).to_string());
        site.state(&format!("audit-state/cursors/{:.16}.json", hex::encode(digest)))
    };
    std::fs::rename(cursors(43027), cursors(server.port)).unwrap();
    let before = site.lines("cli").len() as u64;
    site.record("cli", 1);
    let url = format!("tcp://127.0.0.1:{}", server.port);
    let settings = site.side_settings(json!({"forward": [{"type": "syslog", "url": url}]}));
    site.audit(&["forward", "--settings", &settings]).ok();
    let received = server.received().into_iter().flat_map(|(_, text)| json_lines(&text));
    let records = received.filter(|message| message["kind"] != "head");
    let sent: Vec<_> = records.map(|record| json!([record["session_id"], record["seq"]])).collect();
    assert_eq!(sent, [json!(["cli", before + 1])]);
}
