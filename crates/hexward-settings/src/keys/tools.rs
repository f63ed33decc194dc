//! The key `tools`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::key::{Key, Role, keys};

keys! {
    // A description can call a tool read-only, and it can give it effects that rules deny.
    /// What your own programs do, as in `"acme sync": "publishes"`.
    TOOLS: BTreeMap<String, Description> = Key::new("tools", Role::Grant);
}

/// What a program does: a line, or a list of lines.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a line such as \"reads args read...\", or a list of lines")]
pub enum Description {
    Line(String),
    Lines(Vec<String>),
}
