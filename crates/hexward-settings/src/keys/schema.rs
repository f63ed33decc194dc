//! The JSON Schema of hexward's own settings files, made from the keys' types.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{Key, Role};

/// The schema, in the dialect of 2020-12. A key in `refined` takes the place of the declared one.
pub fn schema(refined: &[Key]) -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let mut schema = Schema::default();
    schema.insert("$schema".into(), generator.settings().meta_schema.as_deref().into());
    schema.insert("title".into(), "hexward settings".into());
    schema.ensure_object().extend(section("", refined, &mut generator));
    // Editors that derive from Visual Studio Code read these two.
    schema.insert("allowComments".into(), true.into());
    schema.insert("allowTrailingCommas".into(), true.into());
    schema.insert("$defs".into(), generator.take_definitions(false).into());
    RecursiveTransform(tidy).transform(&mut schema);
    schema.into()
}

/// The object that holds the keys below `parent`, which is empty or ends with a dot.
fn section(parent: &str, refined: &[Key], generator: &mut SchemaGenerator) -> Map<String, Value> {
    let mut properties = Map::new();
    for name in super::names_below(parent) {
        let path = format!("{parent}{name}");
        let key = refined.iter().find(|key| key.path == path).or_else(|| super::find(&path));
        properties.entry(name).or_insert_with(|| match key {
            Some(key) => described(key, generator).into(),
            None => section(&format!("{path}."), refined, generator).into(),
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

fn described(key: &Key, generator: &mut SchemaGenerator) -> Schema {
    let trust = match key.role {
        _ if key.personal => "It has no effect in a project's file.",
        Role::Grant | Role::Guard => "In a project's file it waits for `hexward trust`.",
        Role::Ranked => "In a project's file it can only tighten until `hexward trust`.",
        Role::Restriction | Role::Ignored => "",
    };
    let mut schema = (key.schema)(generator);
    schema.insert("description".into(), format!("{} {trust}", key.description).trim().into());
    if let Some(Value::Object(keywords)) = key.keywords.map(|keywords| keywords()) {
        schema.ensure_object().extend(keywords);
    }
    schema
}

/// Takes out what tells of Rust: an optional field is left out rather than `null`, and `uint32` is no format.
fn tidy(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove("format");
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_mut_slice() {
            let only = only.take();
            schema.insert("type".into(), only);
        }
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice.get("type").is_none_or(|name| name != "null"));
    }
}
