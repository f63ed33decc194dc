//! What the guard writes to the audit log, beside decisions.

use hexward_audit::{Event, Layer};
use hexward_core::call::ToolCall;
use hexward_settings::Notice;
use serde_json::{Value, json};

pub(super) fn result(call: &ToolCall, output: &Value) -> Event {
    let context =
        json!({ "kind": "result", "tool": call.tool_name(), "input": call.tool_input(), "output": output });
    Event::new(Layer::Permission, "done", context)
}

pub(super) fn settings(notice: &Notice) -> Event {
    let context =
        json!({ "kind": "settings", "file": notice.file().to_string_lossy(), "reason": notice.to_string() });
    Event::new(Layer::Settings, "changed", context)
}
