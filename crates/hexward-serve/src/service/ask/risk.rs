//! Why a call asks, and what it risks, in words for the approver. A decision's own reason is worded for the agent.

use std::cmp::Reverse;

use hexward::Decision;
use hexward::permission::Level;
use hexward_core::analysis::{Effect, Program};
use hexward_core::classifier::Class;
use hexward_core::text::{printable, shortened};

use crate::model::RiskLevel::{High, Low, Medium};
use crate::model::{Diff, Risk, RiskLevel};

const MAX_REASONS: usize = 8;
const MAX_QUOTE: usize = 120;

pub(super) fn why_asked(decision: &Decision) -> String {
    match decision.chain().iter().find(|step| step.level == decision.level()) {
        Some(step) if step.level != Level::Fallback => step.reason.clone(),
        _ => format!("No rule allows this call, and in the mode `{}` a person decides.", decision.mode()),
    }
}

/// `confined` says that the service runs the call itself.
pub(super) fn assess(decision: &Decision, confined: bool, diff: Option<&Diff>) -> Risk {
    let mut found = from_effects(decision);
    if found.is_empty() {
        found.extend(from_classifier(decision));
    }
    if decision.matched_rule().is_some_and(|rule| rule.starts_with("built-in:")) {
        found.push((High, "It touches something that hexward guards in every mode.".into()));
    }
    let command = decision.call().field("command").unwrap_or_default();
    if command.split(['\n', '\t']).any(|part| printable(part) != part) {
        found.push((Medium, "It has control characters, which can disguise a command.".into()));
    }
    found.extend(diff.and_then(from_diff));
    if !decision.needs().to_string().is_empty() {
        found.push((Medium, "It reaches beyond the worktree, to other files or to the network.".into()));
    }
    if !confined {
        found.push((Medium, "The agent runs it itself, so no sandbox limits what it does.".into()));
    }
    found.sort_by_key(|(level, _)| Reverse(*level));
    let level = found.first().map_or(Low, |(level, _)| *level);
    let mut reasons: Vec<String> = found.into_iter().map(|(_, reason)| reason).collect();
    reasons.dedup();
    if reasons.len() > MAX_REASONS {
        let more = reasons.split_off(MAX_REASONS - 1).len();
        reasons.push(format!("There are {more} more such reasons."));
    }
    if reasons.is_empty() {
        reasons.push(match diff {
            Some(_) => "It changes one file, and hexward does not judge what the new text does.".into(),
            None => "hexward knows of no risky effect, and keeps the call within the policy.".into(),
        });
    }
    Risk { level, reasons }
}

fn from_effects(decision: &Decision) -> Vec<(RiskLevel, String)> {
    let mut found = Vec::new();
    for step in &decision.analysis().steps {
        let subject = match shortened(&step.text, MAX_QUOTE) {
            text if decision.call().is_shell() => format!("`{text}`"),
            _ => "it".to_owned(),
        };
        for finding in &step.findings {
            let grounds = shortened(&finding.grounds, 300);
            found.extend(harm(finding.effect).map(|harm| (High, format!("{harm}: {subject} {grounds}."))));
        }
        if step.program == Program::Hidden {
            found.push((Medium, "A part of it cannot be known before it runs.".into()));
        }
    }
    found
}

fn harm(effect: Effect) -> Option<&'static str> {
    Some(match effect {
        Effect::Network => return None,
        Effect::DestroysWork => "Work may be lost",
        Effect::Publishes => "Others will see it",
        Effect::ReadsSecrets => "Secrets may be exposed",
        Effect::RaisesPrivilege => "It gains rights",
        Effect::RunsDownloadedCode => "Unseen code will run",
        Effect::ChangesSystem => "The machine will change",
        Effect::KillsProcesses => "Other programs may be stopped",
        _ => "It has a risky effect",
    })
}

fn from_classifier(decision: &Decision) -> Option<(RiskLevel, String)> {
    let verdict = decision.verdict()?;
    let grounds = verdict.grounds.join("; ");
    match verdict.class {
        Class::Safe => None,
        Class::Unknown => Some((Medium, format!("hexward cannot tell that it is safe: {grounds}."))),
        Class::Unsafe => Some((High, format!("hexward judges it unsafe: {grounds}."))),
    }
}

fn from_diff(diff: &Diff) -> Option<(RiskLevel, String)> {
    const MANY_LINES: usize = 20;
    if diff.note.is_some() {
        Some((Medium, "It changes a file whose content is not shown here.".into()))
    } else if diff.removed >= MANY_LINES && diff.removed > 2 * diff.added {
        Some((Medium, format!("It removes {} lines, and adds {}.", diff.removed, diff.added)))
    } else {
        None
    }
}
