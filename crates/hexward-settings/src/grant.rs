//! An entry that is added to a list in the settings.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};

use crate::json;
use crate::keys::network::ALLOWED_REQUESTS;
use crate::keys::permissions::ALLOW;
use crate::keys::sandbox::{ALLOW_READ, ALLOW_WRITE};

/// One entry of a list in the settings that spares a prompt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    /// An allow rule.
    Rule(String),
    /// An allow rule for the simple commands that match a regular expression.
    Commands(String),
    /// One kind of request that sandboxed commands may send.
    Request {
        /// The host and port.
        host: String,
        /// As in `GET /manual/**`.
        request: String,
    },
    /// An absolute path that sandboxed commands may read.
    Read(String),
    /// An absolute path that sandboxed commands may change.
    Write(String),
}

impl Grant {
    /// The key of its list.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Rule(_) | Self::Commands(_) => ALLOW.path,
            Self::Request { .. } => ALLOWED_REQUESTS.path,
            Self::Read(_) => ALLOW_READ.path,
            Self::Write(_) => ALLOW_WRITE.path,
        }
    }

    /// As it stands in that list.
    pub fn value(&self) -> Value {
        match self {
            Self::Commands(regex) => json!({ "rule": "Bash", "regex": regex }),
            Self::Request { host, request } => json!({ "host": host, "requests": [request] }),
            Self::Rule(text) | Self::Read(text) | Self::Write(text) => json!(text),
        }
    }

    /// The text of a settings file with these added. Its comments and layout are kept.
    pub fn add_all(grants: &[Self], text: &str) -> Result<String, String> {
        let root = CstRootNode::parse(text, &json::SYNTAX).map_err(|error| error.to_string())?;
        for grant in grants {
            let (above, name) = grant.key().rsplit_once('.').unwrap_or_default();
            let object =
                above.split('.').fold(root.object_value_or_set(), |at, key| at.object_value_or_set(key));
            let (list, value) = (object.array_value_or_set(name), grant.value());
            let is_new = list.elements().is_empty();
            if !list.elements().iter().any(|known| known.to_serde_value().as_ref() == Some(&value)) {
                list.append(as_input(&value));
            }
            if is_new {
                list.ensure_multiline();
            }
        }
        Ok(root.to_string())
    }
}

/// A grant holds no numbers or switches.
fn as_input(value: &Value) -> CstInputValue {
    match value {
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, field)| (name.clone(), as_input(field))).collect(),
        ),
        Value::Array(list) => CstInputValue::Array(list.iter().map(as_input).collect()),
        text => CstInputValue::String(text.as_str().unwrap_or_default().to_owned()),
    }
}
