//! Level 5: allow rules, then the classifier.

use super::{Case, Judge, Notes};
use crate::call::tool::ToolKind;
use crate::classifier::{self, Class, Question};
use crate::permission::coverage::Coverage;
use crate::permission::{Action, ChainStep, Level, Mode};

pub(super) struct AutomaticApproval;

impl Judge for AutomaticApproval {
    fn opinion(&self, case: &Case<'_>, notes: &mut Notes) -> ChainStep {
        let as_in_default = as_in_default(case);
        let coverage = as_in_default.as_ref().unwrap_or(&case.coverage);
        if let Some(allowed) = allowed_by_rules(coverage, Level::Automatic) {
            return allowed;
        }
        if notes.settled || !is_for_classifier(case, coverage) {
            return ChainStep::silent(Level::Automatic);
        }
        let verdict = classifier::classify(&Question {
            call: case.request.call,
            analysis: &case.request.analysis,
            open_steps: &coverage.open_steps,
            open_files: &coverage.open_files,
            sandboxed: case.request.sandboxed,
            folders: case.request.policy.folders(),
            facts: case.request.facts,
            confinement: case.evidence.confinement,
            refused: case.evidence.refused,
            second_opinion: case.evidence.second_opinion,
        });
        let reason = format!("The classifier finds it {}: {}.", verdict.class, verdict.grounds.join("; "));
        let step = match verdict.class {
            Class::Safe => ChainStep::says(Level::Automatic, Action::Allow, reason).by("classifier"),
            Class::Unsafe | Class::Unknown => ChainStep { reason, ..ChainStep::silent(Level::Automatic) },
        };
        notes.verdict = Some(verdict);
        step
    }
}

/// The coverage under `default` of a command that `accept_edits` alone would allow. A host skips its own prompt for
/// this level's allow but not for the mode's, so the looser mode must not take the command away from this level.
fn as_in_default<'a>(case: &Case<'a>) -> Option<Coverage<'a>> {
    let (request, coverage) = (case.request, &case.coverage);
    let is_left_to_mode = coverage.is_complete() && coverage.rules.is_empty();
    (case.mode == Mode::AcceptEdits && request.kind == ToolKind::Shell && is_left_to_mode).then(|| {
        Coverage::of(request, &[&request.policy.program_allows, &request.policy.allows], Mode::Default)
    })
}

/// The file tools are never the classifier's. That a command only reads is its finding, which spares a host's prompt.
fn is_for_classifier(case: &Case<'_>, coverage: &Coverage<'_>) -> bool {
    let request = case.request;
    let mode_settles_edits = coverage.is_complete() && request.files().any(|file| file.access.changes());
    let is_for_rules_alone = case.mode == Mode::DontAsk && !coverage.is_complete();
    request.policy.has_classifier()
        && !case.mode.bypasses()
        && !is_for_rules_alone
        && match request.kind {
            ToolKind::Shell => !mode_settles_edits && !request.call.is_own(),
            ToolKind::Mcp => request.policy.is_classified_mcp(request.call.tool_name()),
            _ => false,
        }
}

pub(super) fn allowed_by_rules(coverage: &Coverage<'_>, level: Level) -> Option<ChainStep> {
    let first = coverage.rules.first().filter(|_| coverage.is_complete())?;
    let cited: Vec<String> = coverage.rules.iter().take(5).map(|rule| rule.cited()).collect();
    Some(
        ChainStep::says(level, Action::Allow, format!("Allowed by {}.", cited.join(", and "))).by_rule(first),
    )
}
