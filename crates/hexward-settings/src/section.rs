//! The part of one settings file that a layer asks for.

use hexward_core::permission::Source;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::document::Document;
use crate::json::Part;
use crate::{SettingsError, json};

/// The value of one key in one file, after trust has been applied.
#[derive(Debug)]
pub struct Section<'a, T> {
    /// The value.
    pub value: T,
    path: &'a str,
    trusted: bool,
    pub(super) document: &'a Document,
}

impl<'a, T: DeserializeOwned> Section<'a, T> {
    pub(super) fn of(document: &'a Document, path: &'a str) -> Result<Option<Self>, SettingsError> {
        let (mut found, mut trusted) = (None, true);
        for entry in &document.entries {
            if let Some(below) = relative(entry.key.path, path) {
                *slot(found.get_or_insert(Value::Null), below) = entry.value.clone();
            } else if let Some(inner) = relative(path, entry.key.path) {
                found = inner.split('.').try_fold(&entry.value, |value, name| value.get(name)).cloned();
            } else {
                continue;
            }
            trusted &= entry.trusted;
        }
        let Some(found) = found else { return Ok(None) };
        let value = serde_path_to_error::deserialize(found).map_err(|error| {
            let below = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } => Some(Part::Key(key)),
                Segment::Seq { index } => Some(Part::Index(*index)),
                _ => None,
            });
            let inner = error.path().to_string();
            let dot = if inner.starts_with(['[', '.']) { "" } else { "." };
            let name = format!("{path}{dot}{}", inner.trim_start_matches('.'));
            let problem = error.inner().to_string().replace("a sequence", "a list in square brackets");
            document.error(
                json::keys(path).chain(below),
                format!("`{name}` cannot be used: {problem}; correct or remove it"),
            )
        })?;
        Ok(Some(Self { value, path, trusted, document }))
    }
}

impl<T> Section<'_, T> {
    /// The file, with its kind and anchor.
    pub fn source(&self) -> &Source {
        &self.document.source
    }

    /// False if the value is not vouched for, and so may only tighten.
    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// Whether the file no longer holds this, though its pinned version does. It may only tighten.
    pub fn is_superseded(&self) -> bool {
        self.document.superseded
    }

    /// An error at the key `below` this one (dotted, or empty). The message says what to do.
    pub fn error(&self, below: &str, message: impl Into<String>) -> SettingsError {
        self.document.error(json::keys(self.path).chain(json::keys(below)), message)
    }
}

/// `path` from `parent` on, if it is that key or lies below it.
fn relative<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(parent)?;
    rest.strip_prefix('.').or(rest.is_empty().then_some(rest))
}

fn slot<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').filter(|name| !name.is_empty()).fold(value, |value, name| {
        if !value.is_object() {
            *value = Value::Object(Map::new());
        }
        match value {
            Value::Object(object) => object.entry(name).or_insert(Value::Null),
            other => other,
        }
    })
}
