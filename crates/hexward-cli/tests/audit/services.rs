//! Against real programs: rsyslog, Chromium, the OCSF schema, and a disk that is really full.

use std::collections::BTreeSet;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use hexward_testkit::{Ran, tools_dir, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::exports::{HOSTILE, record_everywhere};
use crate::forwarding::numbers;
use crate::servers::certificate;
use crate::site::{HEXWARD, Running, Site, decision};

fn start_rsyslog(site: &Site, port: u16, scheme: &str) -> Running {
    let (files, driver) = if scheme == "tls" {
        let files = r#"defaultNetstreamDriverCAFile="{H}/cert.pem" defaultNetstreamDriverCertFile="{H}/cert.pem" defaultNetstreamDriverKeyFile="{H}/key.pem""#;
        (files, r#"StreamDriver.Name="ossl" StreamDriver.Mode="1" StreamDriver.AuthMode="anon""#)
    } else {
        ("", "")
    };
    let config = format!(
        r#"global(workDirectory="{{H}}" {files})
        module(load="imtcp" {driver}) input(type="imtcp" address="127.0.0.1" port="{port}")
        action(type="omfile" file="{{W}}/siem.log" template="RSYSLOG_SyslogProtocol23Format")"#
    );
    let (config, pid_file) =
        (site.write("{H}/rsyslog.conf", site.fill(&config)), site.path("{H}/rsyslog.pid"));
    let mut command = site.command("/usr/sbin/rsyslogd");
    let server = Running(command.arg("-n").arg("-f").arg(config).arg("-i").arg(pid_file).spawn().unwrap());
    wait_until("rsyslog listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

/// Each line that rsyslog has filed from hexward must be one whole message.
fn filed(site: &Site) -> BTreeSet<u64> {
    let text = fs::read_to_string(site.path("siem.log")).unwrap_or_default();
    let lines = text
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n') && line.split(' ').nth(3) == Some("hexward"));
    let messages = lines.filter_map(|line| serde_json::from_str(line.splitn(8, ' ').nth(7)?).ok());
    numbers(&messages.collect::<Vec<Value>>()).into_iter().collect()
}

fn rsyslog_restarted_midway(scheme: &str) {
    const RECORDS: u64 = 4000;
    let site = Site::new();
    certificate(&site);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let destination =
        json!({"type": "syslog", "url": format!("{scheme}://127.0.0.1:{port}"), "caFile": "~/cert.pem"});
    let settings = site.side_settings(json!({"forward": [destination]}));
    let write = |count| site.log("s").append_all((0..count).map(|_| decision("allow", HOSTILE))).unwrap();
    write(RECORDS - 100);

    let mut server = start_rsyslog(&site, port, scheme);
    let errors = fs::File::create(site.path("errors")).unwrap();
    let mut forward = site.hexward();
    forward
        .args(["audit", "forward", "--follow", "--settings", &settings])
        .stdout(Stdio::null())
        .stderr(errors);
    let _forwarder = Running(forward.spawn().unwrap());
    wait_until("the first records are filed", || {
        fs::metadata(site.path("siem.log")).is_ok_and(|log| log.len() > 100_000)
    });
    kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
    server.0.wait().unwrap();
    write(100);
    wait_until("the outage is noticed", || site.read("errors").contains("nothing is lost"));

    let _server = start_rsyslog(&site, port, scheme);
    wait_until("the last head is filed", || {
        site.sh("tail -n 5 siem.log").contains(&format!(r#""seq":{RECORDS},"hash""#))
    });
    wait_until("every record is filed", || filed(&site) == (1..=RECORDS).collect());
    assert!(!site.read("siem.log").contains("\n<13>1 forged"));
    assert!(site.audit(&["verify", "--heads", "siem.log"]).ok().contains("from outside"));
}

#[test]
#[ignore = "needs rsyslog; run scripts/test-services"]
fn rsyslog_over_tcp_misses_nothing_when_restarted_midway() {
    rsyslog_restarted_midway("tcp");
}

#[test]
#[ignore = "needs rsyslog; run scripts/test-services"]
fn rsyslog_over_tls_misses_nothing_when_restarted_midway() {
    rsyslog_restarted_midway("tls");
}

/// Runs in a page around the report, which itself allows no script.
const INSPECTOR: &str = r#"<iframe src="report.html" width="1200" height="900" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const rows = () => all('.record').filter(row => row.checkVisibility()).length;
    const seen = {title: page.title, active: all('script, img, a, iframe, link').length, rows: [rows()]};
    for (const view of ['all', 'denied']) { page.getElementById('view-' + view).click(); seen.rows.push(rows()); }
    const chain = page.querySelector('.record.deny .chain');
    seen.chain = [chain.checkVisibility()];
    page.querySelector('.record.deny summary').click();
    seen.chain.push(chain.checkVisibility());
    seen.text = page.querySelector('.record.deny summary code').textContent.includes('script>document.title');
    seen.bars = all('#timeline i').filter(bar => bar.offsetHeight > 0).length;
    seen.alerts = all('#alerts .notice').length;
    seen.fits = page.documentElement.scrollWidth <= 1200;
    document.body.textContent = JSON.stringify(seen)"></iframe>"#;

#[test]
#[ignore = "needs Chromium; run scripts/test-services"]
fn the_report_works_in_chromium_and_runs_nothing() {
    let site = Site::new();
    record_everywhere(&site, HOSTILE);
    site.audit(&["report", "-o", "report.html"]).ok();
    let mut browser = site.command("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser.args([
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]);
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(site.fill("--user-data-dir={H}/browser")).arg(site.write("inspector.html", INSPECTOR));
    let page = Ran::of(&mut browser, "").ok();
    let seen: Value =
        serde_json::from_str(page.split("<body>").nth(1).unwrap().split("</body>").next().unwrap())
            .expect(&page);
    let expected = json!({
        "title": "hexward audit report", "active": 0, "rows": [4, 6, 1], "chain": [false, true],
        "text": true, "bars": 3, "alerts": 1, "fits": true,
    });
    assert_eq!(seen, expected);
}

const VALIDATOR: &str = "
import json, sys, jsonschema
from ocsf_json_schema import OcsfJsonSchema, OcsfJsonSchemaEmbedded, get_ocsf_schema
schemas = OcsfJsonSchemaEmbedded(OcsfJsonSchema(get_ocsf_schema(version='1.6.0')))
for count, event in enumerate(map(json.loads, sys.stdin), 1):
    name = schemas.lookup_class_name_from_uid(event['class_uid'])
    jsonschema.Draft202012Validator(schemas.get_class_schema(name, event['metadata']['profiles'])).validate(event)
print(count)
";

#[test]
#[ignore = "needs the OCSF schema; run scripts/test-services"]
fn every_ocsf_event_is_valid_by_the_published_schema() {
    let site = Site::new();
    record_everywhere(&site, HOSTILE);
    site.run(&["run", "--", "true"]).ok();
    let events = site.audit(&["export", "--format", "ocsf"]).ok();
    let validate = |events: &str| {
        Ran::of(site.command(tools_dir().join("ocsf/bin/python")).args(["-c", VALIDATOR]), events)
    };
    assert_eq!(validate(&events).ok().trim(), events.lines().count().to_string());
    assert!(validate(&events.replace("src_endpoint", "source")).stderr.contains("ValidationError"));
}

#[test]
#[ignore = "needs unshare; run scripts/test-services"]
fn a_full_disk_refuses_the_call_and_the_session_goes_on_afterwards() {
    let site = Site::new();
    let script = r#"mkdir -p ~/.local/state && mount -t tmpfs -o size=256k full ~/.local/state || exit
        "$0" run --session s -- touch before
        cat /dev/zero >~/.local/state/filler 2>/dev/null
        for session in s new; do "$0" run --session $session -- touch $(printf 'refused%.0s ' {1..900}); echo $?; done
        rm ~/.local/state/filler
        for session in s new; do "$0" run --session $session -- touch after; done
        ls; "$0" audit verify >&2"#;
    let ran = Ran::of(
        site.command("unshare").args(["--map-root-user", "--mount", "bash", "-c", script, HEXWARD]),
        "",
    );
    assert_eq!(ran.stderr.matches("No space left on device").count(), 2, "{ran:#?}");
    assert_eq!(ran.ok(), "125\n125\nafter\nbefore\n");
}
