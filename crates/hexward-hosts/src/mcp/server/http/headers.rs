//! The user's headers, and those in which the stateless revision mirrors a request's body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hexward::Places;
use hexward_core::text::{printable, shortened};
use serde_json::Value;
use ureq::http::{HeaderName, HeaderValue};

use crate::error::Error;
use crate::mcp::wire::{CALL, Message};

pub const REVISION: &str = "mcp-protocol-version";

const ANNOTATION: &str = "x-mcp-header";

/// Reads `Name: value`, where `${VARIABLE}` keeps a token out of the list of processes.
pub fn given(header: &str, places: &Places) -> Result<(HeaderName, HeaderValue), Error> {
    let malformed = || Error::input("a header is written as `Name: value`, on one line");
    let (name, mut rest) = header.split_once(':').ok_or_else(malformed)?;
    let mut value = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        let (variable, after) = after.split_once('}').ok_or_else(malformed)?;
        let unset = || Error::input(format!("a header needs the variable {}; set it", printable(variable)));
        value.extend([before, places.var(variable).and_then(|text| text.to_str()).ok_or_else(unset)?]);
        rest = after;
    }
    let mut value = HeaderValue::try_from((value + rest).trim()).map_err(|_| malformed())?;
    value.set_sensitive(true);
    Ok((name.trim().parse().map_err(|_| malformed())?, value))
}

/// They are taken from the message as it is sent, so that they cannot name another call than was judged.
pub fn mirrored(message: &Message, revision: &str, definition: Option<&Value>) -> Vec<(String, String)> {
    let method = message.method().unwrap_or_default();
    let subject = match method {
        CALL | "prompts/get" => message.param("name"),
        "resources/read" => message.param("uri"),
        _ if method.starts_with("tasks/") => message.param("taskId"),
        _ => None,
    };
    let mut headers =
        vec![(REVISION.to_owned(), encoded(revision)), ("mcp-method".to_owned(), encoded(method))];
    headers.extend(subject.and_then(Value::as_str).map(|subject| ("mcp-name".to_owned(), encoded(subject))));
    for (name, path) in definition.and_then(|definition| annotations(definition).ok()).unwrap_or_default() {
        let argument = path.iter().fold(message.param("arguments"), |value, key| value?.get(key));
        let text = match argument {
            Some(Value::String(text)) => encoded(text),
            Some(plain @ (Value::Number(_) | Value::Bool(_))) => plain.to_string(),
            _ => continue,
        };
        headers.push((format!("mcp-param-{name}"), text));
    }
    headers
}

fn encoded(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    if is_plain && !looks_encoded { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) }
}

/// Each header that a tool's schema asks for, with the path of its argument; or what is wrong with one.
pub fn annotations(definition: &Value) -> Result<Vec<(HeaderName, Vec<&str>)>, String> {
    let mut found: Vec<(HeaderName, Vec<&str>)> = Vec::new();
    // The path is `None` below anything but `properties`.
    let mut pending: Vec<_> =
        definition.get("inputSchema").map(|schema| (schema, Some(vec![]))).into_iter().collect();
    while let Some((schema, path)) = pending.pop() {
        pending.extend(schema.as_array().into_iter().flatten().map(|item| (item, None)));
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let below =
                        |key| path.as_ref().map(|path: &Vec<&str>| [path.as_slice(), &[key]].concat());
                    pending.extend(properties.iter().map(|(key, property)| (property, below(key.as_str()))));
                }
                (ANNOTATION, _) => {
                    let fault =
                        |what| format!("its {ANNOTATION} {} {what}", shortened(&value.to_string(), 60));
                    let name = value.as_str().and_then(|name| name.parse::<HeaderName>().ok());
                    let name = name.ok_or_else(|| fault("is not a header's name"))?;
                    let path = path.clone().filter(|_| is_primitive(schema));
                    let path =
                        path.ok_or_else(|| fault("is not on a string, integer or boolean property"))?;
                    if found.iter().any(|(other, _)| *other == name) {
                        return Err(fault("is used twice"));
                    }
                    found.push((name, path));
                }
                ("default" | "const" | "enum" | "examples", _) => {}
                _ => pending.push((value, None)),
            }
        }
    }
    Ok(found)
}

fn is_primitive(schema: &Value) -> bool {
    let fits = |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean" | "null"));
    schema
        .get("type")
        .is_some_and(|kind| kind.as_array().map_or_else(|| fits(kind), |kinds| kinds.iter().all(fits)))
}
