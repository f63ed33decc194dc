//! Level 6: what the mode says when nothing else has an opinion.

use super::{Case, Judge, Notes, plan, quoted};
use crate::analysis::{Effect, FileUse};
use crate::permission::coverage::Coverage;
use crate::permission::{Action, ChainStep, Level};

pub(super) struct ModeFallback;

impl Judge for ModeFallback {
    fn opinion(&self, case: &Case<'_>, notes: &mut Notes) -> ChainStep {
        let mode = case.mode;
        let says =
            |action, reason| ChainStep::says(Level::Fallback, action, reason).by(format!("mode:{mode}"));
        if mode.bypasses() {
            return says(Action::Allow, format!("Mode {mode} allows what no rule or hook stops."));
        }
        let by_mode_alone;
        let coverage = if case.coverage.rules.is_empty() || !case.coverage.is_complete() {
            &case.coverage
        } else {
            by_mode_alone = Coverage::of(case.request, &[], mode);
            &by_mode_alone
        };
        if coverage.is_complete() || plan::edits_plan_file(case.request) {
            return says(Action::Allow, format!("Mode {mode} allows this inside the allowed folders."));
        }
        let why = match (&notes.verdict, coverage.open_steps.first(), coverage.open_files.first()) {
            (Some(verdict), ..) if !verdict.is_safe() => verdict.grounds.join("; "),
            (_, Some(step), _) => format!("no rule allows {}", quoted(&step.text)),
            (_, None, file) => file.map(|file| open_file(file, case)).unwrap_or_default(),
        };
        says(Action::Ask, format!("Mode {mode} needs a person's approval: {why}."))
    }
}

fn open_file(file: &FileUse, case: &Case<'_>) -> String {
    let mut findings = case.request.steps().iter().flat_map(|step| &step.findings);
    if let Some(secret) = findings.find(|finding| finding.effect == Effect::ReadsSecrets) {
        return format!("{} {}", case.request.call.tool_name(), secret.grounds);
    }
    let place = if case.request.is_inside(file) { "" } else { ", which is outside the allowed folders" };
    let access = case.request.analysis.needed_access(file, case.request.policy.folders(), case.request.facts);
    format!("no rule allows {access} {}{place}", file.target)
}
