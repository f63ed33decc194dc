//! What the guard writes to the audit log.

use std::borrow::Cow;

use hexward_core::call::ToolCall;
use hexward_core::permission::{Approver, ChainStep, Decision, Level, Mode};
use serde::Serialize;
use serde_json::{Value, json};

use super::Answer;
use crate::audit::{AuditLog, Event, Layer, Staged};
use crate::settings::Notice;

#[derive(Serialize)]
struct Decided<'a> {
    kind: &'static str,
    tool: &'a str,
    input: &'a Value,
    cwd: Cow<'a, str>,
    sandboxed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_input: Option<&'a Value>,
    level: Level,
    matched_rule: Option<&'a str>,
    source: Option<&'a str>,
    reason: &'a str,
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    approver: Option<Approver>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    suggested_rules: &'a [String],
    chain: &'a [ChainStep],
}

#[derive(Serialize)]
struct Classified<'a> {
    kind: &'static str,
    tool: &'a str,
    input: &'a Value,
    confidence: f64,
    grounds: &'a [String],
}

pub(super) fn decision(
    log: &AuditLog,
    decision: &Decision,
    original: Option<&ToolCall>,
    sandboxed: bool,
) -> Staged {
    let context = Decided {
        kind: "decision",
        tool: decision.call().tool_name(),
        input: decision.call().tool_input(),
        cwd: decision.cwd().to_string_lossy(),
        sandboxed: sandboxed && decision.call().is_shell(),
        original_input: original.map(ToolCall::tool_input),
        level: decision.level(),
        matched_rule: decision.matched_rule(),
        source: decision.source(),
        reason: decision.reason(),
        mode: decision.mode(),
        approver: decision.approver(),
        suggested_rules: decision.suggested_rules(),
        chain: decision.chain(),
    };
    log.prepare(Layer::Permission, decision.action().as_str(), &context)
}

pub(super) fn verdict(log: &AuditLog, decision: &Decision) -> Option<Staged> {
    let (verdict, call) = (decision.verdict()?, decision.call());
    let context = Classified {
        kind: "classifier",
        tool: call.tool_name(),
        input: call.tool_input(),
        confidence: verdict.confidence.into(),
        grounds: &verdict.grounds,
    };
    Some(log.prepare(Layer::Classifier, verdict.class.to_string(), &context))
}

pub(super) fn approval(decision: &Decision, answer: Answer) -> Event {
    let (action, by) = match answer {
        Answer::Once | Answer::Always => ("allow", json!({ "approver": "person" })),
        Answer::Host => ("allow", json!({ "approver": "host" })),
        Answer::No => ("deny", json!({ "refused_by": "person" })),
        Answer::Nobody => ("deny", json!({ "refused_by": "nobody_to_ask" })),
    };
    let saved = if answer == Answer::Always {
        json!({ "saved_rules": decision.suggested_rules() })
    } else {
        json!({})
    };
    Event::new(Layer::Permission, action, joined(joined(about_call("approval", decision.call()), by), saved))
}

pub(super) fn result(call: &ToolCall, output: &Value) -> Event {
    Event::new(Layer::Permission, "done", joined(about_call("result", call), json!({ "output": output })))
}

pub(super) fn settings(notice: &Notice) -> Event {
    let context =
        json!({ "kind": "settings", "file": notice.file().to_string_lossy(), "reason": notice.to_string() });
    Event::new(Layer::Settings, "changed", context)
}

fn about_call(kind: &str, call: &ToolCall) -> Value {
    json!({ "kind": kind, "tool": call.tool_name(), "input": call.tool_input() })
}

fn joined(mut fields: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (fields.as_object_mut(), more) {
        fields.extend(more);
    }
    fields
}
