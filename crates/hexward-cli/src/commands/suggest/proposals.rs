//! From answered prompts to proposals, each of which has been tried on those calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hexward::{Action, Builder, Checker, Places};
use hexward_env::files;
use hexward_settings::Grant;

use super::grants::{self, Grants};
use super::widening;
use crate::commands::audit::past::PastCall;
use crate::failure::Failure;

const MOST_EXAMPLES: usize = 3;

/// One project's calls that were not simply allowed.
#[derive(Default)]
pub(super) struct History {
    /// Each with its command, path or URL.
    pub approved: Vec<(PastCall, String)>,
    /// By a person, or asked about and never run.
    pub refused: Vec<PastCall>,
    /// By a rule or a hook.
    pub denied: Vec<PastCall>,
}

/// Grants that spare prompts only together.
pub(super) struct Proposal {
    pub grants: Grants,
    pub spared: u64,
    pub examples: Vec<String>,
}

impl Proposal {
    /// It follows from the grants alone, so it cannot come to mean others while the log grows.
    pub fn id(&self) -> String {
        let grants = self.grants.iter().map(|grant| format!("{}: {}\n", grant.key(), grant.value()));
        hexward_env::sha256(grants.collect::<String>()).chars().take(8).collect()
    }
}

/// A call that was approved, and would still be asked about.
struct Habit<'a> {
    call: &'a PastCall,
    subject: &'a str,
    count: u64,
    grants: Grants,
}

/// What no proposal may come near.
#[derive(Default)]
struct Limits<'a> {
    /// Calls that are stopped now, and must be so afterwards.
    calls: Vec<&'a PastCall>,
    /// What a yes to a refused call would have granted.
    grants: Grants,
}

/// The proposals that spare at least `least` prompts, the most first. No prompt counts for two of them.
pub(super) fn of(history: &History, places: &Places, least: u64) -> Result<Vec<Proposal>, Failure> {
    let checker = Builder::default().places(places.clone()).checker()?;
    let mut limits = limits(history, &checker)?;
    let mut habits = habits(history, &checker, &mut limits)?;
    let approved: Grants = habits.iter().flat_map(|habit| &habit.grants).cloned().collect();
    let wider = widening::wider(&approved, &limits.grants, places);
    for habit in &mut habits {
        habit.grants = habit.grants.iter().map(|grant| wider.get(grant).unwrap_or(grant).clone()).collect();
    }

    let mut candidates: Vec<Grants> = habits.iter().map(|habit| habit.grants.clone()).collect();
    candidates.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    candidates.dedup();
    let mut proposals = Vec::new();
    for grants in candidates {
        let covered = || habits.iter().filter(|habit| habit.grants.is_subset(&grants));
        if covered().map(|habit| habit.count).sum::<u64>() < least {
            continue;
        }
        let Some(trial) = with_grants(places, &grants)? else { continue };
        let spared: Vec<&Habit<'_>> = covered().filter(|habit| is_allowed(habit.call, &trial)).collect();
        let count = spared.iter().map(|habit| habit.count).sum();
        if count >= least && !limits.calls.iter().any(|call| is_allowed(call, &trial)) {
            let mut examples: Vec<String> = spared.iter().map(|habit| habit.subject.to_owned()).collect();
            examples.dedup();
            examples.truncate(MOST_EXAMPLES);
            habits.retain(|habit| !habit.grants.is_subset(&grants));
            proposals.push(Proposal { grants, spared: count, examples });
        }
    }
    proposals.sort_by_key(|proposal| Reverse(proposal.spared));
    Ok(proposals)
}

fn limits<'a>(history: &'a History, checker: &Checker) -> Result<Limits<'a>, Failure> {
    let mut limits = Limits::default();
    for call in &history.refused {
        let decision = call.decide(checker, &[])?;
        limits.grants.extend(grants::rules(&decision));
        limits.grants.extend(grants::openings(&decision, call.sandboxed, checker).into_iter().flatten());
    }
    limits
        .calls
        .extend(history.refused.iter().chain(&history.denied).filter(|call| !is_allowed(call, checker)));
    Ok(limits)
}

/// Those that are not fit to be allowed for good go to the `limits`.
fn habits<'a>(
    history: &'a History,
    checker: &Checker,
    limits: &mut Limits<'a>,
) -> Result<Vec<Habit<'a>>, Failure> {
    let mut distinct = BTreeMap::new();
    for (call, subject) in history.approved.iter().filter(|(call, _)| call.gap.is_none()) {
        distinct.entry((subject, call.identity())).or_insert((call, 0)).1 += 1;
    }
    let (mut habits, mut trials) = (Vec::new(), BTreeMap::new());
    for ((subject, _), (call, count)) in distinct {
        let decision = call.decide(checker, &[])?;
        if decision.action() != Action::Ask {
            continue;
        }
        let openings = grants::openings(&decision, call.sandboxed, checker);
        let Some(mut grants) = openings.filter(|_| decision.may_become_a_habit()) else {
            limits.calls.push(call);
            continue;
        };
        // Once the sandbox has what a command needs, the classifier may allow it with no rule.
        if !grants.is_empty() && !trials.contains_key(&grants) {
            trials.insert(grants.clone(), with_grants(checker.places(), &grants)?);
        }
        if !trials.get(&grants).and_then(Option::as_ref).is_some_and(|trial| is_allowed(call, trial)) {
            grants.extend(grants::rules(&decision));
        }
        if !grants.is_empty() && grants.is_disjoint(&limits.grants) {
            habits.push(Habit { call, subject, count, grants });
        }
    }
    Ok(habits)
}

fn is_allowed(call: &PastCall, checker: &Checker) -> bool {
    call.decide(checker, &[]).is_ok_and(|decision| decision.action() == Action::Allow)
}

/// The policy as it would be with these grants. `None` if it would not load.
fn with_grants(places: &Places, grants: &Grants) -> Result<Option<Checker>, Failure> {
    // No command reaches hexward's state, so none can change what is tried.
    let file = places.state_dir().join(format!("trial-{}.json", std::process::id()));
    let text = Grant::add_all(&Vec::from_iter(grants.iter().cloned()), "").map_err(Failure::new)?;
    files::replace(&file, text.as_bytes())?;
    let checker = Builder::default().places(places.clone()).settings_file(&file).checker();
    std::fs::remove_file(&file)?;
    Ok(checker.ok())
}
