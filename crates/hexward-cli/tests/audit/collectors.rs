//! What OTLP and Splunk can answer besides a plain yes, from stand-ins that follow their documents.

use std::collections::BTreeSet;
use std::sync::mpsc;

use hexward_audit::{Alert, AlertKind};
use hexward_testkit::{Ran, json_lines};
use serde_json::{Value, json};

use crate::forwarding::numbers;
use crate::servers::Server;
use crate::site::{Site, decision};

fn forward(site: &Site, kind: &str, server: &Server) -> Ran {
    site.write("{H}/token", "t0ken");
    let url = format!("http://127.0.0.1:{}", server.port);
    let settings =
        site.side_settings(json!({"forward": [{"type": kind, "url": url, "tokenFile": "~/token"}]}));
    site.audit(&["forward", "--settings", &settings])
}

fn reply(status: &str, body: Value) -> (String, String) {
    (status.into(), body.to_string())
}

fn taken_by_otlp(server: &Server) -> Vec<u64> {
    let logs = server.received().into_iter().flat_map(|(_, body)| {
        json_lines(&body)[0]["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap().clone()
    });
    numbers(
        &logs.flat_map(|log| json_lines(log["body"]["stringValue"].as_str().unwrap())).collect::<Vec<_>>(),
    )
}

fn alerts(site: &Site) -> Vec<String> {
    let records = json_lines(&std::fs::read_to_string(site.state("audit-state/ledger.jsonl")).unwrap());
    let alerts = records.iter().filter(|record| record["context"]["alert"] == "not_forwarded");
    alerts.map(|alert| alert["context"]["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_partial_success_is_not_sent_again_and_raises_one_alert() {
    let (site, server) = (Site::with_records(5), Server::http(None));
    server.answer(|_, _| {
        reply("200 OK", json!({"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": "too old"}}))
    });
    assert!(forward(&site, "otlp", &server).stderr.contains("refused 2 records for good"));
    for _ in 0..3 {
        forward(&site, "otlp", &server).ok();
    }
    assert_eq!((taken_by_otlp(&server), server.received().len()), (vec![1, 2, 3, 4, 5], 2));
    let [alert] = &alerts(&site)[..] else { panic!("{:?}", alerts(&site)) };
    assert!(["refused 2 of", "1 to 5 of s", "too old"].iter().all(|words| alert.contains(words)), "{alert}");
    site.assert_whole();
}

#[test]
fn only_the_records_that_are_refused_alone_are_left_out() {
    let (site, server) = (Site::with_records(40), Server::http(None));
    site.log("s").append(decision("allow", "poison")).unwrap();
    site.log("s").append(decision("allow", &"word ".repeat(4000))).unwrap();
    site.record("s", 3);
    server.answer(|_, body| match body {
        _ if body.len() > 15_000 => ("413 Too Large".into(), "<h1>too large</h1>".into()),
        _ if body.contains("poison") => reply("400 Bad", json!({"code": 3, "message": "bad record"})),
        _ => reply("200 OK", json!({"partialSuccess": {}})),
    });
    assert!(forward(&site, "otlp", &server).ok().contains("sent 47 records"));
    assert_eq!(taken_by_otlp(&server), (1..=40).chain(43..=45).collect::<Vec<_>>());
    assert!(alerts(&site)[0].contains("refused 2 of the records 41 to 42 of s"), "{:?}", alerts(&site));
}

#[test]
fn a_collector_that_refuses_everything_loses_nothing_and_is_quoted() {
    let (site, server, (sender, requests)) = (Site::with_records(100), Server::http(None), mpsc::channel());
    server.answer(move |_, _| {
        sender.send(()).unwrap();
        reply("400 Bad", json!({"code": 3, "message": "no tenant has t0ken\u{1b}[2J"}))
    });
    let ran = forward(&site, "otlp", &server);
    assert!(ran.status == 1 && ran.stderr.contains("no tenant has [REDACTED]"), "{ran:#?}");
    assert!(!ran.stderr.contains('\x1b') && requests.try_iter().count() < 12 && alerts(&site).is_empty());
    server.answer(|_, _| reply("200 OK", json!({})));
    forward(&site, "otlp", &server).ok();
    assert_eq!(taken_by_otlp(&server), (1..=100).collect::<Vec<_>>());
}

#[test]
fn an_alert_that_a_webhook_refuses_does_not_hold_up_the_next() {
    let (site, server) = (Site::new(), Server::http(None));
    for words in ["poison", "the next"] {
        site.log("s").alert(Alert::new(AlertKind::SettingsChanged, words)).unwrap();
    }
    server.answer(|_, body| reply(if body.contains("poison") { "400 Bad" } else { "200 OK" }, json!({})));
    forward(&site, "webhook", &server).ok();
    assert!(server.received().last().unwrap().1.contains("the next") && alerts(&site).len() == 1);
}

#[test]
fn a_pause_that_is_asked_for_outlasts_the_process() {
    let (site, server) = (Site::with_records(1), Server::http(None));
    server.answer(|_, _| reply("429 Slow\r\nRetry-After: 3000", json!({"message": "over quota"})));
    assert!(forward(&site, "otlp", &server).stderr.contains("(over quota), and asked for a pause until"));
    server.answer(|_, _| reply("200 OK", json!({})));
    let ran = forward(&site, "otlp", &server);
    assert!(ran.status == 1 && ran.stderr.contains("pause") && server.received().is_empty(), "{ran:#?}");
}

#[test]
fn splunk_has_taken_a_batch_only_when_it_says_that_it_is_indexed() {
    let (site, server) = (Site::with_records(2), Server::http(None));
    let mut polls = 0;
    server.answer(move |head, body| {
        if !head.contains("x-splunk-request-channel: ") {
            return reply("400 Bad", json!({"text": "Data channel is missing", "code": 10}));
        } else if !head.starts_with("post /services/collector/ack ") {
            let accepted = json!({"text": "Success", "code": 0, "ackId": 7});
            return reply("200 OK\r\nSet-Cookie: node=b; Path=/", accepted);
        }
        polls += 1;
        match polls {
            _ if body != r#"{"acks":[7]}"# || !head.contains("cookie: node=b\r\n") => {
                reply("400 Bad", json!({}))
            }
            2 => reply("503 Busy", json!({"text": "Server is busy", "code": 9})),
            _ => reply("200 OK", json!({"acks": {"7": polls == 4}})),
        }
    });
    assert!(forward(&site, "splunk", &server).stderr.contains("Server is busy"));
    assert!(forward(&site, "splunk", &server).ok().contains("sent 6 records"));
    assert!(forward(&site, "splunk", &server).ok().contains("sent 0 records"));

    let received = server.received();
    assert_eq!(received.iter().filter(|(head, _)| head.contains("/collector/event")).count(), 2);
    let channel =
        |head: &str| Some(head.split_once("x-splunk-request-channel: ")?.1.lines().next()?.to_owned());
    let channels: BTreeSet<_> = received.iter().filter_map(|(head, _)| channel(head)).collect();
    let shapes: Vec<Vec<_>> = channels.iter().map(|it| it.split('-').map(str::len).collect()).collect();
    assert_eq!(shapes, [[8, 4, 4, 4, 12]]);
}
