//! The entry points that a call changes, for which a person is asked in every mode.

use std::path::PathBuf;

use super::builtin::NAMES_TO_LOOK_AT;
use crate::analysis::Target;
use crate::builtin::{BuiltinDeny, Checkouts, Protection};
use crate::path::{Access, ResolvedPath, is_below};
use crate::permission::request::Request;
use crate::permission::{Action, ChainStep, Level};

/// An approval is read by a person, so it opens no more than this.
const MOST: usize = 64;

#[derive(Default)]
pub(super) struct EntryPoints {
    /// The first change, in words.
    first: Option<String>,
    /// What a yes opens to the call.
    pub(super) paths: Vec<(PathBuf, Access)>,
}

impl EntryPoints {
    pub(super) fn of(request: &Request<'_>) -> Self {
        let mut checkouts = request.checkouts.clone();
        match Self::gather(request, &mut checkouts) {
            (_, true) => Self::gather(request, &mut checkouts).0,
            (found, false) => found,
        }
    }

    /// Also whether it has met a checkout in a tree, whose hooks it may have passed by then.
    fn gather(request: &Request<'_>, checkouts: &mut Checkouts<'_>) -> (Self, bool) {
        let (mut found, mut budget, mut has_news) = (Self::default(), NAMES_TO_LOOK_AT, false);
        let files = request.steps().iter().flat_map(|step| &step.files);
        // The sandbox holds what a checkout changes on its way.
        for file in files.filter(|file| file.access.changes() && !(file.by_checkout && request.sandboxed)) {
            if let Some(path) = file.named() {
                found.add(request, checkouts.protection(), path, file.access);
            }
            if let Target::Hidden(text) = &file.target {
                let known = PathBuf::from(text.replace(['"', '\''], ""));
                if checkouts.protection().is_entry_point(&known, file.access) {
                    found.first.get_or_insert_with(|| format!("{} {}", file.access.title(), file.target));
                }
            } else if !file.is_vague() {
                file.reached(request.facts, &mut budget, &mut |path| {
                    has_news |= checkouts.look_in_passing(path);
                    found.add(request, checkouts.protection(), path, file.access);
                    None::<()>
                });
            }
        }
        (found, has_news)
    }

    fn add(&mut self, request: &Request<'_>, protection: &Protection, path: &ResolvedPath, access: Access) {
        let folders = request.policy.folders();
        for spelling in path.spellings().filter(|spelling| protection.is_entry_point(spelling, access)) {
            if folders.is_scratch(path, request.sandboxed) {
                return;
            }
            self.first.get_or_insert_with(|| format!("{} {path}", access.title()));
            let is_listed = |(listed, how): &(PathBuf, Access)| *how == access && is_below(spelling, listed);
            let can_be_granted = request.holds(path) || (spelling == path.real() && !folders.is_fenced());
            if can_be_granted && self.paths.len() < MOST && !self.paths.iter().any(is_listed) {
                self.paths.push((spelling.into(), access));
            }
        }
    }

    pub(super) fn opinion(&self) -> Option<ChainStep> {
        let guard = BuiltinDeny::EntryPoint;
        let reason = format!(
            "{} needs a person's approval in every mode, by {}, which guards {}.",
            self.first.as_ref()?,
            guard.rule(),
            guard.subject()
        );
        Some(ChainStep::says(Level::Ask, Action::Ask, reason).by(guard.rule()))
    }
}
