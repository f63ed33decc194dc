//! Codex writes `_` for each `-` in the name of an MCP server or tool, while rules use the real names.

use hexward::{Action, Guard};

/// The name as the rules that mean it spell it. A deny's spelling wins over an ask's, and that over an allow's.
pub(super) fn as_in_rules(name: &str, guard: &Guard) -> String {
    let mut spelled = name.to_owned();
    for action in [Action::Allow, Action::Ask, Action::Deny] {
        for rule in guard.checker().permissions().rules().filter(|rule| rule.action() == action) {
            let tool = rule.pattern().split('(').next().unwrap_or_default().trim();
            spelled = respelled(&spelled, tool).unwrap_or(spelled);
        }
    }
    spelled
}

/// The name with the pattern's own `-` and `_`, if it matches apart from those.
fn respelled(name: &str, pattern: &str) -> Option<String> {
    let (plain, mut spelled, mut at) = (name.replace('-', "_"), name.to_owned(), 0);
    let pieces: Vec<&str> = pattern.split('*').collect();
    for (position, piece) in pieces.iter().enumerate() {
        let (wanted, rest) = (piece.replace('-', "_"), plain.get(at..)?);
        at += match position {
            0 => rest.starts_with(&wanted).then_some(0)?,
            _ if position + 1 == pieces.len() => rest.strip_suffix(&wanted)?.len(),
            _ => rest.find(&wanted)?,
        };
        spelled.replace_range(at..at + piece.len(), piece);
        at += piece.len();
    }
    // A server's name covers its tools.
    plain.get(at..).is_some_and(|rest| rest.is_empty() || rest.starts_with("__")).then_some(spelled)
}
