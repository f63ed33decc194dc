//! A decision with its whole reasoning.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use serde::Serialize;

use super::{Action, Answer, Approver, Level, Mode, PermissionRule};
use crate::analysis::Analysis;
use crate::call::ToolCall;
use crate::classifier::{Likeness, Verdict};
use crate::text::printable;

/// What one level said.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChainStep {
    /// The level.
    pub level: Level,
    /// Its opinion, if it has one.
    pub action: Option<Action>,
    /// The rule or hook behind the opinion.
    pub matched_rule: Option<String>,
    /// The file that holds the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Why; empty where there is nothing to say.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl ChainStep {
    pub(super) fn silent(level: Level) -> Self {
        Self { level, action: None, matched_rule: None, source: None, reason: String::new() }
    }

    pub(super) fn says(level: Level, action: Action, reason: impl Into<String>) -> Self {
        Self { action: Some(action), reason: reason.into(), ..Self::silent(level) }
    }

    pub(super) fn by(self, name: impl Into<String>) -> Self {
        Self { matched_rule: Some(name.into()), ..self }
    }

    pub(super) fn by_rule(self, rule: &PermissionRule) -> Self {
        Self {
            source: rule.source().file().map(|file| file.display().to_string()),
            ..self.by(rule.pattern())
        }
    }
}

/// The answer to one call. Only the seven levels make one.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Decision {
    pub(super) action: Action,
    pub(super) level: Level,
    pub(super) matched_rule: Option<String>,
    pub(super) source: Option<String>,
    pub(super) reason: String,
    pub(super) mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) approver: Option<Approver>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) suggested_rules: Vec<String>,
    #[serde(rename = "classifier", skip_serializing_if = "Option::is_none")]
    pub(super) verdict: Option<Verdict>,
    pub(super) chain: [ChainStep; 7],
    #[serde(skip)]
    pub(super) subject: Arc<Subject>,
}

/// The call that was judged, which a permit goes on to hold.
#[derive(Clone, Debug)]
pub(super) struct Subject {
    pub(super) call: ToolCall,
    pub(super) cwd: PathBuf,
    pub(super) analysis: Analysis,
    pub(super) needs: super::Needs,
    pub(super) likenesses: Vec<Likeness>,
}

impl Decision {
    /// The answer.
    pub fn action(&self) -> Action {
        self.action
    }

    /// The level that gave it.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The rule or hook that gave it.
    pub fn matched_rule(&self) -> Option<&str> {
        self.matched_rule.as_deref()
    }

    /// The file that holds that rule.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// What was decided by which rule, and what to do next. It may quote the agent.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The mode that applied.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// What each level said, from 0 to 6.
    pub fn chain(&self) -> &[ChainStep; 7] {
        &self.chain
    }

    /// Who or what allowed the call, if it is allowed.
    pub fn approver(&self) -> Option<Approver> {
        self.approver
    }

    /// The classifier's verdict, if it was consulted.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref()
    }

    /// Whether the classifier turned what would have been an ask into an allow.
    pub fn is_classifier_override(&self) -> bool {
        let [.., fallback] = &self.chain;
        self.approver == Some(Approver::Classifier) && fallback.action == Some(Action::Ask)
    }

    /// For an ask: the narrowest allow rules that would settle it. Empty if no rule can or should.
    pub fn suggested_rules(&self) -> &[String] {
        &self.suggested_rules
    }

    /// The call that was judged.
    pub fn call(&self) -> &ToolCall {
        &self.subject.call
    }

    /// The folder in which it was judged.
    pub fn cwd(&self) -> &Path {
        &self.subject.cwd
    }

    /// What the call does.
    pub fn analysis(&self) -> &Analysis {
        &self.subject.analysis
    }

    /// What it needs beyond the allowed folders, which a person's yes would grant.
    pub fn needs(&self) -> &super::Needs {
        &self.subject.needs
    }

    /// What to remember if the call ends up refused, so that the classifier approves nothing like it.
    pub fn likenesses(&self) -> &[Likeness] {
        &self.subject.likenesses
    }

    /// Who lets the call through, given this answer. Nobody lets a denied one through, and an allow needs no answer.
    pub fn approver_given(&self, answer: Answer) -> Option<Approver> {
        match (self.action, answer) {
            (Action::Deny, _) => None,
            (_, Answer::Once | Answer::Always) => Some(Approver::Person),
            (Action::Allow, _) => self.approver,
            (Action::Ask, Answer::Host) => Some(Approver::Host),
            (Action::Ask, Answer::No | Answer::Nobody) => None,
        }
    }

    /// Tells this decision and its clones from every other.
    pub fn id(&self) -> DecisionId {
        DecisionId(Arc::downgrade(&self.subject))
    }
}

/// Names a decision without keeping it in memory.
#[derive(Debug)]
pub struct DecisionId(Weak<Subject>);

impl DecisionId {
    /// Whether the decision or a clone of it still exists.
    pub fn is_in_use(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl PartialEq for DecisionId {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// The reason, safe to show in a terminal.
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.reason))
    }
}
