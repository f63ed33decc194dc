//! Takes secrets out of text: known values, and what looks like a secret.
//!
//! One pass over the bytes and no regular expressions, because every audit record comes through here.

mod assignment;
mod json;
mod names;
mod pipe;
mod placeholder;
mod private_key;
mod scan;
mod shapes;
mod stream;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

pub use pipe::PipeRedaction;
pub(crate) use placeholder::Extent;
use scan::Threshold;
use serde_json::Value;
pub use stream::RedactingStream;

/// What a secret becomes.
pub const REDACTED: &str = "[REDACTED]";

/// A shorter known value would be found all over ordinary text.
const MIN_VALUE: usize = 6;

/// Replaces secrets with [`REDACTED`]. Free to make and cheap to clone.
///
/// ```
/// use hexward_core::redact::Redactor;
///
/// let redactor = Redactor::new().with_values(["open-sesame"]);
/// assert_eq!(redactor.text("say open-sesame"), "say [REDACTED]");
/// assert_eq!(redactor.text("let token = lexer.next();"), "let token = lexer.next();");
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    values: Vec<Arc<str>>,
}

impl Redactor {
    /// Knows token shapes, URL passwords, `Authorization` headers, private keys, and secret-looking
    /// assignments and flags.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also removes these exact values. Values under six bytes are ignored.
    #[must_use]
    pub fn with_values(mut self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for value in values {
            let value = value.as_ref().trim();
            if value.len() >= MIN_VALUE && !self.values.iter().any(|known| &**known == value) {
                self.values.push(value.into());
            }
        }
        self
    }

    /// Also removes the values of those variables whose names say that they are secret.
    #[must_use]
    pub fn with_environment(
        self,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let secret = variables.into_iter().filter(|(name, value)| {
            names::kind(name.as_ref().as_bytes()).is_some()
                && assignment::looks_generated(value.as_ref().as_bytes())
        });
        self.with_values(secret.map(|(_, value)| value))
    }

    /// The text without its secrets; borrowed if it had none.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = scan::scan(text.as_bytes(), &self.values, Threshold::Likely, false);
        if found.secrets.is_empty() {
            return Cow::Borrowed(text);
        }
        let clean = scan::rewrite(text.as_bytes(), 0..text.len(), &found.secrets);
        Cow::Owned(String::from_utf8_lossy(&clean).into_owned())
    }

    /// Redacts every string and key of a JSON value, and strings that a secret-looking key names.
    pub fn value(&self, value: &mut Value) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => {
                    if let Cow::Owned(clean) = self.text(text) {
                        *text = clean;
                    }
                }
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    if fields.keys().any(|key| matches!(self.text(key), Cow::Owned(_))) {
                        let old = std::mem::take(fields).into_iter();
                        fields.extend(old.map(|(key, field)| (self.text(&key).into_owned(), field)));
                    }
                    for (key, field) in fields {
                        match field.as_str() {
                            Some(text) if assignment::is_secret_field(key, text) => *field = REDACTED.into(),
                            _ => pending.push(field),
                        }
                    }
                }
                Value::Null | Value::Bool(_) | Value::Number(_) => {}
            }
        }
    }

    /// A redactor for bytes that arrive in pieces.
    pub fn stream(&self) -> RedactingStream {
        RedactingStream::new(self.values.clone(), Threshold::Likely)
    }

    /// The same for a pipe, whose reader may need every byte.
    pub fn pipe(&self) -> PipeRedaction {
        PipeRedaction::new(self.values.clone())
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Redactor({} known values)", self.values.len())
    }
}
