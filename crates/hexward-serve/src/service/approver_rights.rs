//! What an approver may see and change of a worktree. An approver is the tenant's, and has none of the operator's rights.

use std::path::Path;

use hexward::hooks::Event;
use hexward::sandbox::Access;
use hexward::{Action, Mode, ToolCall};
use hexward_core::builtin::BuiltinDeny;
use hexward_core::secret_files::Kind;
use hexward_undo::held::{Version, Waiting};
use serde_json::json;

use super::CallScope;

impl CallScope {
    /// Whether the agent could read it unasked, by the rules, the hooks and the sandbox. Nothing is recorded as a
    /// decision, since no such call was made.
    pub(crate) fn may_read(&self, path: &Path) -> bool {
        let Self { guard, context } = self;
        let is_allowed = |path| {
            let ruling = guard.checker().check(&ToolCall::new("Read", json!({ "file_path": path })), context);
            ruling.is_ok_and(|ruling| ruling.decision.action() == Action::Allow && !ruling.rewritten)
        };
        let is_in_sandbox = path.starts_with(guard.places().session_tmp(context.id()))
            || guard.sandbox().is_ok_and(|sandbox| sandbox.validate_path(path, Access::Read).allowed);
        is_in_sandbox && path.to_str().is_some_and(is_allowed)
    }

    /// Why only the operator may apply a held change, if that is so. No yes lifts a deny rule, and nothing of a
    /// tenant's may come to run outside the sandbox.
    pub(crate) fn why_operator_only(&self, change: &Waiting) -> Option<String> {
        if matches!(change.entry.held, Version::Link(_)) {
            return Some("it is a link, which may lead out of the worktree".into());
        }
        let write = |path| ToolCall::new("Write", json!({ "file_path": path, "content": "" }));
        let context = self.context.clone().with_mode(Mode::AcceptEdits);
        let judge = |path| self.guard.checker().judge(&write(path), &[], &context).ok();
        let Some(decision) = change.path.to_str().and_then(judge) else {
            return Some("its path cannot be judged".into());
        };
        let [built_in, by_rule, ..] = decision.chain();
        let is_for_agents = |rule: &str| {
            [BuiltinDeny::AgentFolder, BuiltinDeny::HostSettings].iter().any(|deny| deny.rule() == rule)
                && !change.path.iter().any(|name| name == ".hexward")
        };
        match built_in.matched_rule.as_deref() {
            _ if by_rule.action == Some(Action::Deny) => {
                Some(format!("{} denies it", by_rule.matched_rule.as_deref().unwrap_or("a rule")))
            }
            Some(rule) if !is_for_agents(rule) => Some(format!("{rule} guards it")),
            Some(_) if self.has_local_hooks() => Some("a hook on the service's machine may load it".into()),
            _ => None,
        }
    }

    fn has_local_hooks(&self) -> bool {
        let mut hooks = Event::ALL.iter().flat_map(|event| self.guard.hooks().list_hooks(*event));
        hooks.any(|hook| !["http", "built-in"].contains(&hook.kind))
    }
}

/// Whether the file is a secret as a whole, so that redacting it is not enough.
pub(crate) fn is_secret_file(path: &Path, content: &[u8]) -> bool {
    Kind::of(path).is_some_and(|kind| kind.is_secret(content))
}
