//! In every way out, an agent's text stays text and no secret shows.

use hexward::audit::{Alert, AlertKind, Event, Layer};
use hexward_testkit::json_lines;
use serde_json::json;

use crate::site::{Site, decision};

pub const HOSTILE: &str = "=1+1 </code><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">\x1b[2J\u{9b}31m\u{202e}\r\n<13>1 forged";

const WAYS_OUT: [&[&str]; 10] = [
    &["show"],
    &["show", "--verbose"],
    &["show", "--json"],
    &["list"],
    &["list", "--json"],
    &["export"],
    &["export", "--format", "csv"],
    &["export", "--format", "ocsf"],
    &["export", "--format", "bundle"],
    &["report"],
];

/// One record of every shape, with the text in every place that takes text.
pub fn record_everywhere(site: &Site, text: &str) {
    let log = site.log("s");
    let chain = [json!({"level": 1, "action": text, "matched_rule": text, "source": text, "reason": text})];
    let mut context = json!({
        "kind": "decision", "tool": text, "input": {"command": text}, "cwd": text,
        "level": 1, "matched_rule": text, "reason": text, "approved_by": text, "chain": chain,
    });
    context[text] = json!([text]);
    log.append(Event::new(Layer::Permission, "deny", context)).unwrap();
    log.append(Event::new(Layer::Network, text.to_owned(), json!({"kind": text, "host": text, "port": 443})))
        .unwrap();
    log.alert(Alert::new(AlertKind::StandInMisdirected, text)).unwrap();
    log.append_all([decision("allow", text), decision("ask", text)]).unwrap();
    log.end().unwrap();
}

#[test]
fn nothing_that_steers_a_terminal_comes_out() {
    let site = Site::new();
    record_everywhere(&site, HOSTILE);
    for args in WAYS_OUT {
        let text = site.audit(args).ok();
        assert!(text.contains("1+1") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{args:?}");
        assert!(args == ["report"] || !text.lines().any(|line| line.starts_with("<13>")), "{args:?}");
    }
    assert_eq!(site.shown(&[])[0]["context"]["input"]["command"], HOSTILE);
    let report = site.audit(&["report"]).ok();
    assert!(report.contains("&lt;script&gt;") && !report.contains("<script") && !report.contains("<img"));
}

#[test]
fn csv_has_a_row_for_each_record_and_no_formula() {
    let site = Site::new();
    record_everywhere(&site, HOSTILE);
    let text = site.audit(&["export", "--format", "csv"]).ok();
    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), text.lines().count()), (6, 7));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r'])));
    assert!(rows[0][7].starts_with("'=1+1 </code>"));
}

#[test]
fn json_lines_are_the_log_itself_and_ocsf_maps_each_record() {
    let site = Site::new();
    record_everywhere(&site, "text");
    assert_eq!(site.audit(&["export"]).ok().lines().collect::<Vec<_>>(), site.lines("s"));
    let events = json_lines(&site.audit(&["export", "--format", "ocsf"]).ok());
    let codes: Vec<_> =
        events.iter().map(|event| json!([event["type_uid"], event["disposition_id"]])).collect();
    assert_eq!(
        json!(codes),
        json!([[600_399, 2], [600_399, 17], [200_401, null], [600_399, 1], [600_399, 23], [600_399, 17]])
    );
    assert_eq!(events[0]["actor"]["session"], json!({"uid": "s", "credential_uid": "token-7"}));
}

