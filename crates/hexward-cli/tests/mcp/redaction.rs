//! Whatever else a server says is redacted too, and its ids, cursors and files stay exact.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::*;

/// An id or cursor that has a token's shape.
const OPAQUE: &str = concat!("eyJ", "vZmZzZXQiOjEwMH0.eyJwYWdlIjoyfQ.c2lnbmF0dXJl");
/// Base64 in which a token's shape stands by chance.
const IMAGE: &str = concat!("//8/", "AKIA", "Q3EGRZ7XK2MWB5TD", "/w==");

fn cleaned(value: &Value) -> Value {
    let text = value.to_string().replace(&STANDARD.encode(SECRET), &STANDARD.encode("[REDACTED]"));
    serde_json::from_str(&text.replace(SECRET, "[REDACTED]")).unwrap()
}

fn messages() -> Value {
    json!([
        { "role": "user", "content": { "type": "text", "text": SECRET } },
        { "role": "user", "content": { "type": "image", "data": IMAGE } },
        { "role": "user", "content": { "type": "resource", "resource": { "uri": "a:b", "blob": IMAGE } } },
    ])
}

#[test]
fn every_response_is_redacted() {
    let scratch = open_project();
    let mut client = Client::ready(&scratch);
    let icons = json!([{ "src": format!("data:image/png;base64,{IMAGE}") }]);
    let listed = json!([{ "name": "echo", "description": SECRET, "icons": icons }]);
    let contents = json!([
        { "uri": "a:b", "text": SECRET },
        { "uri": "a:c", "blob": IMAGE },
        { "uri": "a:d", "blob": STANDARD.encode(SECRET) },
        { "uri": "a:e", "blob": STANDARD.encode(format!("name\0\0\0{SECRET}")) },
    ]);
    for (method, result) in [
        ("initialize", json!({ "instructions": SECRET })),
        ("resources/read", json!({ "contents": contents })),
        ("resources/list", json!({ "resources": listed, "nextCursor": OPAQUE })),
        ("resources/templates/list", json!({ "resourceTemplates": listed, "nextCursor": OPAQUE })),
        ("prompts/list", json!({ "prompts": listed, "nextCursor": OPAQUE })),
        ("tools/list", json!({ "tools": listed, "nextCursor": OPAQUE })),
        ("prompts/get", json!({ "description": SECRET, "messages": messages() })),
        ("completion/complete", json!({ "completion": { "values": [SECRET] } })),
        ("tasks/get", json!({ "taskId": OPAQUE, "_meta": { "note": SECRET } })),
        ("of/its/own", json!({ "anything": SECRET })),
    ] {
        let response = client.ask(method, json!({ "script": { "reply": { "result": result } } }));
        assert_eq!(response["result"], cleaned(&result), "{method}");
        let error = json!({ "code": -32002, "message": SECRET, "data": { "why": SECRET } });
        let response = client.ask(method, json!({ "script": { "reply": { "error": error } } }));
        assert_eq!(response["error"], cleaned(&error), "{method}");
    }
}

#[test]
fn the_servers_requests_and_notifications_are_redacted() {
    let scratch = open_project();
    let mut client = Client::ready(&scratch);
    let sign_in = format!("https://login.test/?state={OPAQUE}");
    for sent in [
        request(OPAQUE, "sampling/createMessage", json!({ "messages": messages(), "systemPrompt": SECRET })),
        request(2, "elicitation/create", json!({ "mode": "url", "url": sign_in, "message": SECRET })),
        notification("notifications/message", json!({ "level": "info", "data": { "url": SECRET } })),
        notification("notifications/progress", json!({ "progressToken": OPAQUE, "message": SECRET })),
        notification("notifications/cancelled", json!({ "requestId": OPAQUE, "reason": SECRET })),
    ] {
        let ping = request(1, "ping", json!({ "script": { "before": [sent] } }));
        assert_eq!(client.exchange(&ping), cleaned(&sent));
        assert_eq!(client.receive()["id"], 1);
    }
}

#[test]
fn sampling_in_a_round_of_input_is_redacted() {
    let scratch = open_project();
    let sampling = json!({ "method": "sampling/createMessage", "params": { "messages": messages() } });
    let result = json!({ "resultType": "input_required", "requestState": OPAQUE, "inputRequests": { OPAQUE: sampling } });
    let response = Client::ready(&scratch).play(json!({ "reply": { "result": result } }));
    assert_eq!(response["result"], cleaned(&result));
}

#[test]
fn a_resource_with_a_password_in_its_address_can_still_be_read() {
    let scratch = open_project();
    let mut client = Client::ready(&scratch);
    let real = ["db://app:first-word@db.test/a", "db://app:second-word@db.test/a"];
    let result = json!({ "resources": real.map(|uri| json!({ "uri": uri })) });
    let listed = client.ask("resources/list", json!({ "script": { "reply": { "result": result } } }));
    assert!(!listed.to_string().contains("-word"), "{listed}");
    for resource in listed["result"]["resources"].as_array().unwrap() {
        client.ask("resources/read", resource.clone());
    }
    assert_eq!(params_received(&scratch, "resources/read"), real.map(|uri| json!({ "uri": uri })));
}
