//! An HTTP request, and what could make a server read it differently.

use std::borrow::Cow;

use serde::Deserialize;
use url::form_urlencoded;

/// By this field of a query or body, web frameworks let a request name another method.
const METHOD_FIELD: &str = "_method";

/// An HTTP request, as far as rules look at it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// As it was sent.
    pub method: &'a str,
    /// The path and the query, still encoded.
    pub target: &'a str,
    /// In lower case, without parameters.
    pub content_type: &'a str,
    /// None if it was not read: it is large, compressed or git's.
    pub body: Option<&'a [u8]>,
}

impl<'a> Request<'a> {
    /// A `GET` of this path and query.
    pub fn get(target: &'a str) -> Self {
        Self { method: "GET", target, content_type: "", body: Some(&[]) }
    }

    /// Whether rules look into a `POST`'s body of this type.
    pub fn has_fields(content_type: &str) -> bool {
        content_type.is_empty() || content_type.contains("json") || is_form(content_type)
    }

    /// The path, still encoded.
    pub fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    pub(super) fn query(&self) -> &'a str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }

    /// The query's value of this name, if there is exactly one.
    pub(super) fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut named =
            fields(self.query().as_bytes()).filter(|(key, _)| key.split('[').next() == Some(name));
        let (only, other) = (named.next()?, named.next());
        (other.is_none() && !self.query().contains(';')).then_some(only.1)
    }

    pub(super) fn is_get(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// What could make a server take it for another request than it seems.
    pub(super) fn ambiguity(&self) -> Option<&'static str> {
        // PHP reads a dot in a field's name as an underscore, and Rack drops brackets around it.
        let names_method = |text: &[u8]| {
            let is_it = |name: &str| name.replace('.', "_").eq_ignore_ascii_case(METHOD_FIELD);
            fields(text).any(|(key, _)| key.split(['[', ']', ' ']).any(is_it))
        };
        let in_body = match self.body {
            _ if self.method != "POST" => false,
            None => self.content_type.is_empty() || is_form(self.content_type),
            Some(body) if self.content_type.contains("json") => {
                json_object::<serde_json::Map<_, _>>(body).is_some_and(|it| it.contains_key(METHOD_FIELD))
            }
            Some(body) if self.content_type.starts_with("multipart/") => {
                memchr::memmem::find(body, METHOD_FIELD.as_bytes()).is_some()
            }
            Some(body) => names_method(body),
        };
        if self.is_get() && self.body != Some(&[]) {
            Some("it has a body")
        } else {
            (in_body || names_method(self.query().as_bytes()))
                .then_some("it may name another method in `_method`")
        }
    }
}

fn is_form(content_type: &str) -> bool {
    content_type.contains("urlencoded") || content_type.starts_with("multipart/")
}

/// Older servers part fields at a semicolon too.
fn fields(text: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    text.split(|byte| *byte == b';').flat_map(form_urlencoded::parse)
}

/// serde would fill a struct from a list as well.
pub(super) fn json_object<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Option<T> {
    serde_json::from_slice(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"))
}
