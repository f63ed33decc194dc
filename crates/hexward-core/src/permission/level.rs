//! The three answers, and the seven levels that give them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An answer to a call. The strictest of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// The call may run.
    Allow,
    /// A person must agree first.
    Ask,
    /// The call must not run.
    Deny,
}

impl Action {
    /// `allow`, `ask` or `deny`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A level of the chain. The lowest one with an opinion wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "u8")]
pub enum Level {
    /// 0: the built-in denies.
    Builtin,
    /// 1: deny rules, plan mode, and a veto hook.
    Deny,
    /// 2: ask rules, a hook's ask, MCP tools that no rule opts in, and what a deny rule might cover.
    Ask,
    /// 3: a hook's allow, and allow rules that the embedding program adds.
    HookAllow,
    /// 4: a hook's deny.
    HookDeny,
    /// 5: allow rules, then the classifier.
    Automatic,
    /// 6: the mode's fallback.
    Fallback,
}

impl Level {
    /// A few words for people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Builtin => "built-in denies",
            Self::Deny => "deny rules",
            Self::Ask => "ask rules",
            Self::HookAllow => "hook allow",
            Self::HookDeny => "hook deny",
            Self::Automatic => "automatic approval",
            Self::Fallback => "mode fallback",
        }
    }
}

impl From<Level> for u8 {
    fn from(level: Level) -> Self {
        level as Self
    }
}
