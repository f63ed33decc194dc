//! The tool part of a rule.

use crate::call::tool::family;
use crate::glob::stars_match;

/// A tool's name, a family of tools, an MCP server, or a glob of names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ToolPattern {
    name: String,
    ignores_case: bool,
}

impl ToolPattern {
    /// A deny or ask (`generous`) may use a star anywhere, and ignores case.
    pub(crate) fn parse(name: &str, generous: bool) -> Result<Self, String> {
        let Some(server_and_tool) =
            name.strip_prefix("mcp__").or(name.strip_prefix("MCP__").filter(|_| generous))
        else {
            let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '*')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
            return match (is_name, name.contains('*') && !generous) {
                (false, _) => {
                    Err("a rule is `Tool` or `Tool(specifier)`, as in `Bash(git push:*)`".to_owned())
                }
                (true, true) => Err("an allow rule must name its tool".to_owned()),
                (true, false) => Ok(Self { name: name.to_owned(), ignores_case: generous }),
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
        let name = if is_one_glob { format!("mcp__{server}") } else { format!("mcp__{server}__{tool}") };
        Ok(Self { name, ignores_case: generous })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.name
    }

    pub(crate) fn matches(&self, tool: &str) -> bool {
        let in_any_case = || match self.name.contains('*') {
            true => stars_match(&self.name.to_ascii_lowercase(), &tool.to_ascii_lowercase()),
            false => self.name.eq_ignore_ascii_case(tool),
        };
        stars_match(&self.name, tool)
            || family(tool) == Some(&self.name)
            || self.ignores_case && in_any_case()
    }
}
