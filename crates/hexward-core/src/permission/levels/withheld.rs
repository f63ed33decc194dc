//! The paths that the sandbox's settings take away, for calls that do not run in it.

use super::Case;
use crate::analysis::{FileUse, Reached};
use crate::classifier::Confinement;
use crate::obstacle::Obstacle;
use crate::path::{Access, ResolvedPath};
use crate::permission::{Action, ChainStep, Level};

/// How many names the walks of one call may look at.
const NAMES_TO_LOOK_AT: usize = 300_000;

/// At level 1: the call names such a path.
pub(super) fn named(case: &Case<'_>) -> Option<ChainStep> {
    let settings = settings(case)?;
    opened(case).find_map(|file| {
        let path = file.named()?;
        let Obstacle { rule, grounds, remedy, .. } = obstacle(settings, path, file.access)?;
        let reason = format!("{} {path} is denied by {grounds}. {remedy}", file.access.title());
        Some(ChainStep::says(Level::Deny, Action::Deny, reason).by(rule))
    })
}

/// At level 2: a glob or a search comes upon one.
pub(super) fn reached(case: &Case<'_>) -> Option<ChainStep> {
    let (settings, mut budget) = (settings(case)?, NAMES_TO_LOOK_AT);
    opened(case).find_map(|file| {
        let mut test = |path: &ResolvedPath| {
            let Obstacle { rule, grounds, .. } = obstacle(settings, path, file.access)?;
            Some((format!("reaches {path}, which is denied by {grounds}"), rule))
        };
        let (what, rule) = match file.reached(case.request.facts, &mut budget, &mut test) {
            Reached::Nothing => return None,
            Reached::Hit(hit) => hit,
            Reached::TooMany => ("reaches too many files to look at".into(), "sandbox.filesystem".into()),
        };
        let reason = format!("A glob or recursive walk {what}. Narrow it, or ask a person.");
        Some(ChainStep::says(Level::Ask, Action::Ask, reason).by(rule))
    })
}

fn settings<'a>(case: &Case<'a>) -> Option<&'a dyn Confinement> {
    case.evidence.confinement.filter(|settings| !case.request.sandboxed && settings.withholds_files())
}

fn opened<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a FileUse> {
    case.request.files().filter(|file| file.access != Access::List)
}

fn obstacle(settings: &dyn Confinement, path: &ResolvedPath, access: Access) -> Option<Obstacle> {
    path.spellings().find_map(|name| settings.withholding(name, access))
}
