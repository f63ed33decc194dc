//! `server-filesystem` and `server-everything`.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use super::{modules, node_project, script_of};
use crate::harness::*;

/// Puts `server-everything` on a free port of loopback, and prints it.
const ON_LOOPBACK: &str = "const { Server } = require('net'), listen = Server.prototype.listen;
Server.prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => console.log(`${this.address().port}`)) };";

fn calls(calls: &[(&str, Value)]) -> Vec<(&'static str, Value)> {
    calls
        .iter()
        .map(|(name, arguments)| ("tools/call", json!({ "name": name, "arguments": arguments })))
        .collect()
}

#[track_caller]
fn assert_alike(direct: &mut Client, gated: &mut Client, requests: &[(&str, Value)]) {
    for (method, params) in requests {
        assert_eq!(
            gated.ask(method, params.clone()),
            direct.ask(method, params.clone()),
            "{method} {params}"
        );
    }
}

fn tool_names(client: &mut Client) -> Vec<Value> {
    client.ask("tools/list", json!({}))["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].clone())
        .collect()
}

#[test]
#[ignore = "needs node and the MCP servers; run scripts/test-services"]
fn filesystem_answers_as_it_does_directly_but_for_denies_and_secrets() {
    let scratch = node_project(json!({ "allow": ["mcp__demo"] }));
    scratch.write("notes.txt", "größe\n");
    scratch.write("token.txt", SECRET);
    scratch.write("dot.png", [0x89, b'P', b'N', b'G', 0xff, 0]);
    let server = script_of("filesystem");
    let mut direct = Client::of(scratch.command("node").args([&server, "."])).greeted(json!({}));
    let mut gated = Client::gateway(&scratch, &["--", "node", &server, "."]).greeted(json!({}));
    let path = |name| json!({ "path": scratch.path(name) });
    assert_alike(&mut direct, &mut gated, &[("tools/list", json!({})), ("prompts/list", json!({}))]);
    let requests = calls(&[
        ("read_text_file", path("notes.txt")),
        ("read_media_file", path("dot.png")),
        ("list_directory", path(".")),
        ("write_file", json!({ "path": scratch.path("new.txt"), "content": "x" })),
        ("read_text_file", path("{H}/.gitconfig")),
        ("read_text_file", json!({})),
        ("no_such_tool", json!({})),
    ]);
    assert_alike(&mut direct, &mut gated, &requests);

    assert_eq!(text(&direct.call("read_text_file", path("token.txt"))), SECRET);
    let read = gated.call("read_text_file", path("token.txt"));
    assert_eq!(
        (text(&read), &read["result"]["structuredContent"]["content"]),
        ("[REDACTED]", &json!("[REDACTED]"))
    );

    scratch.user_settings(
        &json!({ "permissions": { "allow": ["mcp__demo"], "deny": ["mcp__demo__write_file"] } }),
    );
    let mut offered = tool_names(&mut direct);
    offered.retain(|name| name != "write_file");
    assert_eq!(tool_names(&mut gated), offered);
    assert_refused(
        &gated.call("write_file", json!({ "path": scratch.path("new.txt"), "content": "y" })),
        "denied",
    );
    assert_eq!(scratch.read("new.txt"), "x");
    gated.close();
    scratch.run(&["audit", "verify"]).ok();
}

#[test]
#[ignore = "needs node and the MCP servers; run scripts/test-services"]
fn filesystem_in_the_sandbox_cannot_read_a_denied_file() {
    let scratch = node_project(json!({ "allow": ["mcp__demo"], "deny": ["Read(.env)"] }));
    scratch.write(".env", "private");
    scratch.write("notes.txt", "public");
    let (server, modules) = (script_of("filesystem"), modules());
    let read = |flags: &[&str], name| {
        let mut client =
            Client::gateway(&scratch, &[flags, &["--", "node", &server, "."]].concat()).greeted(json!({}));
        client.call("read_text_file", json!({ "path": scratch.path(name) }))
    };
    let confined = ["--sandbox", "--read", modules.to_str().unwrap()];
    assert_eq!(text(&read(&[], ".env")), "private");
    assert_eq!(text(&read(&confined, "notes.txt")), "public");
    assert_eq!(text(&read(&confined, ".env")), "");
}

fn everything_is_alike(scratch: &Scratch, gateway: &[&str]) {
    let capabilities = json!({ "elicitation": {}, "sampling": {} });
    let mut direct =
        Client::of(scratch.command("node").arg(script_of("everything"))).greeted(capabilities.clone());
    let mut gated = Client::gateway(scratch, gateway);
    // Claude Code and Codex open so, and fall back on the error.
    assert!(
        gated.exchange(&stateless(request(1, "server/discover", json!({})), json!({})))["error"].is_object()
    );
    let mut gated = gated.greeted(capabilities);
    let reference = json!({ "type": "ref/prompt", "name": "completable-prompt" });
    let requests = [
        ("ping", json!({})),
        ("tools/list", json!({})),
        ("prompts/list", json!({})),
        ("prompts/get", json!({ "name": "args-prompt", "arguments": { "city": "Oslo" } })),
        (
            "completion/complete",
            json!({ "ref": reference, "argument": { "name": "department", "value": "E" } }),
        ),
        ("resources/list", json!({})),
        ("resources/templates/list", json!({})),
        ("resources/read", json!({ "uri": "demo://resource/static/document/features.md" })),
        ("logging/setLevel", json!({ "level": "error" })),
        ("no/such/method", json!({})),
    ];
    assert_alike(&mut direct, &mut gated, &requests);
    let requests = calls(&[
        ("echo", json!({ "message": "größe\n" })),
        ("get-sum", json!({ "a": 0.1, "b": 2 })),
        ("get-sum", json!({ "a": "wrong" })),
        ("get-tiny-image", json!({})),
        ("get-annotated-message", json!({ "messageType": "error", "includeImage": true })),
        ("get-resource-links", json!({ "count": 3 })),
        ("get-structured-content", json!({ "location": "Chicago" })),
        ("trigger-long-running-operation", json!({ "duration": 0.1, "steps": 2 })),
    ]);
    assert_alike(&mut direct, &mut gated, &requests);

    let sampled = json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "hi" } });
    for (tool, answer) in [
        ("trigger-sampling-request", sampled),
        ("trigger-elicitation-request", json!({ "action": "decline" })),
    ] {
        let [direct, gated] = [&mut direct, &mut gated].map(|client| {
            let question = client.call(tool, json!({ "prompt": "hello" }));
            (client.answer(&question, answer.clone()), question["params"].clone())
        });
        assert_eq!(gated, direct);
    }

    assert_eq!(text(&gated.call("echo", json!({ "message": SECRET }))), "Echo: [REDACTED]");
    let research = json!({ "name": "simulate-research-query", "arguments": { "topic": SECRET }, "task": {} });
    let task = gated.ask("tools/call", research)["result"]["task"]["taskId"].clone();
    let report = gated.ask("tasks/result", json!({ "taskId": task }));
    assert!(text(&report).contains("[REDACTED]") && !report.to_string().contains(SECRET), "{report}");
    gated.close();
    assert!(logged(scratch, "result").contains(&"done mcp__demo__simulate-research-query".to_owned()));
}

#[test]
#[ignore = "needs node and the MCP servers; run scripts/test-services"]
fn everything_on_stdio() {
    everything_is_alike(
        &node_project(json!({ "allow": ["mcp__demo"] })),
        &["--", "node", &script_of("everything")],
    );
}

#[test]
#[ignore = "needs node and the MCP servers; run scripts/test-services"]
fn everything_over_http() {
    let scratch = node_project(json!({ "allow": ["mcp__demo"] }));
    let mut node = scratch.command("node");
    node.arg("--require").arg(scratch.write("loopback.cjs", ON_LOOPBACK));
    let (_server, url) = Running::http(node.args([&script_of("everything"), "streamableHttp"]));
    everything_is_alike(&scratch, &["--url", &url]);
}
