//! Asking a person, in the handshake revisions and in the stateless one.

use serde_json::{Value, json};

use crate::harness::*;

/// The stateless call, repeated with an answer.
fn repeated(id: u64, tool: &str, arguments: Value, state: &Value, answer: Value) -> Value {
    let mut request = stateless(call(id, tool, arguments), forms());
    request["params"]["requestState"] = state.clone();
    request["params"]["inputResponses"] = json!({ "hexward_approval": answer });
    request
}

#[track_caller]
fn state_of(question: &Value) -> Value {
    assert_eq!(question["result"]["resultType"], "input_required", "{question}");
    assert_eq!(question["result"]["inputRequests"]["hexward_approval"]["method"], "elicitation/create");
    question["result"]["requestState"].clone()
}

#[test]
fn only_a_clear_yes_runs_the_call() {
    let scratch = project(json!({}));
    let mut client = Client::scripted(&scratch).greeted(forms());
    let question = client.call("echo", json!({ "path": "a\u{202e}b", "note": SECRET }));
    let message = question["params"]["message"].as_str().unwrap();
    assert!(message.contains("mcp__demo__echo") && message.contains(r"a\u{202e}b"), "{message}");
    assert!(!message.contains(SECRET));
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
    assert!(tools_run(&scratch).is_empty());
    assert_eq!(text(&client.answer(&question, accept("once"))), "ran echo");
    for no in [
        accept("no"),
        accept("maybe"),
        json!({ "action": "decline" }),
        json!({ "action": "cancel" }),
        json!(1),
    ] {
        let question = client.call("echo", json!({}));
        assert_refused(&client.answer(&question, no), "add mcp__demo__echo");
    }
    assert_eq!(tools_run(&scratch), ["echo"]);
    assert_eq!(logged(&scratch, "approval")[..2], ["allow mcp__demo__echo", "deny mcp__demo__echo"]);
    assert!(!scratch.read("received.jsonl").contains("action"), "answers are not the server's business");
}

#[test]
fn always_saves_the_rule_and_is_not_offered_against_an_ask_rule() {
    let scratch = project(json!({ "ask": ["mcp__demo__wipe"] }));
    let mut client = Client::scripted(&scratch).greeted(forms());
    let question = client.call("echo", json!({}));
    assert_eq!(text(&client.answer(&question, accept("always"))), "ran echo");
    assert_eq!(text(&client.call("echo", json!({}))), "ran echo");
    assert_eq!(text(&Client::ready(&scratch).call("echo", json!({}))), "ran echo");
    let question = client.call("wipe", json!({}));
    assert_eq!(question["params"]["requestedSchema"]["properties"]["answer"]["enum"], json!(["once", "no"]));
}

#[test]
fn a_client_without_forms_is_not_sent_one() {
    let scratch = project(json!({}));
    let only_links = json!({ "elicitation": { "url": {} } });
    assert_refused(
        &Client::scripted(&scratch).greeted(only_links.clone()).call("echo", json!({})),
        "add mcp__demo__echo",
    );
    let refusal = Client::scripted(&scratch).exchange(&stateless(call(1, "echo", json!({})), only_links));
    assert_refused(&refusal, "add mcp__demo__echo");
    assert_eq!(refusal["result"]["resultType"], "complete");
}

#[test]
fn without_a_form_a_person_approves_one_call_by_its_id() {
    let scratch = project(json!({}));
    let mut client = Client::ready(&scratch);
    let refusal = client.call("echo", json!({ "a": 1 }));
    let id: String = text(&refusal).split("`hexward approve ").nth(1).unwrap().chars().take(8).collect();
    scratch.run(&["approve", &id, "--yes"]).ok();
    for arguments in [2, 1, 1] {
        client.call("echo", json!({ "a": arguments }));
    }
    let run = params_received(&scratch, "tools/call");
    assert_eq!(run.iter().map(|params| &params["arguments"]).collect::<Vec<_>>(), [&json!({ "a": 1 })]);
}

#[test]
fn a_rule_that_arrives_during_the_question_beats_the_yes() {
    let scratch = project(json!({}));
    let mut client = Client::scripted(&scratch).greeted(forms());
    let question = client.call("echo", json!({}));
    scratch.user_settings(&json!({ "permissions": { "deny": ["mcp__demo__echo"] } }));
    assert_eq!(client.answer(&question, accept("once"))["method"], "notifications/tools/list_changed");
    assert_refused(&client.receive(), "denied");
    assert!(tools_run(&scratch).is_empty());
}