#[test]
fn no_planted_secret_is_in_any_log_export_or_report() {
    let body = "q7Zt4mXc9Lw2Rv8Kd3Hn6Bs1Fy5Gp0Ja7UeW";
    let mut site = Site::new();
    site.0.set_var("DEPLOY_TOKEN", format!("x{body}"));
    let planted = [
        format!("ghp_{body}"),
        format!("sk-ant-api03-{body}{body}"),
        format!("https://user:{body}@registry.test/"),
        format!("Authorization: Bearer {body}"),
        format!("API_KEY={body}"),
        format!("x{body}"),
        // Where a long string is cut.
        format!("{} ghp_{body}", "a".repeat((32 << 10) - 20)),
    ];
    for secret in &planted {
        record_everywhere(&site, secret);
        assert!(site.run(&["run", "--", "echo", secret]).status < 127);
    }
    let mut outputs: Vec<String> = WAYS_OUT.iter().map(|args| site.audit(args).ok()).collect();
    outputs.push(site.sh("find {H}/.local/state/hexward/audit* -type f -exec cat {} +"));
    for output in outputs {
        assert!(output.contains("[REDACTED]") && !output.contains("q7Zt4mXc"));
    }
}

#[test]
fn the_report_counts_everything_and_says_when_the_record_is_broken() {
    let site = Site::new();
    let log = site.log("s");
    log.append_all(
        (0..5200)
            .map(|number| Event::new(Layer::Permission, "allow", json!({"kind": "decision", "n": number}))),
    )
    .unwrap();
    log.append(decision("deny", "rm x")).unwrap();
    let report = site.audit(&["report"]).ok();
    for text in [
        "The record is whole.",
        "<b>5,200</b><span>allowed",
        "<b>1</b><span>denied",
        "Listed are 2,001 of 5,201",
        "deny rules",
    ] {
        assert!(report.contains(text), "{text}");
    }
    site.change("s", |lines| lines.swap(0, 1));
    let report = site.audit(&["report", "--decision", "deny"]).ok();
    assert!(report.contains("The record is not whole.") && report.contains("record 1 was moved"));
}

#[test]
fn the_report_follows_an_ask_to_its_answer_in_a_terminal_or_a_client() {
    let site = Site::new();
    let record = |command: &str, kind: &str, word: &'static str, more: &[(&str, &str)]| {
        let mut context = json!({"kind": kind, "tool": "Bash", "input": {"command": command}});
        more.iter().for_each(|(name, value)| context[*name] = (*value).into());
        Event::new(Layer::Permission, word, context)
    };
    let nobody = [("refused_by", "nobody_to_ask")];
    let by_ann = [("id", "7"), ("approved_by", "ann")];
    let events = [
        // With `hexward approve`. The agent tries once too early.
        record("a", "decision", "ask", &[]),
        record("a", "ask", "waiting", &[("id", "7")]),
        record("a", "approval", "deny", &nobody),
        record("a", "decision", "ask", &[]),
        record("a", "ask", "waiting", &[("id", "7")]),
        record("a", "approval", "deny", &nobody),
        record("a", "ask", "approved", &by_ann),
        record("a", "decision", "ask", &[]),
        record("a", "ask", "used", &by_ann),
        record("a", "approval", "allow", &[("approver", "person")]),
        record("a", "result", "done", &[]),
        // The same command again is a call of its own.
        record("a", "decision", "ask", &[]),
        record("a", "approval", "deny", &[("refused_by", "person")]),
        // A client reports no answer. Only the second of these ran.
        record("b", "decision", "ask", &[]),
        record("b", "prompt", "prompted", &[]),
        record("b", "decision", "ask", &[]),
        record("b", "prompt", "prompted", &[]),
        record("b", "result", "done", &[]),
    ];
    site.log("s").append_all(events).unwrap();
    let report = site.audit(&["report"]).ok();
    let rows = report.lines().filter(|row| !row.contains("record is-routine"));
    let answers = rows.filter_map(|row| row.split_once("<dt>answer</dt><dd>")?.1.split('<').next());
    let answers: Vec<&str> = answers.collect();
    assert!(answers.len() == 4 && report.contains("<b>4</b><span>asked"), "{answers:?}");
    assert_eq!([answers[0], answers[2]], ["approved by ann", "no answer on record"]);
    assert!(answers[1].starts_with("refused by ") && answers[3].ends_with("s client"), "{answers:?}");
}
