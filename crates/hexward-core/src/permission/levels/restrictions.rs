//! Levels 1 and 2: deny rules and ask rules, and what stands beside them.

use super::{Case, Judge, Notes, builtin, hooks, plan, quoted, withheld};
use crate::analysis::{FileUse, HostAction, Program, Reached, Step, Target};
use crate::call::tool::ToolKind;
use crate::classifier::Likeness;
use crate::path::ResolvedPath;
use crate::permission::request::Request;
use crate::permission::rule::Match;
use crate::permission::rule_set::RuleSet;
use crate::permission::{Action, ChainStep, Level, PermissionRule, Refusal};

/// How many names the walks of one call may look at for files that a rule covers.
const NAMES_TO_LOOK_AT: usize = 300_000;

pub(super) struct DenyRules;

impl Judge for DenyRules {
    fn opinion(&self, case: &Case<'_>, notes: &mut Notes) -> ChainStep {
        if let Some(hit) = surely_met(&case.request.policy.denies, case.request) {
            notes.refused.extend(hit.likeness);
            let refusal = Refusal::Rule(hit.rule);
            let reason = format!("{} is denied by {refusal}. {}", hit.what, refusal.remedy());
            return ChainStep::says(Level::Deny, Action::Deny, reason).by_rule(hit.rule);
        }
        hooks::opinion(case, Level::Deny, Action::Deny, |hook| hook.veto)
            .or_else(|| withheld::named(case))
            .or_else(|| plan::refusal(case))
            .or_else(|| super::placeholder::refusal(case.request))
            .unwrap_or_else(|| ChainStep::silent(Level::Deny))
    }
}

pub(super) struct AskRules;

impl Judge for AskRules {
    fn opinion(&self, case: &Case<'_>, notes: &mut Notes) -> ChainStep {
        let request = case.request;
        let (denies, asks) = (&request.policy.denies, &request.policy.asks);
        let ask =
            |hit: Hit<'_>, reason: String| ChainStep::says(Level::Ask, Action::Ask, reason).by_rule(hit.rule);
        let uncertain = |hit: Hit<'_>| {
            let reason = format!(
                "{}, so the {} rule {} might cover it.",
                hit.what,
                hit.rule.action(),
                hit.rule.cited()
            );
            ask(hit, reason + " Spell it out or narrow it, or ask a person.")
        };
        let hidden = hidden_command(denies, request).map(uncertain);
        let for_person = hidden.or_else(|| outside_sandbox(case)).or_else(|| protected_file(request));
        let for_person = for_person.or_else(|| opaque_command(case));
        notes.needs_person = for_person.as_ref().map(|step| step.reason.clone());
        let by_rule = || {
            let hit = surely_met(asks, request)?;
            notes.refused.extend(hit.likeness.clone());
            let advice = hit.rule.reason().map(|reason| format!(" {reason}")).unwrap_or_default();
            let reason =
                format!("{} needs a person's approval by the rule {}.{advice}", hit.what, hit.rule.cited());
            Some(ask(hit, reason))
        };
        let opinion = for_person
            .or_else(|| host_action(request))
            .or_else(|| case.entry_points.opinion())
            .or_else(by_rule)
            .or_else(|| hooks::opinion(case, Level::Ask, Action::Ask, |_| true))
            .or_else(|| hidden_command(asks, request).map(uncertain))
            // The sandbox enforces path denies, but knows nothing of ask rules.
            .or_else(|| {
                (!request.sandboxed).then(|| unnamed_file(denies, request, true)).flatten().map(uncertain)
            })
            .or_else(|| hosts_tmp(request))
            .or_else(|| withheld::reached(case))
            .or_else(|| unnamed_file(asks, request, false).map(uncertain));
        notes.outranks_allow_rules = opinion.is_some();
        opinion.or_else(|| mcp_not_opted_in(case)).unwrap_or_else(|| ChainStep::silent(Level::Ask))
    }
}

/// A rule, and the part of the call that meets it.
struct Hit<'a> {
    rule: &'a PermissionRule,
    what: String,
    likeness: Option<Likeness>,
}

fn surely_met<'a>(rules: &'a RuleSet, request: &Request<'_>) -> Option<Hit<'a>> {
    if let Some(rule) = rules.general().find(|rule| rule.matches_whole(request.call)) {
        return Some(Hit {
            rule,
            what: format!("This call of {}", quoted(request.call.tool_name())),
            likeness: None,
        });
    }
    let by_step = request.steps().iter().find_map(|step| {
        let rule = rules.for_step(step).find(|rule| rule.restricts_step(step) == Match::Yes)?;
        Some(Hit { rule, what: quoted(&step.text), likeness: Likeness::of_step(step) })
    });
    by_step.or_else(|| {
        request.files().find_map(|file| {
            let path = file.named()?;
            let rule = rules.restricting(path, file.access)?;
            Some(Hit {
                rule,
                what: format!("{} {path}", file.access.title()),
                likeness: Likeness::of_file(path),
            })
        })
    })
}

fn hidden_command<'a>(rules: &'a RuleSet, request: &Request<'_>) -> Option<Hit<'a>> {
    request.steps().iter().find_map(|step| {
        let is_partly_hidden =
            step.program == Program::Hidden || step.args.iter().any(|arg| arg.shape.is_some());
        let might = |rule: &&PermissionRule| rule.restricts_step(step) == Match::Maybe;
        let Some(rule) = is_partly_hidden.then(|| rules.for_step(step).find(might)).flatten() else {
            return possible_command(rules, step);
        };
        Some(Hit {
            rule,
            what: format!("What {} runs cannot be known beforehand", quoted(&step.text)),
            likeness: None,
        })
    })
}

