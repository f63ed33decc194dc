//! One permission rule.

mod command;
mod domain;
mod grammar;
mod matching;
mod path;
mod source;
mod tool;

use std::sync::Arc;

pub(crate) use command::{CommandPattern, plain_operand};
pub(crate) use domain::DomainPattern;
pub(crate) use matching::Match;
pub(crate) use path::PathPattern;
use regex_lite::Regex;
use serde::Serialize;
pub use source::{Source, SourceKind};
pub(crate) use tool::ToolPattern;

use super::{Action, Level};
use crate::analysis::Effect;
use crate::builtin::BuiltinDeny;
use crate::call::tool::ToolKind;

/// What a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scope {
    /// A tool, whatever it is given.
    Tool,
    /// Files.
    Path,
    /// Hosts.
    Network,
    /// Commands and their effects.
    Process,
}

/// A rule cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the rule {pattern:?} cannot be used: {problem}")]
pub struct RuleError {
    pub(crate) pattern: String,
    pub(crate) problem: String,
}

/// A pattern with the answer that it gives.
#[derive(Clone, Debug)]
pub struct PermissionRule {
    pattern: String,
    action: Action,
    level: Level,
    source: Arc<Source>,
    reason: Option<String>,
    pub(crate) matcher: Matcher,
}

#[derive(Clone, Debug)]
pub(crate) enum Matcher {
    Tool(ToolPattern),
    Field { tool: ToolPattern, field: String, value: String },
    Command(CommandPattern),
    Path(PathRule),
    Domain(DomainPattern),
    Effect(Effect),
    Regex { tool: ToolPattern, regex: Regex },
    Builtin(BuiltinDeny),
}

/// `Read(pattern)` or `Edit(pattern)`.
#[derive(Clone, Debug)]
pub(crate) struct PathRule {
    pub(crate) pattern: PathPattern,
    pub(crate) edits: bool,
    /// A `!` rule, which takes paths out of the rules before it in the same list.
    pub(crate) exempts: bool,
}

impl PermissionRule {
    /// Reads a rule in Claude Code's grammar. It stands at the level of its list in a settings file.
    pub fn parse(pattern: &str, action: Action, source: &Arc<Source>) -> Result<Self, RuleError> {
        let pattern = pattern.trim();
        match grammar::parse(pattern, source, action != Action::Allow) {
            Ok(matcher) => Ok(Self::new(pattern.to_owned(), action, source, matcher)),
            Err(problem) => Err(RuleError { pattern: pattern.to_owned(), problem }),
        }
    }

    /// The rule that a malformed one most likely means, if there is one.
    pub fn repair(pattern: &str, action: Action, source: &Arc<Source>) -> Option<Self> {
        Self::parse(&grammar::likely_meaning(pattern), action, source).ok()
    }

    /// A rule for the calls of `tool` that match a regular expression: each simple command of `Bash`, the
    /// paths of `Read` and `Edit`, the URL of `WebFetch`, or another tool's input as JSON.
    /// A deny or ask matches anywhere in that text; an allow must match all of it.
    pub fn regex(tool: &str, regex: &str, action: Action, source: &Arc<Source>) -> Result<Self, RuleError> {
        let pattern = format!("{tool} matching /{regex}/");
        let compiled = Regex::new(regex).and_then(|anywhere| match action {
            Action::Allow => Regex::new(&format!("^(?:{regex})$")),
            Action::Ask | Action::Deny => Ok(anywhere),
        });
        let tool = ToolPattern::parse(tool, action != Action::Allow);
        match tool
            .and_then(|tool| Ok(Matcher::Regex { tool, regex: compiled.map_err(|error| error.to_string())? }))
        {
            Ok(matcher) => Ok(Self::new(pattern, action, source, matcher)),
            Err(problem) => Err(RuleError { pattern, problem }),
        }
    }

    pub(crate) fn builtin(deny: BuiltinDeny, source: &Arc<Source>) -> Self {
        let rule = Self::new(deny.rule().to_owned(), Action::Deny, source, Matcher::Builtin(deny));
        rule.with_reason(format!("Guards {}.", deny.subject())).at_level(Level::Builtin)
    }

    /// The built-in rule that asks before an entry point is changed.
    pub(crate) fn entry_point(source: &Arc<Source>) -> Self {
        Self { action: Action::Ask, level: Level::Ask, ..Self::builtin(BuiltinDeny::EntryPoint, source) }
    }

    fn new(pattern: String, action: Action, source: &Arc<Source>, matcher: Matcher) -> Self {
        let level = match action {
            Action::Deny => Level::Deny,
            Action::Ask => Level::Ask,
            Action::Allow => Level::Automatic,
        };
        Self { pattern, action, level, source: Arc::clone(source), reason: None, matcher }
    }

    /// The same with a reason, which the agent is told.
    #[must_use]
    pub fn with_reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub(crate) fn at_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// The rule as it was written.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// The answer that it gives.
    pub fn action(&self) -> Action {
        self.action
    }

    /// The level at which it stands.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The level's number; the lowest wins.
    pub fn priority(&self) -> u8 {
        self.level.into()
    }

    /// Where it comes from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The reason that its author gave.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// The host pattern of a `WebFetch(domain:...)` rule.
    pub fn domain(&self) -> Option<&str> {
        match &self.matcher {
            Matcher::Domain(domain) => Some(domain.as_str()),
            _ => None,
        }
    }

    /// What it is about.
    pub fn scope(&self) -> Scope {
        match &self.matcher {
            Matcher::Builtin(BuiltinDeny::Unreadable) | Matcher::Tool(_) | Matcher::Field { .. } => {
                Scope::Tool
            }
            Matcher::Domain(_) | Matcher::Effect(Effect::Network) => Scope::Network,
            Matcher::Builtin(BuiltinDeny::OperatorCommand | BuiltinDeny::Wipe) => Scope::Process,
            Matcher::Command(_) | Matcher::Effect(_) => Scope::Process,
            Matcher::Path(_) | Matcher::Builtin(_) => Scope::Path,
            Matcher::Regex { tool, .. } => match ToolKind::of(tool.as_str()) {
                ToolKind::Shell => Scope::Process,
                ToolKind::Read | ToolKind::Edit => Scope::Path,
                ToolKind::WebFetch => Scope::Network,
                _ => Scope::Tool,
            },
        }
    }

    /// Whether this is a `!` rule that can take paths out of `earlier`: one of its own kind and file.
    pub(crate) fn lifts(&self, earlier: &Self) -> bool {
        matches!((&self.matcher, &earlier.matcher), (Matcher::Path(this), Matcher::Path(that))
            if this.exempts && this.edits == that.edits && Arc::ptr_eq(&self.source, &earlier.source))
    }

    /// Whether it bears the name of this very tool, and not that of the tool's family.
    pub(crate) fn is_written_for(&self, tool: &str) -> bool {
        self.pattern.split(['(', ' ']).next() == Some(tool)
    }

    /// The host's tool that the rule names in another case, and so does not reach.
    pub fn near_miss(&self) -> Option<&'static str> {
        matches!(self.matcher, Matcher::Tool(_)).then(|| grammar::in_another_case(&self.pattern)).flatten()
    }

    pub(crate) fn is_exemption(&self) -> bool {
        matches!(self.matcher, Matcher::Path(PathRule { exempts: true, .. }))
    }

    /// The rule with its file, as refusals cite it.
    pub(crate) fn cited(&self) -> String {
        format!("{} in {}", self.pattern, self.source)
    }
}
