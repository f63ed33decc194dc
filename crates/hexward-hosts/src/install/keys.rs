//! Changes single keys in the text of a host's JSON settings and changes them back, leaving the rest as written.

use std::fs;
use std::path::Path;

use hexward_settings::JSON_SYNTAX;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstRootNode};
use serde_json::Value;

use super::document::input;

/// The names of the objects around a key, and its own.
pub(crate) type Key<'a> = (&'a [&'a str], &'a str);

/// The settings, which may have comments and trailing commas.
pub(crate) fn value(text: &str) -> Result<Value, String> {
    Ok(parse(text)?.0.to_serde_value().unwrap_or_default())
}

/// The settings in a file. Null for one that its host would not use either.
pub(crate) fn read(file: &Path) -> Value {
    let text = file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
    text.and_then(|text| value(&text).ok()).unwrap_or_default()
}

/// What stands under the key.
pub(crate) fn get(text: &str, (around, name): Key<'_>) -> Result<Option<Value>, String> {
    let settings = value(text)?;
    Ok(around.iter().chain([&name]).try_fold(&settings, |object, name| object.get(name)).cloned())
}

/// `text` with this value under the key, or without the key.
pub(crate) fn set(text: &str, key: Key<'_>, new: Option<&Value>) -> Result<String, String> {
    if get(text, key)?.as_ref() == new {
        return Ok(text.to_owned());
    }
    let ((root, top), (around, name)) = (parse(text)?, key);
    let object = around.iter().try_fold(top, |object, name| {
        object.object_value_or_create(name).ok_or(format!("`{name}` is not an object"))
    })?;
    match (object.get(name), new) {
        (Some(old), Some(new)) => old.set_value(input(new)),
        (Some(old), None) => old.remove(),
        (None, Some(new)) => drop(object.append(name, input(new))),
        (None, None) => {}
    }
    let text = root.to_string();
    // Of two keys with one name the editor finds the first, and the host the last.
    if get(&text, key)?.as_ref() != new {
        return Err(format!("`{name}` occurs twice in it"));
    }
    Ok(text)
}

fn parse(text: &str) -> Result<(CstRootNode, CstObject), String> {
    let options = ParseOptions { allow_comments: true, allow_trailing_commas: true, ..JSON_SYNTAX };
    super::document::parse_with(text, &options)
}
