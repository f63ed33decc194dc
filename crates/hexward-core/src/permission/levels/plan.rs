//! What plan mode refuses at level 1.

use std::path::Path;

use super::{Case, quoted};
use crate::analysis::{Effect, Nature, Program, Step};
use crate::call::tool::ToolKind;
use crate::path::ResolvedPath;
use crate::permission::request::Request;
use crate::permission::{Action, ChainStep, Level, Mode};

pub(super) fn refusal(case: &Case<'_>) -> Option<ChainStep> {
    let request = case.request;
    if case.mode != Mode::Plan
        // A skill is instructions. What it goes on to do is decided call by call.
        || (request.call.tool_name() == "Skill" && !request.call.is_own())
        || edits_plan_file(request)
        || request.policy.is_read_only_mcp(request.call.tool_name())
    {
        return None;
    }
    let step = request.steps().iter().find(|step| request.call.is_own() || !only_reads(step))?;
    let reason = format!(
        "{} is denied by plan mode, because it is not provably read-only. Finish the plan and leave plan mode first.",
        quoted(&step.text)
    );
    Some(ChainStep::says(Level::Deny, Action::Deny, reason).by("mode:plan"))
}

fn only_reads(step: &Step) -> bool {
    step.nature == Nature::Reads
        && step.program != Program::Hidden
        && step.uncertain.is_none()
        && step.files.iter().all(|file| !file.access.changes())
        && step
            .findings
            .iter()
            .all(|finding| matches!(finding.effect, Effect::Network | Effect::ReadsSecrets))
}

/// Whether a file tool writes the plan that the host keeps in its `plans` folder.
pub(super) fn edits_plan_file(request: &Request<'_>) -> bool {
    let folders = request.policy.folders();
    let is_plan = |path: &Path| {
        let is_hosts = |top: &Path| {
            path.starts_with(top.join(".claude/plans"))
                || (path.starts_with(top.join(".gemini/tmp"))
                    && path.parent().is_some_and(|folder| folder.ends_with("plans")))
        };
        let mut moved = request.policy.plan_folders().iter().flat_map(ResolvedPath::spellings);
        path.extension().is_some_and(|ending| ending == "md")
            && ([folders.home(), folders.worktree()].iter().flat_map(|top| top.spellings()).any(is_hosts)
                || moved.any(|folder| path.parent() == Some(folder)))
    };
    request.kind == ToolKind::Edit
        && !request.call.is_own()
        && request.files().flat_map(|file| file.roots()).all(|path| path.spellings().all(is_plan))
}
