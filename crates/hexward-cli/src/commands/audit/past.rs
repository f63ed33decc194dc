//! A recorded call, made ready to be decided again.

use std::path::{Path, PathBuf};

use hexward::audit::Record;
use hexward::hooks::HookAnswer;
use hexward::{Action, Checker, Decision, Mode, Places, ToolCall};
use hexward_core::classifier::Likeness;
use hexward_core::redact::REDACTED;
use serde_json::Value;

use super::calls::text;

/// How the log marks the place where it has cut a text or a list.
const CUT: &str = "…[";
/// Fields that no rule looks at. A call is still known well enough if only these are not whole.
const PAYLOADS: &[&str] =
    &["content", "old_string", "new_string", "new_source", "edits", "description", "prompt"];

pub struct PastCall {
    pub call: ToolCall,
    pub cwd: PathBuf,
    pub mode: Mode,
    /// Whether a host or the person chose the mode, so that `permissions.defaultMode` has no say.
    pub is_mode_fixed: bool,
    pub sandboxed: bool,
    /// Why the log does not have the call as it was made, if it does not.
    pub gap: Option<&'static str>,
    hooks: Vec<HookAnswer>,
}

impl PastCall {
    /// `None` if the record of the decision lacks a part of the call.
    pub fn of(record: &Record) -> Option<Self> {
        let context = record.context();
        let (tool, mut input) = (record.tool()?, context.get("input")?.clone());
        // A refusal can be about the content, as when it would overwrite a secret.
        if let Some(fields) =
            input.as_object_mut().filter(|_| record.decision() != "deny" && !tool.starts_with("mcp__"))
        {
            let payloads = fields.iter_mut().filter(|(name, _)| PAYLOADS.contains(&name.as_str()));
            for (_, value) in payloads.filter(|(_, value)| gap_in(&value.to_string()).is_some()) {
                *value = if value.is_array() { Value::Array(Vec::new()) } else { "".into() };
            }
        }
        let cwd = text(record, "cwd")?;
        Some(Self {
            gap: gap_in(&format!("{tool} {cwd} {input}")),
            call: ToolCall::new(tool, input).with_own(context.get("own") == Some(&Value::Bool(true))),
            cwd: cwd.into(),
            mode: text(record, "mode")?.parse().ok()?,
            is_mode_fixed: record.actor().agent().is_some(),
            sandboxed: context.get("sandboxed")?.as_bool()?,
            hooks: context.get("chain")?.as_array()?.iter().filter_map(hook_answer).collect(),
        })
    }

    /// Equal for calls that are decided alike.
    pub fn identity(&self) -> String {
        let Self { call, cwd, mode, is_mode_fixed, sandboxed, hooks, .. } = self;
        format!("{call:?} {cwd:?} {mode} {is_mode_fixed} {sandboxed} {hooks:?}")
    }

    /// Decides it with the answers that the hooks gave then. `refused` is what its session had refused before it.
    pub fn decide(&self, checker: &Checker, refused: &[Likeness]) -> Result<Decision, hexward::Error> {
        let context = checker.session().clone().with_cwd(&self.cwd).with_sandbox(self.sandboxed);
        let context =
            if self.is_mode_fixed { context.with_live_mode(self.mode) } else { context.with_mode(self.mode) };
        checker.replay(&self.call, &self.hooks, refused, &context)
    }
}

/// Whether a call in this folder belongs to the project at hand, and not to a repository inside it.
pub fn is_in_project(cwd: &Path, places: &Places) -> bool {
    cwd.starts_with(places.worktree())
        && !places.starting_in(cwd).is_ok_and(|there| there.worktree() != places.worktree())
}

fn gap_in(text: &str) -> Option<&'static str> {
    if text.contains(REDACTED) {
        Some("a part of it is redacted in the log")
    } else {
        text.contains(CUT).then_some("it is cut short in the log")
    }
}

fn hook_answer(step: &Value) -> Option<HookAnswer> {
    let hook = step.get("matched_rule")?.as_str()?.strip_prefix("hook:")?;
    let (action, veto) = match step.get("level")?.as_u64()? {
        1 => (Action::Deny, true),
        2 => (Action::Ask, false),
        3 => (Action::Allow, false),
        _ => (Action::Deny, false),
    };
    Some(HookAnswer::new(hook, action, "it did so when the call was made.", veto))
}
