//! The permission modes.

use std::fmt;
use std::str::FromStr;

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
#[error("there is no mode {0:?}; use default, accept_edits, plan, bypass_permissions or accept_all")]
pub struct UnknownMode(String);

impl FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(name: &str) -> Result<Self, UnknownMode> {
        Ok(match name {
            "default" | "auto" | "manual" => Self::Default,
            "dont_ask" | "dontAsk" => Self::DontAsk,
            "accept_edits" | "acceptEdits" => Self::AcceptEdits,
            "plan" => Self::Plan,
            "bypass_permissions" | "bypassPermissions" => Self::BypassPermissions,
            "accept_all" => Self::AcceptAll,
            _ => return Err(UnknownMode(name.to_owned())),
        })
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