/// A command among the step's arguments that a rule covers.
fn possible_command<'a>(rules: &'a RuleSet, step: &Step) -> Option<Hit<'a>> {
    step.possible.iter().find_map(|inner| {
        let by_file = || inner.files.iter().find_map(|file| rules.restricting(file.named()?, file.access));
        let rule =
            rules.for_step(inner).find(|rule| rule.restricts_step(inner) == Match::Yes).or_else(by_file)?;
        Some(Hit {
            rule,
            what: format!("{} may start {}", quoted(&step.text), quoted(&inner.text)),
            likeness: None,
        })
    })
}

/// A file that a glob or a search reaches, or (if `hidden_counts`) one that cannot be known.
fn unnamed_file<'a>(rules: &'a RuleSet, request: &Request<'_>, hidden_counts: bool) -> Option<Hit<'a>> {
    let mut budget = NAMES_TO_LOOK_AT;
    let met = |file: &FileUse| {
        let first = rules.path_rules().find(|rule| !rule.is_exemption() && rule.governs(file.access))?;
        if let Target::Hidden(text) = &file.target {
            let what = format!("The file {} cannot be known beforehand", quoted(text));
            return hidden_counts.then_some(Hit { rule: first, what, likeness: None });
        }
        let mut test = |path: &ResolvedPath| {
            let rule = rules.restricting(path, file.access)?;
            Some(Hit { rule, what: format!("A glob or recursive walk reaches {path}"), likeness: None })
        };
        match file.reached(request.facts, &mut budget, &mut test) {
            Reached::Nothing => None,
            Reached::Hit(hit) => Some(hit),
            Reached::TooMany => Some(Hit {
                rule: first,
                what: format!("A recursive walk of {} reaches too many files to look at", file.target),
                likeness: None,
            }),
        }
    };
    request.files().find_map(met)
}

fn protected_file(request: &Request<'_>) -> Option<ChainStep> {
    let (deny, path) = builtin::perhaps_changed(request)?;
    let reason = format!(
        "A recursive change may reach {path}, which {} guards. Leave it out, or ask a person.",
        deny.rule()
    );
    Some(ChainStep::says(Level::Ask, Action::Ask, reason).by(deny.rule()))
}

/// These act past the sandbox's walls, so no rule or mode approves one.
pub(super) fn host_action(request: &Request<'_>) -> Option<ChainStep> {
    let (step, host_action) = request.steps().iter().find_map(|step| Some((step, step.host_action?)))?;
    let (deed, advice) = match host_action {
        HostAction::Undo => ("takes changes to files back", " `hexward changes` shows them."),
        HostAction::Allow => ("changes which hosts sandboxed commands may reach from now on", ""),
        HostAction::Expose => {
            ("opens a server in the sandbox to this machine's browser and other programs", "")
        }
    };
    let reason = format!("{} {deed}, which always needs a person's approval.{advice}", quoted(&step.text));
    Some(ChainStep::says(Level::Ask, Action::Ask, reason).by(format!("built-in:{}", host_action.verb())))
}

/// No rule opens it, so the command would only fail to find the file.
fn hosts_tmp(request: &Request<'_>) -> Option<ChainStep> {
    let reason = format!(
        "{} lies in this machine's /tmp, not in the session's own. A person's yes lets the session read it.",
        quoted(&request.hosts_tmp.first()?.to_string_lossy())
    );
    Some(ChainStep::says(Level::Ask, Action::Ask, reason).by("built-in:machine-tmp"))
}

fn outside_sandbox(case: &Case<'_>) -> Option<ChainStep> {
    let confinement = case.evidence.confinement.filter(|_| case.request.sandboxed)?;
    let step = case.request.steps().iter().find(|step| confinement.runs_outside(step))?;
    let reason = format!(
        "{} is listed to run outside the sandbox, which always needs a person's approval.",
        quoted(&step.text)
    );
    Some(ChainStep::says(Level::Ask, Action::Ask, reason).by("sandbox.excludedCommands"))
}

/// Nothing would keep such a command from the protected files. A rule can vouch for a tool that is not known, whose
/// `command` may be no command at all; an MCP tool needs one in any case.
fn opaque_command(case: &Case<'_>) -> Option<ChainStep> {
    let tool = case.request.call.tool_name();
    let advice = match case.request.kind {
        _ if !case.request.is_opaque => return None,
        ToolKind::PowerShell => "Use Bash instead.".to_owned(),
        ToolKind::Other if !case.coverage.is_complete() => {
            format!("Use Bash instead, or add {} to permissions.allow.", quoted(tool))
        }
        _ => return None,
    };
    let reason = format!(
        "{} runs a command that hexward can neither analyse nor confine, so it needs a person's approval in every mode. {advice}",
        quoted(tool)
    );
    Some(ChainStep::says(Level::Ask, Action::Ask, reason).by("built-in:unconfined-command"))
}

fn mcp_not_opted_in(case: &Case<'_>) -> Option<ChainStep> {
    let tool = case.request.call.tool_name();
    let opted_in = case.coverage.is_complete() || case.request.policy.is_classified_mcp(tool);
    (case.request.kind == ToolKind::Mcp && !opted_in).then(|| {
        let reason =
            format!("{} is an MCP tool that no rule opts in, so it needs a person's approval.", quoted(tool));
        ChainStep::says(Level::Ask, Action::Ask, reason)
    })
}
