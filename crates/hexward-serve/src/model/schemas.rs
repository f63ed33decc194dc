//! The library's types in the OpenAPI document. A test holds real answers against these schemas.

use std::borrow::Cow;

use hexward::Decision;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

/// A decision, exactly as `hexward check --batch` prints it.
#[derive(Debug, Serialize)]
pub(crate) struct DecisionJson(pub(crate) Decision);
pub(crate) struct ActionName;
pub(crate) struct ModeName;

impl JsonSchema for DecisionJson {
    fn schema_name() -> Cow<'static, str> {
        "Decision".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let level = json_schema!({ "type": "integer", "minimum": 0, "maximum": 6 });
        let text_or_null = json_schema!({ "type": ["string", "null"] });
        let step = json_schema!({
            "type": "object",
            "required": ["level", "action", "matched_rule"],
            "properties": {
                "level": level,
                "action": generator.subschema_for::<Option<ActionName>>(),
                "matched_rule": text_or_null,
                "source": { "type": "string" },
                "reason": { "type": "string" },
            },
        });
        json_schema!({
            "type": "object",
            "required": ["action", "level", "matched_rule", "reason", "mode", "chain"],
            "properties": {
                "action": generator.subschema_for::<ActionName>(),
                "level": level,
                "matched_rule": text_or_null,
                "source": text_or_null,
                "reason": { "type": "string" },
                "mode": generator.subschema_for::<ModeName>(),
                "approver": { "type": "string" },
                "suggested_rules": { "type": "array", "items": { "type": "string" } },
                "classifier": { "type": "object" },
                "chain": { "type": "array", "minItems": 7, "maxItems": 7, "items": step },
            },
        })
    }
}

impl JsonSchema for ActionName {
    fn schema_name() -> Cow<'static, str> {
        "Action".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": ["allow", "ask", "deny"] })
    }
}

impl JsonSchema for ModeName {
    fn schema_name() -> Cow<'static, str> {
        "Mode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": ["plan", "dont_ask", "default", "accept_edits", "bypass_permissions", "accept_all"] })
    }
}
