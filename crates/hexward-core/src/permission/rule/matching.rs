//! How one rule meets a call: as a whole, by a step, or by a file.

use std::path::Path;

use serde_json::Value;

use super::{Matcher, PathRule, PermissionRule, Scope};
use crate::analysis::{Effect, Program, Reach, Step};
use crate::call::ToolCall;
use crate::call::tool::{ToolKind, main_field};
use crate::glob::stars_match;
use crate::path::{Access, ResolvedPath};
use crate::permission::Action;
use crate::permission::request::Request;

/// Whether a deny or ask rule covers a step. "Cannot be known yet" is never folded into "no".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

impl PathRule {
    /// A `Read` deny also stops changes, and an `Edit` allow also lets read. Listing a denied name is not reading it.
    pub(crate) fn governs(&self, access: Access, action: Action) -> bool {
        governs(self.edits, access, action)
    }
}

fn governs(edits: bool, access: Access, action: Action) -> bool {
    match (action, edits) {
        (Action::Allow, true) => true,
        (Action::Allow, false) => !access.changes(),
        (_, true) => access.changes(),
        (Action::Deny, false) => access != Access::List,
        (Action::Ask, false) => access == Access::Read,
    }
}

impl PermissionRule {
    /// Whether the rule matches the call or any part of it. Exemptions and other rules are not considered.
    pub fn matches(&self, request: &Request<'_>) -> bool {
        if let Matcher::Builtin(crate::builtin::BuiltinDeny::EntryPoint) = self.matcher {
            return crate::permission::levels::changes_entry_point(request);
        }
        if let Matcher::Builtin(deny) = self.matcher {
            return crate::permission::levels::builtin_denies_met(request).any(|(met, _)| met == deny);
        }
        let by_step = |step: &Step| match self.action {
            Action::Allow => self.allows_step(step, request),
            Action::Ask | Action::Deny => self.restricts_step(step) == Match::Yes,
        };
        self.matches_whole(request.call)
            || request.steps().iter().any(by_step)
            || request.files().any(|file| file.roots().any(|path| self.matches_file(path, file.access)))
    }

    /// Whether the rule is about this tool, whatever its commands and files.
    pub(crate) fn matches_whole(&self, call: &ToolCall) -> bool {
        let name = call.tool_name();
        match &self.matcher {
            Matcher::Tool(tool) => tool.matches(name),
            Matcher::Field { tool, field, value } => {
                tool.matches(name) && field_matches(call, field, value, self.action)
            }
            Matcher::Regex { tool, regex } if tool.matches(name) => match self.scope() {
                Scope::Process | Scope::Path => false,
                _ => match main_field(name).and_then(|field| call.field(field)) {
                    Some(subject) => regex.is_match(subject),
                    None => regex.is_match(&call.tool_input().to_string()),
                },
            },
            _ => false,
        }
    }

    pub(crate) fn restricts_step(&self, step: &Step) -> Match {
        let hidden = step.program == Program::Hidden;
        match &self.matcher {
            Matcher::Regex { .. } if step.program == Program::None => Match::No,
            Matcher::Command(pattern) => pattern.restricts(step),
            Matcher::Effect(effect) if step.has(*effect) => Match::Yes,
            Matcher::Effect(Effect::DestroysWork) if step.spares_work && self.action == Action::Deny => {
                Match::Yes
            }
            Matcher::Effect(_) if hidden => Match::Maybe,
            Matcher::Regex { regex, .. } if self.scope() == Scope::Process => {
                let bare = step
                    .program
                    .base_name()
                    .map(|name| step.args.iter().fold(name.to_owned(), |text, arg| text + " " + &arg.text));
                let matched = regex.is_match(&step.text) || bare.is_some_and(|text| regex.is_match(&text));
                Match::from(matched).max(if hidden { Match::Maybe } else { Match::No })
            }
            Matcher::Domain(domain) => {
                let is_listed =
                    |reach: &Reach| matches!(reach, Reach::Host { host, .. } if domain.matches(host));
                step.reaches.iter().any(is_listed).into()
            }
            _ => Match::No,
        }
    }

