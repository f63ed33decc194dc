//! The permission modes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// What happens to a call on which no rule or hook has an opinion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[non_exhaustive]
pub enum Mode {
    /// Reads inside the allowed folders pass; the rest asks.
    #[default]
    Default,
    /// Edits inside the allowed folders pass too.
    AcceptEdits,
    /// Anything that is not provably read-only is denied.
    Plan,
    /// Everything passes that no rule or hook stops.
    BypassPermissions,
    /// As `BypassPermissions`, and every ask is answered yes.
    AcceptAll,
    /// Claude Code's `dontAsk`: as `Default`, but the classifier approves only reads.
    DontAsk,
}

/// The text names no mode.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "there is no mode {0:?}; use default, accept_edits, plan, dont_ask, bypass_permissions or accept_all"
)]
pub struct UnknownMode(String);

const SPELLINGS: [(&str, Mode); 11] = [
    ("default", Mode::Default),
    ("accept_edits", Mode::AcceptEdits),
    ("acceptEdits", Mode::AcceptEdits),
    ("plan", Mode::Plan),
    ("bypass_permissions", Mode::BypassPermissions),
    ("bypassPermissions", Mode::BypassPermissions),
    ("accept_all", Mode::AcceptAll),
    ("auto", Mode::Default),
    ("manual", Mode::Default),
    ("dont_ask", Mode::DontAsk),
    ("dontAsk", Mode::DontAsk),
];

impl FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(name: &str) -> Result<Self, UnknownMode> {
        let found = SPELLINGS.iter().find(|(spelling, _)| *spelling == name);
        found.map(|(_, mode)| *mode).ok_or_else(|| UnknownMode(name.to_owned()))
    }
}

impl JsonSchema for Mode {
    fn schema_name() -> Cow<'static, str> {
        "Mode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": SPELLINGS.map(|(spelling, _)| spelling) })
    }
}

impl TryFrom<String> for Mode {
    type Error = UnknownMode;

    fn try_from(name: String) -> Result<Self, UnknownMode> {
        name.parse()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Default => "default",
            Self::AcceptEdits => "accept_edits",
            Self::Plan => "plan",
            Self::BypassPermissions => "bypass_permissions",
            Self::AcceptAll => "accept_all",
            Self::DontAsk => "dont_ask",
        })
    }
}

impl Mode {
    /// Its name in a hook's payload. Scripts written for Claude Code know only that host's spellings.
    pub fn claude_spelling(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::AcceptEdits => "acceptEdits",
            Self::Plan => "plan",
            Self::BypassPermissions | Self::AcceptAll => "bypassPermissions",
            Self::DontAsk => "dontAsk",
        }
    }

    /// Its rank by how much it lets pass, from 0 for `plan`.
    pub fn looseness(self) -> u8 {
        match self {
            Self::Plan => 0,
            Self::DontAsk => 1,
            Self::Default => 2,
            Self::AcceptEdits => 3,
            Self::BypassPermissions => 4,
            Self::AcceptAll => 5,
        }
    }

    /// Whether the fallback allows everything.
    pub(crate) fn bypasses(self) -> bool {
        matches!(self, Self::BypassPermissions | Self::AcceptAll)
    }
}
