//! JSON as people save it: UTF-8 or UTF-16, comments, trailing commas.

use std::path::Path;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Map, Value};

use crate::SettingsError;

/// What hexward reads as JSON, in its own files and in those of hosts.
pub const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn decode(file: &Path, bytes: &[u8]) -> Result<String, SettingsError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|character| character == '\0' || (malformed && character == '\u{fffd}')) {
        let message = "this is neither UTF-8 nor UTF-16 with a byte order mark; save the file as UTF-8";
        return Err(SettingsError::new(file, Some(line_at(&text, at)), message));
    }
    // A line comment would otherwise run on over a lone carriage return, and swallow the rules after it.
    Ok(if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") })
}

/// The file's top object. A file with nothing in it has an empty one.
pub(super) fn parse(file: &Path, text: &str) -> Result<Map<String, Value>, SettingsError> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX).map_err(|error| {
        let message = format!(
            "this is not JSON: {} (column {}); mend it there or just before",
            error.kind(),
            error.column_display()
        );
        SettingsError::new(file, Some(error.line_display()), message)
    })?;
    match parsed.value.map(converted) {
        None => Ok(Map::new()),
        Some(Value::Object(top)) => Ok(top),
        Some(_) => Err(SettingsError::new(file, Some(1), "settings are one JSON object; begin with `{`")),
    }
}

fn converted(value: ast::Value<'_>) -> Value {
    let ast::Value::Object(object) = value else { return value.into() };
    let mut map = Map::new();
    for property in object.properties {
        add(&mut map, property.name.into_string(), converted(property.value));
    }
    Value::Object(map)
}

/// A key that stands twice adds up, so that pasting in a second `deny` list does not drop the first.
fn add(map: &mut Map<String, Value>, name: String, value: Value) {
    match (map.get_mut(&name), value) {
        (Some(Value::Array(earlier)), Value::Array(more)) => earlier.extend(more),
        (Some(Value::Object(earlier)), Value::Object(more)) => {
            more.into_iter().for_each(|(name, value)| add(earlier, name, value))
        }
        (_, value) => drop(map.insert(name, value)),
    }
}

/// One step from a value to a part of it.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Key(&'a str),
    Index(usize),
    /// The element of a list that equals this.
    Element(&'a Value),
}

pub(super) fn keys(path: &str) -> impl Iterator<Item = Part<'_>> {
    path.split('.').map(Part::Key)
}

/// The line of the part, or of the nearest one above it. Only faults pay for this second parse.
pub(super) fn line_of<'a>(text: &str, path: impl IntoIterator<Item = Part<'a>>) -> Option<usize> {
    let top = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX).ok()?.value?;
    let (mut value, mut start) = (&top, top.start());
    for part in path {
        let next = match (value, part) {
            (ast::Value::Object(object), Part::Key(name)) => {
                object.get(name).map(|found| (&found.value, found.start()))
            }
            (ast::Value::Array(list), Part::Index(at)) => {
                list.elements.get(at).map(|found| (found, found.start()))
            }
            (ast::Value::Array(list), Part::Element(wanted)) => list
                .elements
                .iter()
                .find(|found| converted((*found).clone()) == *wanted)
                .map(|found| (found, found.start())),
            _ => None,
        };
        let Some((next, next_start)) = next else { break };
        (value, start) = (next, next_start);
    }
    Some(line_at(text, start))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
