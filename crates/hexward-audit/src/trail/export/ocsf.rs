//! The Open Cybersecurity Schema Framework, 1.6.0. An alert is a Detection Finding; every other record is an API
//! Activity with the Security Control profile, since a tool call is a request that a control lets pass or not.

use serde_json::{Value, json};

use crate::Record;
use crate::chain::escape_where;

const VERSION: &str = "1.6.0";
const OTHER: u32 = 99;

pub(super) fn line(record: &Record, host: &str) -> String {
    let mut event = if record.is_alert() { finding(record) } else { activity(record, host) };
    let actor = record.actor();
    let common = json!({
        "time": record.time.as_millisecond(),
        "message": record.subject(),
        "actor": {
            "user": {"name": actor.user(), "uid": actor.uid().map(|uid| uid.to_string())},
            "session": {"uid": record.session_id(), "credential_uid": actor.token()},
            "app_name": actor.agent(),
        },
        "metadata": {
            "version": VERSION,
            "product": {"name": "hexward", "vendor_name": "hexward", "version": env!("CARGO_PKG_VERSION")},
            "profiles": ["host", "security_control"],
            "uid": record.hash(),
            "correlation_uid": record.session_id(),
            "sequence": record.seq(),
            "log_name": record.layer(),
            "event_code": record.kind(),
            "original_time": record.timestamp(),
            "tenant_uid": actor.tenant(),
        },
    });
    if let (Some(fields), Value::Object(common)) = (event.as_object_mut(), common) {
        fields.extend(common);
    }
    drop_nulls(&mut event);
    if let Some(fields) = event.as_object_mut() {
        fields.insert(
            "unmapped".to_owned(),
            json!({"decision": record.decision(), "context": record.context()}),
        );
    }
    escape_where(&event.to_string(), |_| true).into_owned()
}

fn activity(record: &Record, host: &str) -> Value {
    let (activity_id, activity) = match record.tool() {
        Some("Read" | "Glob" | "Grep" | "WebFetch" | "WebSearch") => (2, "Read"),
        Some("Write") => (1, "Create"),
        Some("Edit" | "MultiEdit" | "NotebookEdit") => (3, "Update"),
        _ => (OTHER, record.tool().unwrap_or(record.kind())),
    };
    let ((action_id, action), (disposition_id, disposition), (severity_id, severity)) =
        match record.decision() {
            "allow" if record.approver() == Some("person") => {
                ((1, "Allowed"), (8, "Approved"), (1, "Informational"))
            }
            "allow" => ((1, "Allowed"), (1, "Allowed"), (1, "Informational")),
            "ask" => ((OTHER, "Asked"), (23, "Challenge"), (2, "Low")),
            "deny" => ((2, "Denied"), (2, "Blocked"), (3, "Medium")),
            _ => ((3, "Observed"), (17, "Logged"), (1, "Informational")),
        };
    json!({
        "category_uid": 6, "category_name": "Application Activity",
        "class_uid": 6003, "class_name": "API Activity",
        "activity_id": activity_id, "activity_name": activity, "type_uid": 600_300 + activity_id,
        "severity_id": severity_id, "severity": severity,
        "action_id": action_id, "action": action,
        "disposition_id": disposition_id, "disposition": disposition,
        "status_detail": record.text("reason"),
        "policy": record.rule().map(|rule| json!({"name": rule, "desc": record.text("source")})),
        "api": {"operation": record.tool().unwrap_or(record.kind()), "service": {"name": record.layer()}},
        "src_endpoint": {"name": host},
        "dst_endpoint": record.text("host").map(|name| json!({"name": name, "port": record.number("port")})),
    })
}

fn finding(record: &Record) -> Value {
    let kind = record.text("alert").unwrap_or("alert");
    json!({
        "category_uid": 2, "category_name": "Findings",
        "class_uid": 2004, "class_name": "Detection Finding",
        "activity_id": 1, "activity_name": "Create", "type_uid": 200_401,
        "severity_id": 4, "severity": "High",
        "is_alert": true,
        "finding_info": {"uid": record.hash(), "title": kind.replace('_', " "), "types": [kind], "desc": record.text("message")},
    })
}

/// The schema has absent attributes, but no null ones.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
