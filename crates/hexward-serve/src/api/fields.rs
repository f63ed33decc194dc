//! Refusing a field that a route does not know, so that a misspelt one cannot go unheeded.
//!
//! The names come from the schema that documents the route. serde's own check fails on flattened structs, and each
//! new route would have to remember it.

use std::collections::BTreeMap;

use hexward_core::text::shortened;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::problem::Problem;

/// The fields of an object. One that holds objects of a known shape has their fields in turn.
#[derive(Default)]
pub(super) struct Fields(BTreeMap<String, Fields>);

impl Fields {
    pub(super) fn of<T: JsonSchema>() -> Self {
        let generator =
            SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut fields = Self::default();
        fields.gather(generator.into_root_schema_for::<T>().as_value());
        fields
    }

    fn gather(&mut self, schema: &Value) {
        for (name, inner) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            self.0.entry(name.clone()).or_default().gather(inner);
        }
        let alternatives =
            ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)?.as_array());
        alternatives.flatten().chain(schema.get("items")).for_each(|inner| self.gather(inner));
    }

    pub(super) fn check_query(&self, query: &str) -> Result<(), Problem> {
        let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
        names
            .find(|name| !self.0.contains_key(&**name))
            .map_or(Ok(()), |name| Err(self.unknown("query", "", &name)))
    }

    /// What is no JSON object passes here, and is refused when it is parsed.
    pub(super) fn check_body(&self, body: &[u8]) -> Result<(), Problem> {
        self.check_object(body, "")
    }

    fn check_object(&self, json: &[u8], within: &str) -> Result<(), Problem> {
        for (name, value) in serde_json::from_slice::<BTreeMap<String, &RawValue>>(json).unwrap_or_default() {
            let inner = self.0.get(&name).ok_or_else(|| self.unknown("body", within, &name))?;
            if !inner.0.is_empty() {
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
                items.iter().try_for_each(|item| {
                    inner.check_object(item.get().as_bytes(), &format!("{within}{name}."))
                })?;
            }
        }
        Ok(())
    }

    fn unknown(&self, part: &str, within: &str, name: &str) -> Problem {
        let field = format!("{within}{}", shortened(name, 100));
        let known: Vec<&str> = self.0.keys().map(String::as_str).collect();
        let advice = match known.as_slice() {
            [] => format!("this route takes no {part}"),
            known => format!("correct it or leave it out (there are: {})", known.join(", ")),
        };
        Problem::unknown_field(
            format!("the {part} has the unknown field `{field}`, so nothing was done; {advice}"),
            field,
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Outer {
        one: Option<Inner>,
        many: Vec<Inner>,
        free: Value,
        #[serde(flatten)]
        beside: Inner,
    }

    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Inner {
        size: u8,
    }

    #[test]
    fn fields_are_known_at_every_depth_that_has_a_shape() {
        let unknown = |body: Value| {
            let problem = Fields::of::<Outer>().check_body(body.to_string().as_bytes()).err();
            json!(problem).get("field").cloned()
        };
        assert_eq!(
            unknown(json!({ "size": 1, "one": { "size": 1 }, "many": [{}], "free": { "any": 1 } })),
            None
        );
        assert_eq!(unknown(json!({ "beside": {} })), Some(json!("beside")));
        assert_eq!(unknown(json!({ "one": { "sise": 1 } })), Some(json!("one.sise")));
        assert_eq!(unknown(json!({ "many": [{}, { "sise": 1 }] })), Some(json!("many.sise")));
    }
}
