//! What the guard writes to the audit log.

use hexward_core::call::ToolCall;
use hexward_core::permission::Decision;
use serde_json::{Map, Value, json};

use super::Answer;
use crate::audit::{Event, Layer};
use crate::settings::Notice;

pub(super) fn decision(decision: &Decision, original: Option<&ToolCall>, sandboxed: bool) -> Event {
    let (call, mut context) = (decision.call(), Map::with_capacity(16));
    let about = [
        ("kind", "decision".into()),
        ("tool", call.tool_name().into()),
        ("input", call.tool_input().clone()),
        ("cwd", decision.cwd().to_string_lossy().into()),
        ("sandboxed", sandboxed.into()),
    ];
    let original = original.map(|call| ("original_input", call.tool_input().clone()));
    context.extend(about.into_iter().chain(original).map(|(name, value)| (name.to_owned(), value)));
    if let Ok(Value::Object(fields)) = serde_json::to_value(decision) {
        context
            .extend(fields.into_iter().filter(|(name, _)| !matches!(name.as_str(), "action" | "classifier")));
    }
    Event::new(Layer::Permission, decision.action().as_str(), context.into())
}

pub(super) fn verdict(decision: &Decision) -> Option<Event> {
    let verdict = decision.verdict()?;
    let details = json!({ "confidence": verdict.confidence, "grounds": verdict.grounds });
    Some(Event::new(
        Layer::Classifier,
        verdict.class.to_string(),
        joined(about_call("classifier", decision.call()), details),
    ))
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
