//! Anomalies are logged, and reach `Notification` hooks and the webhook.

use std::fs;
use std::sync::mpsc;

use hexward::audit::{Alert, AlertKind, Event, Layer};
use hexward_testkit::{json_lines, wait_until};
use serde_json::{Value, json};

use crate::servers::Server;
use crate::site::{Site, decision};

fn logged(site: &Site) -> Vec<Value> {
    site.shown(&["--decision", "alert"]).iter().map(|record| record["context"]["alert"].clone()).collect()
}

#[test]
fn a_burst_of_denials_is_counted_across_sessions_and_alerts_once() {
    let site = Site::new();
    site.user_settings(&json!({"audit": {"alerts": {"denialBurst": {"count": 3, "seconds": 3600}}}}));
    let (sender, heard) = mpsc::channel();
    for session in 1..=6 {
        let (log, sender) = (site.log(&format!("s{session}")), sender.clone());
        log.on_alert(move |alert| sender.send((session, alert.kind())).unwrap());
        log.append_all([decision("allow", "echo"), decision("deny", "rm x")]).unwrap();
    }
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), [(3, AlertKind::DenialBurst)]);
    assert_eq!(logged(&site), ["denial_burst"]);
}

#[test]
fn a_writer_notices_a_broken_chain_once_and_goes_on() {
    let site = Site::with_records(3);
    site.change("s", |lines| lines.truncate(1));
    site.record("s", 3);
    assert_eq!(logged(&site), ["broken_chain"]);
    assert_eq!(site.lines("s").len(), 5);
}

#[test]
fn alerts_reach_the_log_the_hooks_and_the_webhook() {
    let (site, server) = (Site::new(), Server::http(None));
    let settings = |deny: &str| {
        json!({
            "permissions": {"deny": [deny]},
            "audit": {"alerts": {"webhook": format!("http://127.0.0.1:{}/hook", server.port)}},
            "hooks": {"Notification": [{"hooks": [{"type": "command", "command": "echo \"$(cat)\" >> {H}/notified"}]}]},
        })
    };
    site.user_settings(&settings("Bash(rm *)"));
    site.run(&["trust", "--yes", "--pin-user"]).ok();
    assert_eq!(site.run(&["run", "--session", "s", "--", "touch", ".claude/settings.json"]).status, 126);
    site.user_settings(&settings("Bash(mv *)"));
    site.run(&["run", "--session", "other", "--", "true"]).ok();
    site.change("s", |lines| lines[0] = lines[0].replace("touch", "catch"));
    for _ in 0..2 {
        assert_eq!(site.audit(&["verify"]).status, 1);
    }

    let expected = ["built_in_deny", "settings_changed", "broken_chain"];
    assert_eq!(logged(&site), expected);
    let notified = || fs::read_to_string(site.path("{H}/notified")).unwrap_or_default();
    wait_until("the hooks have heard", || expected.iter().all(|kind| notified().contains(kind)));
    wait_until("the webhook has heard", || server.received().len() >= 3);
    let mut posted: Vec<Value> =
        server.received().iter().map(|(_, body)| json_lines(body)[0]["alert"].clone()).collect();
    posted.sort_by_key(Value::to_string);
    assert_eq!(posted, ["broken_chain", "built_in_deny", "settings_changed"]);
}

#[test]
fn a_webhook_that_was_down_gets_its_alert_later_as_plain_words() {
    let (site, server) = (Site::with_records(2), Server::http(None));
    let settings = site.side_settings(
        json!({"alerts": {"webhook": format!("http://127.0.0.1:{}/secret-path", server.port)}}),
    );
    site.log("s").alert(Alert::new(AlertKind::StandInMisdirected, "sent to `<!channel>")).unwrap();
    server.fail_after(0);
    let failed = site.audit(&["forward", "--settings", &settings]);
    assert!(failed.status == 1 && !format!("{failed:?}").contains("secret-path"));
    server.fail_after(usize::MAX);
    site.audit(&["forward", "--settings", &settings]).ok();
    let [(_, body)] = &server.received()[..] else { panic!("one alert and no other record") };
    assert!(json_lines(body)[0]["text"].as_str().unwrap().ends_with(": `sent to '&lt;!channel&gt;`"));
}

#[test]
fn a_slow_notification_hook_holds_no_call_up() {
    let site = Site::new();
    let command = "for _ in $(seq 500); do test -e {H}/go && break; sleep 0.1; done; cat > {H}/notified";
    site.user_settings(
        &json!({"hooks": {"Notification": [{"hooks": [{"type": "command", "command": command}]}]}}),
    );
    assert_eq!(site.run(&["run", "--", "touch", ".claude/settings.json"]).status, 126);
    assert!(!site.path("{H}/notified").exists());
    site.write("{H}/go", "");
    wait_until("the hook's call is on record", || !site.shown(&["--layer", "hook"]).is_empty());
    assert!(site.read("{H}/notified").contains("built_in_deny"));
}

#[test]
#[cfg(target_os = "linux")]
fn ordinary_work_raises_none() {
    let site = Site::new();
    site.user_settings(&json!({"audit": {"alerts": {"denialBurst": {"count": 3, "seconds": 3600}}}}));
    site.write(".env", "A=1");
    site.write(".claude/settings.local.json", "{}");
    site.write(".claude/skills/a/tool.py", "");
    site.write(
        "install.sh",
        "cat .env .claude/settings.local.json; tar cf /tmp/all.tar .
         mkdir .claude/skills/a/__pycache__; echo true >.git/hooks/pre-commit; git config core.hooksPath .husky
         for name in a b c d e; do touch /usr/$name ~/$name; done; true",
    );
    for _ in 0..3 {
        site.run(&["run", "--", "sh", "install.sh"]).ok();
    }
    assert_eq!(site.run(&["run", "--", "cat", ".claude/settings.local.json"]).status, 126);
    assert!(site.shown(&["--decision", "deny"]).len() > 10);
    assert_eq!(logged(&site), [Value::Null; 0]);
}

#[test]
fn a_host_counts_once_towards_a_burst_and_sealed_files_alert_at_once() {
    let site = Site::new();
    site.user_settings(&json!({"audit": {"alerts": {"denialBurst": {"count": 3, "seconds": 3600}}}}));
    let log = site.log("s");
    let refuse =
        |host| log.append(Event::new(Layer::Network, "deny", json!({"kind": "network", "host": host})));
    ["a.test", "a.test", "b.test", "a.test", "b.test"].into_iter().try_for_each(refuse).unwrap();
    assert_eq!(logged(&site), [Value::Null; 0]);
    refuse("c.test").unwrap();
    for (rule, access) in [("built-in:host-credentials", "read"), ("built-in:shell-startup", "write")] {
        let context = json!({"kind": "sandbox", "level": 0, "matched_rule": rule, "access": access});
        log.append(Event::new(Layer::Sandbox, "deny", context)).unwrap();
    }
    assert_eq!(logged(&site), ["denial_burst", "built_in_deny", "built_in_deny"]);
}
