//! The tool part of a rule.

use crate::call::tool::family;
use crate::glob::stars_match;

/// A tool's name, a family of tools, an MCP server, or a glob of names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ToolPattern(String);

impl ToolPattern {
    /// A deny or ask (`generous`) may use a star anywhere.
    pub(crate) fn parse(name: &str, generous: bool) -> Result<Self, String> {
        let Some(server_and_tool) = name.strip_prefix("mcp__") else {
            let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '*')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
            return match (is_name, name.contains('*') && !generous) {
                (false, _) => {
                    Err("a rule is `Tool` or `Tool(specifier)`, as in `Bash(git push:*)`".to_owned())
                }
                (true, true) => Err("an allow rule must name its tool".to_owned()),
                (true, false) => Ok(Self(name.to_owned())),
            };
        };
        // Hosts write every other character of a server's name as an underscore.
        let spelled =
            server_and_tool.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-*".contains(c), "_");
        let (server, tool) = spelled.split_once("__").unwrap_or((&spelled, "*"));
        if server.is_empty() || (server.contains('*') && !generous) {
            return Err("name the MCP server, as in `mcp__server` or `mcp__server__tool`".to_owned());
        }
        let is_one_glob = server.contains('*') && !spelled.contains("__");
        Ok(Self(if is_one_glob { format!("mcp__{server}") } else { format!("mcp__{server}__{tool}") }))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn matches(&self, tool: &str) -> bool {
        stars_match(&self.0, tool) || family(tool) == Some(&self.0)
    }
}
