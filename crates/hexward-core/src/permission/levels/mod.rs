//! The chain of seven levels. Every level is heard, and the lowest with an opinion wins.

mod automatic;
mod builtin;
mod entry_points;
mod fallback;
mod hooks;
mod placeholder;
mod plan;
mod restrictions;
mod withheld;

pub(super) use builtin::denies_met as builtin_denies_met;

use self::entry_points::EntryPoints;
use super::coverage::Coverage;
use super::decision::Subject;
use super::request::Request;
use super::{Action, Approver, ChainStep, Decision, Evidence, Level, Mode, Needs, suggestion};
use crate::classifier::{Likeness, Verdict};
use crate::text::shortened;

/// Whether the call names an entry point for a change.
pub(super) fn changes_entry_point(request: &Request<'_>) -> bool {
    EntryPoints::of(request).opinion().is_some()
}

/// What a level is shown.
struct Case<'a> {
    request: &'a Request<'a>,
    mode: Mode,
    evidence: &'a Evidence<'a>,
    /// What the allow rules and the mode leave open.
    coverage: Coverage<'a>,
    entry_points: EntryPoints,
}

/// What the levels find out beside their opinions.
#[derive(Default)]
struct Notes {
    /// Whether a lower level has an opinion already.
    settled: bool,
    /// Why `accept_all` must not answer an ask.
    needs_person: Option<String>,
    /// Whether an allow rule would change nothing, because the ask stands above it.
    outranks_allow_rules: bool,
    verdict: Option<Verdict>,
    refused: Vec<Likeness>,
}

/// One level of the chain.
trait Judge {
    fn opinion(&self, case: &Case<'_>, notes: &mut Notes) -> ChainStep;
}

const CHAIN: [&dyn Judge; 7] = [
    &builtin::BuiltinDenies,
    &restrictions::DenyRules,
    &restrictions::AskRules,
    &hooks::HookAllow,
    &hooks::HookDeny,
    &automatic::AutomaticApproval,
    &fallback::ModeFallback,
];

pub(super) fn decide(request: Request<'_>, mode: Mode, evidence: &Evidence<'_>) -> Decision {
    let policy = request.policy;
    let coverage = Coverage::of(&request, &[&policy.program_allows, &policy.allows], mode);
    let case = Case { request: &request, mode, evidence, coverage, entry_points: EntryPoints::of(&request) };
    let mut notes = Notes::default();
    let chain = CHAIN.map(|judge| {
        let step = judge.opinion(&case, &mut notes);
        notes.settled |= step.action.is_some();
        step
    });
    let (outcome, approver) = guarded(&chain, answered(&chain, &case, &notes));
    let action = outcome.action.unwrap_or(Action::Deny);
    let mut suggested_rules = Vec::new();
    let mut reason = outcome.reason;
    if action == Action::Ask {
        notes.refused.extend(case.coverage.open_steps.iter().filter_map(|step| Likeness::of_step(step)));
        if !notes.outranks_allow_rules {
            suggested_rules = suggestion::narrow_rules(&request, &case.coverage);
            if suggested_rules.is_empty() {
                reason.extend(suggestion::advice_for_own_tool(&request));
            }
        }
        if !suggested_rules.is_empty() {
            reason += &format!(
                " To allow it for good, add {} to permissions.allow.",
                suggested_rules.join(" and ")
            );
            if request.sandboxed && case.coverage.open_files.iter().any(|file| !request.is_inside(file)) {
                reason += " No rule opens a folder in the sandbox: add it to permissions.additionalDirectories too.";
            }
        }
    }
    let mut needs = Needs::of(&request, &case.coverage.open_steps);
    needs.paths.retain(|need| !case.entry_points.paths.contains(need));
    needs.paths.extend(case.entry_points.paths);
    let subject = Subject {
        call: request.call.clone(),
        cwd: request.cwd.real().to_path_buf(),
        needs,
        likenesses: notes.refused,
        analysis: request.analysis,
    };
    Decision {
        action,
        level: outcome.level,
        matched_rule: outcome.matched_rule,
        source: outcome.source,
        reason,
        mode,
        approver,
        suggested_rules,
        verdict: notes.verdict,
        chain,
        subject: subject.into(),
    }
}

/// The lowest opinion, after `accept_all` has answered it.
fn answered(chain: &[ChainStep; 7], case: &Case<'_>, notes: &Notes) -> (ChainStep, Option<Approver>) {
    let [.., hook_deny, _, fallback] = chain;
    let mut outcome = chain.iter().find(|step| step.action.is_some()).unwrap_or(fallback).clone();
    match outcome.action {
        Some(Action::Allow) => {
            let approver = match outcome.level {
                Level::HookAllow if case.evidence.hooks.iter().any(|hook| hook.action == Action::Allow) => {
                    Approver::Hook
                }
                Level::Automatic if notes.verdict.is_some() => Approver::Classifier,
                Level::Fallback => Approver::Mode,
                _ => Approver::Rule,
            };
            (outcome, Some(approver))
        }
        Some(Action::Ask) if case.mode == Mode::AcceptAll => match &notes.needs_person {
            _ if hook_deny.action.is_some() => (hook_deny.clone(), None),
            Some(why) => {
                let reason = format!("{why} accept_all does not answer for that, so the call is denied.");
                (ChainStep { action: Some(Action::Deny), reason, ..outcome }, None)
            }
            None if case.entry_points.opinion().is_some() => (outcome, None),
            None if restrictions::host_action(case.request).is_some() => (outcome, None),
            None => {
                let reason = format!("{} accept_all answered yes.", outcome.reason);
                (ChainStep { action: Some(Action::Allow), reason, ..outcome }, Some(Approver::AcceptAll))
            }
        },
        Some(Action::Ask) if hook_deny.action.is_some() => {
            outcome.reason = format!("{} {}", outcome.reason, hook_deny.reason);
            (outcome, None)
        }
        _ => (outcome, None),
    }
}

/// The last guard: whatever happened since, a deny of level 0 or 1 is the decision.
fn guarded(chain: &[ChainStep; 7], outcome: (ChainStep, Option<Approver>)) -> (ChainStep, Option<Approver>) {
    let [builtin, deny_rules, ..] = chain;
    match [builtin, deny_rules].into_iter().find(|step| step.action.is_some()) {
        Some(deny) => (ChainStep { action: Some(Action::Deny), ..deny.clone() }, None),
        None => outcome,
    }
}

/// A command as reasons quote it.
fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 120))
}