    /// No rule approves a command whose program is hidden.
    pub(crate) fn allows_step(&self, step: &Step, request: &Request<'_>) -> bool {
        let is_command = matches!(step.program, Program::Named(_));
        let is_certain = step.uncertain.is_none();
        match &self.matcher {
            _ if step.program == Program::Hidden => false,
            Matcher::Command(pattern) => is_command && pattern.allows(step),
            Matcher::Regex { regex, .. } if self.scope() == Scope::Process => {
                is_command
                    && is_certain
                    && step.args.iter().all(|arg| arg.known)
                    && regex.is_match(&step.text)
            }
            // The rule vouches for one effect, not for whatever else the step does.
            Matcher::Effect(effect) => {
                let is_all =
                    step.findings.iter().all(|found| [*effect, Effect::Network].contains(&found.effect));
                is_certain && step.has(*effect) && is_all
            }
            Matcher::Domain(_) => {
                request.kind == ToolKind::WebFetch && self.restricts_step(step) == Match::Yes
            }
            _ => self.matches_whole(request.call),
        }
    }

    /// A deny or ask applies if any spelling matches; an allow needs both.
    pub(crate) fn matches_file(&self, path: &ResolvedPath, access: Access) -> bool {
        let matches = |spelling| self.matches_path(spelling, access);
        match self.action {
            Action::Allow => matches(path.written()) && matches(path.real()),
            Action::Ask | Action::Deny => path.spellings().any(matches),
        }
    }

    pub(crate) fn matches_path(&self, path: &Path, access: Access) -> bool {
        self.governs(access)
            && match &self.matcher {
                Matcher::Path(rule) => rule.pattern.matches(path),
                Matcher::Regex { regex, .. } => regex.is_match(&path.to_string_lossy()),
                _ => false,
            }
    }

    /// Whether this is a path rule about this kind of access.
    pub(crate) fn governs(&self, access: Access) -> bool {
        match &self.matcher {
            Matcher::Path(rule) => rule.governs(access, self.action),
            Matcher::Regex { tool, .. } if self.scope() == Scope::Path => {
                governs(ToolKind::of(tool.as_str()) == ToolKind::Edit, access, self.action)
            }
            _ => false,
        }
    }
}

/// `name *` and `name:*` also match the name alone.
fn field_matches(call: &ToolCall, field: &str, pattern: &str, action: Action) -> bool {
    let text = match call.tool_input().get(field) {
        Some(Value::String(text)) => text.clone(),
        Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
        _ => return false,
    };
    let matches = |pattern: &str, text: &str| {
        let start = pattern.strip_suffix(" *").or_else(|| pattern.strip_suffix(":*"));
        stars_match(pattern, text)
            || start.is_some_and(|start| stars_match(start, text) || stars_match(&format!("{start} *"), text))
    };
    if (call.tool_name(), field) != ("PowerShell", "command") {
        let in_any_case = || matches(&pattern.to_lowercase(), &text.to_lowercase());
        return matches(pattern, &text) || action != Action::Allow && in_any_case();
    }
    let (pattern, text) = (pattern.to_lowercase(), text.to_lowercase());
    let mut commands = text.split([';', '|', '&', '\n', '\r', '(', ')', '{', '}', '>']);
    match action {
        // A wildcard stands for arguments, and not for what follows the command.
        Action::Allow => pattern == text || commands.nth(1).is_none() && matches(&pattern, &text),
        Action::Ask | Action::Deny => {
            let spaced = |command: &str| command.split_whitespace().collect::<Vec<_>>().join(" ");
            matches(&pattern, &text) || commands.any(|command| matches(&pattern, &spaced(command)))
        }
    }
}
