//! The JSON Schema of hexward's own settings files.
//!
//! Which keys there are, and what trust makes of each, comes from the layers' `KEYS`. `values.json` says what
//! each may hold.

use hexward_settings::keys;
use hexward_settings::keys::{Key, Role};
use serde_json::{Map, Value, json};

use crate::hooks::Event;

/// The schema, in the dialect of 2020-12.
pub fn schema() -> Value {
    let values = values();
    let mut schema = Map::new();
    schema.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
    schema.insert("title".into(), "hexward settings".into());
    schema.extend(section("", &values));
    // Editors that derive from Visual Studio Code read these two.
    schema.insert("allowComments".into(), true.into());
    schema.insert("allowTrailingCommas".into(), true.into());
    schema.insert("$defs".into(), values.get("$defs").cloned().unwrap_or_default());
    schema.into()
}

fn values() -> Value {
    serde_json::from_str(include_str!("values.json")).unwrap_or_default()
}

/// The object that holds the keys below `parent`, which is empty or ends with a dot.
fn section(parent: &str, values: &Value) -> Map<String, Value> {
    let mut properties = Map::new();
    for name in keys::names_below(parent) {
        let path = format!("{parent}{name}");
        properties.entry(name).or_insert_with(|| match keys::find(&path) {
            Some(key) => described(key, values).into(),
            None => section(&format!("{path}."), values).into(),
        });
    }
    let remarks = json!({ "^[/_$#]": {} });
    [
        ("type", "object".into()),
        ("properties", properties.into()),
        ("patternProperties", remarks),
        ("additionalProperties", false.into()),
    ]
    .into_iter()
    .map(|(name, value)| (name.to_owned(), value))
    .collect()
}

fn described(key: &Key, values: &Value) -> Map<String, Value> {
    let written = values.get("keys").and_then(|keys| keys.get(key.path)?.as_object());
    let mut value = written.cloned().unwrap_or_default();
    let trust = match key.role {
        Role::Ignored if key.path == "$schema" => "Where editors find this schema.",
        Role::Ignored if key.path == "version" => {
            "The format of this file, which is 1 unless it says otherwise."
        }
        Role::Ignored => "Claude Code's; it has no effect.",
        _ if key.personal => "It has no effect in a project's file.",
        Role::Grant | Role::Guard => "In a project's file it waits for `hexward trust`.",
        Role::Ranked => "In a project's file it can only tighten until `hexward trust`.",
        Role::Restriction => "",
    };
    let meaning = value.get("description").and_then(Value::as_str).unwrap_or_default();
    value.insert("description".into(), format!("{meaning} {trust}").trim().into());
    if key.path == "hooks" {
        let groups = json!({ "type": "array", "items": { "$ref": "#/$defs/hookGroup" } });
        value.insert(
            "properties".into(),
            Event::ALL.iter().map(|event| (event.name(), groups.clone())).collect(),
        );
    }
    value
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_key_is_described_and_nothing_else_is() {
        let values = values();
        let described: BTreeSet<_> = values["keys"].as_object().unwrap().keys().map(String::as_str).collect();
        let read = keys::all().filter(|key| key.role != Role::Ignored).map(|key| key.path).collect();
        let strays: Vec<_> = described.symmetric_difference(&read).collect();
        assert!(strays.is_empty(), "in only one of values.json and the layers' KEYS: {strays:?}");
    }
}
