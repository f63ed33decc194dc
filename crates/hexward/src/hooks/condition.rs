//! A hook's `if`: a permission rule that the call must match.

use std::sync::Arc;

use hexward_core::builtin::Protection;
use hexward_core::call::{SessionContext, ToolCall};
use hexward_core::path::{Folders, ResolvedPath};
use hexward_core::permission::{Action, Options, PermissionManager, PermissionRule, Source};
use hexward_env::Places;
use hexward_env::facts::HostFacts;

use super::InvalidHook;

#[derive(Clone)]
pub(super) struct Condition(PermissionRule);

impl Condition {
    /// It matches as generously as a deny rule, so that no spelling of a command gets round the hook.
    pub(super) fn new(rule: &str, source: &Source) -> Result<Self, InvalidHook> {
        let rule = PermissionRule::parse(rule, Action::Deny, &Arc::new(source.clone()));
        rule.map(Self).map_err(|error| InvalidHook(format!("a hook's `if` cannot be used: {error}")))
    }

    pub(super) fn holds(&self, call: &ToolCall, context: &SessionContext, places: &Places) -> bool {
        let facts = HostFacts::new(places);
        let home = ResolvedPath::new(places.home(), &facts);
        let protection = Protection::new(&home, &facts);
        let folders = Folders::new(home, ResolvedPath::already_real(places.worktree()));
        self.0.matches(
            &PermissionManager::new(folders, protection, Options::default()).request(call, context, &facts),
        )
    }
}