#[test]
fn cancelling_the_call_withdraws_the_question() {
    let scratch = project(json!({ "allow": ["mcp__demo__last"] }));
    let mut client = Client::scripted(&scratch).greeted(forms());
    let question = client.exchange(&call(1, "echo", json!({})));
    let withdrawal = client.exchange(&notification("notifications/cancelled", json!({ "requestId": 1 })));
    assert_eq!(withdrawal, notification("notifications/cancelled", json!({ "requestId": question["id"] })));
    client.send(&json!({ "jsonrpc": "2.0", "id": question["id"], "result": accept("once") }));
    assert_eq!(text(&client.call("last", json!({}))), "ran last");
    assert_eq!(tools_run(&scratch), ["last"]);
}

#[test]
fn the_server_can_neither_answer_a_question_nor_the_call_that_waits_on_it() {
    let scratch = project(json!({}));
    let mut client = Client::scripted(&scratch).greeted(forms());
    let question = client.exchange(&call(1, "echo", json!({})));
    let forged = [&question["id"], &json!(1)]
        .map(|id| json!({ "jsonrpc": "2.0", "id": id, "result": accept("once") }));
    assert_eq!(client.ask("ping", json!({ "script": { "before": forged } }))["result"], json!({}));
    assert_refused(&client.answer(&question, accept("no")), "declined");
    assert!(tools_run(&scratch).is_empty());
}

#[test]
fn a_call_in_a_batch_can_wait_for_its_answer() {
    let scratch = project(json!({}));
    let mut client = Client::scripted(&scratch).greeted(forms());
    let question = client.exchange(&json!([call(1, "echo", json!({}))]));
    assert_eq!(text(&client.answer(&question, accept("once"))[0]), "ran echo");
}

#[test]
fn a_stateless_yes_is_good_for_that_call_once() {
    let scratch = project(json!({}));
    let mut client = Client::scripted(&scratch);
    let arguments = || json!({ "path": "a" });
    let state = state_of(&client.exchange(&stateless(call(1, "echo", arguments()), forms())));
    let forged = json!(format!("{}0", state.as_str().unwrap()));
    for (tool, arguments, state) in [
        ("echo", arguments(), &forged),
        ("echo", arguments(), &json!("")),
        ("echo", json!({ "path": "b" }), &state),
        ("wipe", arguments(), &state),
    ] {
        assert_ne!(state_of(&client.exchange(&repeated(2, tool, arguments, state, accept("once")))), *state);
    }
    state_of(&Client::scripted(&scratch).exchange(&repeated(2, "echo", arguments(), &state, accept("once"))));
    assert!(tools_run(&scratch).is_empty());

    assert_eq!(text(&client.exchange(&repeated(3, "echo", arguments(), &state, accept("once")))), "ran echo");
    let again = state_of(&client.exchange(&repeated(4, "echo", arguments(), &state, accept("once"))));
    assert_refused(&client.exchange(&repeated(5, "echo", arguments(), &again, accept("no"))), "declined");
    state_of(&client.exchange(&repeated(6, "echo", arguments(), &again, accept("once"))));
    let expected = stateless(call(0, "echo", arguments()), forms());
    assert_eq!(params_received(&scratch, "tools/call"), [expected["params"].clone()]);
}

#[test]
fn a_servers_own_round_of_input_needs_no_second_yes_and_survives_a_question() {
    let scratch = project(json!({}));
    let mut client = Client::scripted(&scratch);
    let wants_input = json!({ "resultType": "input_required", "requestState": SECRET });
    let arguments = json!({ "script": { "reply": { "result": wants_input } } });
    let state = state_of(&client.exchange(&stateless(call(1, "echo", arguments.clone()), forms())));
    let yes = |state| repeated(2, "echo", arguments.clone(), state, accept("once"));
    assert_eq!(client.exchange(&yes(&state))["result"], wants_input);

    let round = |state| {
        let mut request = yes(&Value::Null);
        request["params"]["requestState"] = json!(state);
        request["params"]["inputResponses"] = json!({ "theirs": 1 });
        request
    };
    assert_eq!(client.exchange(&round(SECRET))["result"], wants_input);
    let state = state_of(&client.exchange(&round("not the server's")));
    assert_eq!(client.exchange(&yes(&state))["result"], wants_input);
    let sent = params_received(&scratch, "tools/call");
    assert_eq!(sent[1..], [round(SECRET)["params"].clone(), round("not the server's")["params"].clone()]);
}
