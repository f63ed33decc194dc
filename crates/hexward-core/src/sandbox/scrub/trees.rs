//! Settings that are written as a tree.

use std::ops::Range;

use roxmltree::{Document, Node};
use serde_json::Value;

use super::{is_secret, names_proxy};

/// Branches that hold logins under a name that does not say so.
const LOGINS: &[&str] = &["http-basic", "clientCertificates"];
/// No real settings have more.
const MOST_ELEMENTS: u32 = 10_000;

fn is_unwanted(key: &str, value: &str) -> bool {
    LOGINS.contains(&key) || names_proxy(key) || is_secret(key, value)
}

pub(super) fn json(text: &str) -> Option<String> {
    let mut whole: Value = serde_json::from_str(text).ok()?;
    let mut pending = vec![&mut whole];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, value| !is_unwanted(key, value.as_str().unwrap_or_default()));
                pending.extend(fields.values_mut());
            }
            Value::Array(items) => {
                items.retain(|item| !is_unwanted("", item.as_str().unwrap_or_default()));
                pending.extend(items);
            }
            _ => {}
        }
    }
    Some(whole.to_string())
}

pub(super) fn xml(text: &str) -> Option<String> {
    let options = roxmltree::ParsingOptions { nodes_limit: MOST_ELEMENTS, ..Default::default() };
    let document = Document::parse_with_options(text, options).ok()?;
    let (mut clean, mut done) = (String::new(), 0);
    for Range { start, end } in document.descendants().filter(goes).map(|node| node.range()) {
        // What lies in a branch that has gone begins before `done`.
        clean.push_str(text.get(done..start).unwrap_or_default());
        done = done.max(end);
    }
    Some(clean + text.get(done..)?)
}

fn goes(node: &Node) -> bool {
    if !node.is_element() {
        return node.is_comment();
    }
    let child = |name: &str| node.children().find(|child| child.has_tag_name(name))?.text();
    // NuGet names a setting in an attribute, and Maven a header in a child.
    let pair =
        node.attribute("key").zip(node.attribute("value")).or_else(|| child("name").zip(child("value")));
    is_unwanted(node.tag_name().name(), node.text().unwrap_or_default())
        || pair.is_some_and(|(key, value)| is_unwanted(key, value))
        || node.attributes().any(|it| it.name() != "key" && is_secret(it.name(), it.value()))
}
