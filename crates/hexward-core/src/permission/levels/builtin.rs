//! Level 0: the built-in denies.

use std::borrow::Cow;
use std::path::Path;

use super::{Case, Judge, Notes, quoted};
use crate::analysis::{FileUse, Reached, Target};
use crate::builtin::BuiltinDeny;
use crate::call::tool::ToolKind;
use crate::classifier::Likeness;
use crate::facts::Entry;
use crate::path::{Access, ResolvedPath};
use crate::permission::request::Request;
use crate::permission::{Action, ChainStep, Level, Refusal};

/// How many names of a tree are searched for protected ones. Changing a larger tree in bulk asks in any case.
pub(super) const NAMES_TO_LOOK_AT: usize = 20_000;

pub(super) struct BuiltinDenies;

impl Judge for BuiltinDenies {
    fn opinion(&self, case: &Case<'_>, notes: &mut Notes) -> ChainStep {
        let Some((deny, what)) = denies_met(case.request).next() else {
            return ChainStep::silent(Level::Builtin);
        };
        let guarded = case
            .request
            .files()
            .filter_map(|file| file.named().filter(|path| judge(case.request, path, file.access).is_some()));
        notes.refused.extend(guarded.take(4).filter_map(Likeness::of_file));
        let reason = format!("{what} is denied by {}. {}", Refusal::Builtin(deny), deny.remedy());
        ChainStep::says(Level::Builtin, Action::Deny, reason).by(deny.rule())
    }
}

/// Each built-in deny that the call meets, with what meets it.
pub(in crate::permission) fn denies_met(
    request: &Request<'_>,
) -> impl Iterator<Item = (BuiltinDeny, String)> {
    let unreadable =
        request.analysis.unreadable.iter().map(|why| (BuiltinDeny::Unreadable, format!("This call ({why})")));
    let commands = request.steps().iter().filter_map(|step| {
        step.forbidden.as_ref().map(|(deny, what)| (*deny, format!("{} ({what})", quoted(&step.text))))
    });
    let mut budget = NAMES_TO_LOOK_AT;
    // The sandbox holds what a checkout changes on its way.
    let files = request
        .steps()
        .iter()
        .flat_map(|step| &step.files)
        .filter(|file| !(file.by_checkout && request.sandboxed));
    unreadable.chain(commands).chain(files.filter_map(move |file| met_by_file(request, file, &mut budget)))
}

fn met_by_file(request: &Request<'_>, file: &FileUse, budget: &mut usize) -> Option<(BuiltinDeny, String)> {
    let mut test = |path: &ResolvedPath| {
        let deny = judge(request, path, file.access)?;
        Some((
            deny,
            match file.by_checkout {
                true => format!(
                    "This checkout or merge, which would change {path} and so needs a person to run it,"
                ),
                false => format!("{} {path}", file.access.title()),
            },
        ))
    };
    if let Some(met) = file.named().and_then(&mut test) {
        return Some(met);
    }
    let folders = request.policy.folders();
    if folders.is_fenced() && request.kind != ToolKind::Shell && !request.is_inside(file) {
        return Some((BuiltinDeny::TenantFence, format!("{} {}", file.access.title(), file.target)));
    }
    let filter = file.filter.as_deref();
    let follows = match &file.target {
        Target::Hidden(text) => {
            // Whatever the unknown part is, a protected name after it stays protected.
            let known = text.replace(['"', '\''], "");
            return test(&ResolvedPath::already_real(format!("/…/{}", known.trim_start_matches('/'))))
                .filter(|_| !known.contains(".."))
                .map(|(deny, _)| (deny, format!("{} {}", file.access.title(), file.target)));
        }
        _ if file.is_vague() => false,
        _ if file.access.changes() => !is_left_to_sandbox(request, file),
        // A search may pass the settings files, and the sandbox hides them from a glob.
        Target::Glob(..) => !request.sandboxed,
        Target::Found(_) => {
            !request.sandboxed
                && filter.is_some_and(|filter| filter.names.iter().any(|(name, _)| !name.starts_with('*')))
        }
        Target::Path(_) | Target::Tree(_) => false,
    };
    let mut test_inside =
        |path: &ResolvedPath| test(path).filter(|_| !goes_with_its_clone(request, file, path));
    match follows.then(|| file.reached(request.facts, budget, &mut test_inside))? {
        // Packages and test fixtures in build output hold such names, and no host reads them there.
        Reached::Hit(_) if file.named().is_some_and(|tree| request.facts.is_ignored(tree.real())) => None,
        Reached::Hit(met) => Some(met),
        Reached::Nothing | Reached::TooMany => None,
    }
}

