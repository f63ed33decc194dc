use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use hexward_testkit::{Ran, json_lines};

use super::*;

const GOOD: &str = r#"{"tool_name": "Read", "tool_input": {"file_path": "a"}, "cwd": "."}"#;

#[test]
fn a_bad_line_is_denied_and_the_next_is_still_decided() {
    let place = scratch();
    let bad: [&[u8]; 8] = [
        b"{",
        b"",
        b"\xff\xfe",
        br#"{"tool_name": "Bash"}"#,
        br#"{"tool_name": "Bash", "tool_input": {"command": 7}}"#,
        br#"{"tool_name": "Read", "tool_input": {}}"#,
        br#"{"tool_name": "Bash", "tool_input": {"command": "ls"}, "mode": "yolo"}"#,
        br#"{"tool_name": "Bash", "tool_input": {"command": "ls"}, "cwd": "/no/such/folder"}"#,
    ];
    let input = [&bad[..], &[GOOD.as_bytes()]].concat().join(&b'\n');
    let answers = json_lines(&Ran::of(place.hexward().args(["check", "--batch"]), input).ok());
    let actions: Vec<_> = answers.iter().map(|answer| answer["action"].as_str().unwrap()).collect();
    assert_eq!(actions, [&["deny"; 8][..], &["allow"]].concat());
    assert!(
        answers
            .iter()
            .all(|answer| answer["chain"].as_array().unwrap().len() == 7 && answer["reason"].is_string())
    );
}

#[test]
fn broken_settings_deny_every_line() {
    let place = scratch();
    place.write(CLAUDE, "{");
    let ran = Ran::of(place.hexward().args(["check", "--batch"]), GOOD);
    assert_eq!((ran.status, &json_lines(&ran.stdout)[0]["action"]), (125, &json!("deny")));
}

#[test]
fn each_answer_comes_before_the_next_line_is_sent() {
    let place = scratch();
    let mut child = place
        .hexward()
        .args(["check", "--batch"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..2 {
        writeln!(child.stdin.as_mut().unwrap(), "{GOOD}").unwrap();
        assert!(answers.next().unwrap().unwrap().contains("\"allow\""));
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_call_that_wanders_off_keeps_its_projects_policy() {
    let place = scratch();
    place.write_json(CLAUDE, &json!({ "permissions": { "deny": ["Bash(make)"] } }));
    place.sh("git init -q nested; git init -q ../other; ln -s {W} ~/link");
    let line =
        |cwd, command| json!({ "tool_name": "Bash", "tool_input": { "command": command }, "cwd": cwd });
    let answers = place.check(&[
        line("{W}/nested", "make"),
        line("{H}", "cat diary"),
        line("{H}/link", "cat {H}/link/a"),
        line("{W}/../other", "make"),
    ]);
    assert_eq!(
        answers.iter().map(|answer| &answer["action"]).collect::<Vec<_>>(),
        ["deny", "ask", "allow", "ask"]
    );
}

fn numbered(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"tool_name": "Bash", "tool_input": {"command": format!("tool{n}")}})).collect()
}

#[test]
fn a_long_batch_is_answered_in_order() {
    for (n, answer) in scratch().check(&numbered(2500)).iter().enumerate() {
        assert!(answer["reason"].as_str().unwrap().contains(&format!("`tool{n}`")), "{n}: {answer}");
    }
}

#[test]
fn hooks_hear_of_a_batch_in_order() {
    let place = scratch();
    let hook = json!({"type": "command", "command": "grep -o 'tool[0-9][0-9]*' >>{H}/heard"});
    place.user_settings(&json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}));
    place.check(&numbered(40));
    assert_eq!(place.read("{H}/heard"), (0..40).map(|n| format!("tool{n}\n")).collect::<String>());
}

#[test]
fn a_network_entry_that_stops_every_command_is_named_beside_the_decision() {
    let place = scratch();
    for (key, value, words) in [
        ("allowedDomains", json!(["a b"]), "not a host name"),
        ("upstreamProxy", json!("::"), "http://HOST:PORT"),
    ] {
        place.user_settings(&json!({"sandbox": {"network": {key: value}}}));
        for ran in [place.run(&["check", "ls"]), Ran::of(place.hexward().args(["check", "--batch"]), GOOD)] {
            assert!(ran.status == 0 && ran.stderr.contains(words), "{ran:#?}");
        }
    }
}
