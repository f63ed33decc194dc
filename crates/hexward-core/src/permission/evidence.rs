//! What the caller has found out before a decision, so that deciding itself stays pure.

use serde::{Deserialize, Serialize};

use super::Action;
use crate::classifier::{Confinement, Likeness, SecondOpinion};
use crate::facts::Facts;

/// What one `PreToolUse` hook said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HookAnswer {
    /// The hook's name.
    pub hook: String,
    /// Its answer.
    pub action: Action,
    /// Its reason, which may be empty.
    pub reason: String,
    /// Whether its deny counts at level 1, not 4.
    pub veto: bool,
}

impl HookAnswer {
    /// An answer of a hook.
    pub fn new(hook: impl Into<String>, action: Action, reason: impl Into<String>, veto: bool) -> Self {
        Self { hook: hook.into(), action, reason: reason.into(), veto }
    }
}

/// Everything beyond the policy and the call that a decision depends on.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Evidence<'a> {
    /// The file system, as the call will see it.
    pub facts: &'a dyn Facts,
    /// What the hooks said.
    pub hooks: &'a [HookAnswer],
    /// What the sandbox grants beyond the allowed folders.
    pub confinement: Option<&'a dyn Confinement>,
    /// What was refused earlier in the session.
    pub refused: &'a [Likeness],
    /// A further judge for the classifier.
    pub second_opinion: Option<&'a dyn SecondOpinion>,
}

impl<'a> Evidence<'a> {
    /// The file system, and nothing else.
    pub fn new(facts: &'a dyn Facts) -> Self {
        Self { facts, hooks: &[], confinement: None, refused: &[], second_opinion: None }
    }

    /// The same with the hooks' answers.
    #[must_use]
    pub fn with_hooks(self, hooks: &'a [HookAnswer]) -> Self {
        Self { hooks, ..self }
    }
}