/// Whether a search of the project picks files by their ending alone, as `find . -name '*.md'` does. It names no
/// protected file, so the sandbox holds what it changes of those.
fn is_left_to_sandbox(request: &Request<'_>, file: &FileUse) -> bool {
    let (Target::Found(root), Some(filter)) = (&file.target, &file.filter) else { return false };
    request.sandboxed
        && request.is_inside(file)
        && filter.names.iter().all(|(name, _)| name.starts_with("*."))
        && judge(request, &ResolvedPath::already_real(root.real().join("…")), file.access).is_none()
}

/// Whether the path is removed only as part of a whole nested checkout. The sandbox holds what must stay of that.
fn goes_with_its_clone(request: &Request<'_>, file: &FileUse, path: &ResolvedPath) -> bool {
    let Some(tree) = file.named().filter(|_| request.sandboxed && file.access == Access::Remove) else {
        return false;
    };
    let worktree = request.policy.folders().worktree().real();
    let mut within = path.real().ancestors().skip(1).take_while(|folder| folder.starts_with(tree.real()));
    tree.real() != worktree
        && tree.real().starts_with(worktree)
        && within.any(|top| request.facts.entry(&top.join(".git")) != Entry::Missing)
}

/// A protected file that a vague search might pick for a change. The sandbox would stop that.
pub(super) fn perhaps_changed(request: &Request<'_>) -> Option<(BuiltinDeny, String)> {
    let mut budget = NAMES_TO_LOOK_AT;
    let is_vague = |file: &&FileUse| file.access.changes() && file.is_vague();
    request.files().filter(|_| !request.sandboxed).filter(is_vague).find_map(|file| {
        match file.reached(request.facts, &mut budget, &mut |path| {
            let as_entry_point = || request.checkouts.protection().judge(path.real(), file.access);
            let is_scratch = request.policy.folders().is_scratch(path, request.sandboxed);
            let deny = judge(request, path, file.access).or_else(as_entry_point).filter(|_| !is_scratch)?;
            Some((deny, path.to_string()))
        }) {
            Reached::Hit(met) => Some(met),
            Reached::Nothing | Reached::TooMany => None,
        }
    })
}

fn judge(request: &Request<'_>, path: &ResolvedPath, access: Access) -> Option<BuiltinDeny> {
    // What lies in the session's own /tmp goes with the session, and no host reads settings from it.
    if request.policy.folders().is_scratch(path, request.sandboxed) {
        return None;
    }
    let denies = |spelling: &Path| {
        // A host takes no note for a hook. A command could make it a link to a folder of hooks, but a file tool cannot.
        let is_note = request.kind == ToolKind::Edit
            && !request.call.is_own()
            && spelling.extension().is_some_and(|ending| ending == "md")
            && spelling.parent().is_some_and(|folder| folder.ends_with(".github/hooks"));
        // So it is judged as if it lay beside that folder.
        let judged = if is_note {
            spelling.ancestors().nth(2)?.join("notes.md").into()
        } else {
            Cow::Borrowed(spelling)
        };
        request.checkouts.protection().denies(&judged, access)
    };
    path.spellings().find_map(denies)
}
