//! The rules, as an embedding program sees and changes them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::permission::{self as engine, Action, Decision, Level, RuleError, Scope};
use hexward_env::Places;
use hexward_env::facts::HostFacts;

use super::Checker;
use crate::Error;

/// Holds the rules and decides calls. A [`Guard`](crate::Guard) has one, and
/// [`Builder::permissions`](crate::Builder::permissions) makes one that stands alone.
pub struct PermissionManager {
    pub(crate) checker: Checker,
}

impl PermissionManager {
    /// Runs the `PreToolUse` hooks and decides the call, level by level. The decision is not recorded, so a call
    /// that is to run goes to [`Guard::decide`](crate::Guard::decide) instead.
    pub fn check_permission(&self, call: &ToolCall, context: &SessionContext) -> Result<Decision, Error> {
        Ok(self.checker.check(call, context)?.decision)
    }

    /// Adds a deny at level 1, an ask at level 2, or an allow at level 3. Paths in it start at the worktree.
    pub fn add_rule(&mut self, pattern: &str, action: Action, level: Level) -> Result<(), RuleError> {
        let facts = HostFacts::new(self.checker.places());
        self.checker.permissions_mut().add_rule(pattern, action, level, &facts)
    }

    /// Removes the rules with this pattern from levels 1 to 3. An administrator's rules stay, and those of other
    /// settings files come back with a [`reload`](crate::Guard::reload).
    pub fn remove_rule(&mut self, pattern: &str) -> Result<(), RuleError> {
        self.checker.permissions_mut().remove_rule(pattern)
    }

    /// Every rule in force, the built-in ones included, lowest level first.
    pub fn get_effective_rules(&self) -> Vec<PermissionRule> {
        let (policy, places) = (self.checker.shared_permissions(), self.checker.places());
        let in_force = |rule| PermissionRule { rule, policy: Arc::clone(policy), places: places.clone() };
        policy.get_effective_rules().into_iter().map(in_force).collect()
    }

    /// The session as it was opened. Adjust a clone for a call in another folder or mode.
    pub fn session(&self) -> &SessionContext {
        self.checker.session()
    }
}

impl fmt::Debug for PermissionManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PermissionManager").field("session", self.session()).finish_non_exhaustive()
    }
}

/// A pattern with the answer that it gives.
#[derive(Clone)]
pub struct PermissionRule {
    rule: engine::PermissionRule,
    /// Knows the folders and programs against which a call is read.
    policy: Arc<engine::PermissionManager>,
    places: Places,
}

impl PermissionRule {
    /// The rule as it was written.
    pub fn pattern(&self) -> &str {
        self.rule.pattern()
    }

    /// The answer that it gives.
    pub fn action(&self) -> Action {
        self.rule.action()
    }

    /// The level at which it stands.
    pub fn level(&self) -> Level {
        self.rule.level()
    }

    /// What it is about.
    pub fn scope(&self) -> Scope {
        self.rule.scope()
    }

    /// The level's number; the lowest wins.
    pub fn priority(&self) -> u8 {
        self.rule.priority()
    }

    /// The settings file that holds it, unless it is built in or was added by the program.
    pub fn source(&self) -> Option<&Path> {
        self.rule.source().file()
    }

    /// The reason that its author gave.
    pub fn reason(&self) -> Option<&str> {
        self.rule.reason()
    }

    /// Whether it matches the call or any part of it. Exemptions and other rules are not considered.
    pub fn matches(&self, call: &ToolCall, context: &SessionContext) -> bool {
        let facts = HostFacts::for_call(&self.places, self.policy.folders(), call, context);
        self.rule.matches(&self.policy.request(call, context, &facts))
    }
}

impl fmt::Debug for PermissionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rule = f.debug_struct("PermissionRule");
        rule.field("pattern", &self.pattern()).field("action", &self.action()).field("level", &self.level());
        rule.field("source", &self.source()).finish_non_exhaustive()
    }
}
