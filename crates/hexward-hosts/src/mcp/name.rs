//! The names under which rules know a server and its tools.

use std::fmt;
use std::str::FromStr;

use crate::tools::mcp_spelling;

/// A server's name, spelled as in rules.
#[derive(Clone)]
pub struct ServerName(String);

impl ServerName {
    /// `mcp__SERVER`.
    pub(super) fn rule(&self) -> String {
        format!("mcp__{self}")
    }

    /// `mcp__SERVER__TOOL`.
    pub(super) fn qualify(&self, tool: &str) -> String {
        format!("mcp__{self}__{}", mcp_spelling(tool))
    }
}

impl FromStr for ServerName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = mcp_spelling(name);
        // A rule for the server `a` would otherwise cover the server `a__b`.
        if name.len() > 64 || name.split('_').any(str::is_empty) {
            return Err("use up to 64 letters, digits and '-', with single underscores between them");
        }
        Ok(Self(name))
    }
}

impl fmt::Display for ServerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
