//! The places that are protected because git's configuration names them.

use std::path::{Path, PathBuf};

use super::entry_points::{self, GIT_HOOKS};
use super::{BuiltinDeny, Protection, names};
use crate::facts::{Entry, Facts, GitSetup, HooksPath};
use crate::path::{Access, ResolvedPath, is_below};

impl Protection {
    /// Guards the hooks and the included files of a checkout, once the worktree is named. Returns the new places.
    pub fn add_git_setup(&mut self, setup: &GitSetup, facts: &dyn Facts) -> Vec<PathBuf> {
        let known = self.places.len();
        for file in setup.includes.iter().map(|file| ResolvedPath::new(file, facts)) {
            if !self.holds_checkout(&file, setup) {
                file.spellings().for_each(|path| self.add_once(path, BuiltinDeny::GitUserConfig));
            }
        }
        for hooks in &setup.hooks {
            let named = setup.top.join(&hooks.folder);
            // husky's hooks in `_` run the scripts of the same names beside it.
            let scripts = named.parent().filter(|_| named.ends_with("_"));
            for folder in scripts.into_iter().chain([&*named]).map(|path| ResolvedPath::new(path, facts)) {
                if self.holds_checkout(&folder, setup) {
                    let files = GIT_HOOKS.iter().map(|name| folder.join(name, facts));
                    files.for_each(|file| self.add_hooks(&file, hooks, setup, facts));
                } else {
                    self.add_hooks(&folder, hooks, setup, facts);
                }
            }
        }
        self.approve_entry_points(&self.requested.clone());
        self.places.iter().skip(known).map(|(path, _)| path.clone()).collect()
    }

    /// To guard all of such a folder would stop the work in it.
    fn holds_checkout(&self, folder: &ResolvedPath, setup: &GitSetup) -> bool {
        let mut tops = self.project.iter().chain([&setup.top]);
        tops.any(|top| folder.spellings().any(|folder| is_below(top, folder)))
    }

    fn add_hooks(&mut self, place: &ResolvedPath, hooks: &HooksPath, setup: &GitSetup, facts: &dyn Facts) {
        let below = place.written().strip_prefix(&setup.top).ok().filter(|_| hooks.folder.is_relative());
        if let Some(below) = below {
            let inherited = HooksPath { folder: below.into(), ..hooks.clone() };
            let is_named = entry_points::is_named_in(&names::lowered(below), Access::Write);
            if !is_named && !self.inherited_hooks.contains(&inherited) {
                self.inherited_hooks.push(inherited);
            }
            if setup.git_folder.starts_with(&hooks.inherited_in)
                && facts.entry(place.real()) == Entry::Missing
            {
                self.unmade.push(place.written().into());
            }
        }
        // Such as `.husky`, which needs no place of its own.
        let first = below.and_then(|below| Some(setup.top.join(below.iter().next()?)));
        let first = first.filter(|first| self.is_entry_point(first, Access::MakeFolder));
        let others =
            place.spellings().filter(|path| first.as_ref().is_none_or(|first| !is_below(path, first)));
        others.for_each(|path| self.add_once(path, BuiltinDeny::EntryPoint));
    }

    fn add_once(&mut self, path: &Path, deny: BuiltinDeny) {
        if !self.places().any(|known| known == (path, deny)) {
            self.places.push((path.into(), deny));
        }
    }

    pub(crate) fn inherited_hooks(&self) -> &[HooksPath] {
        &self.inherited_hooks
    }

    /// Whether git, or a hook manager that it starts, runs the file or takes its configuration from it.
    pub(crate) fn is_run_by_git(&self, path: &Path) -> bool {
        use BuiltinDeny::{GitConfig, GitHooks, GitUserConfig};
        let is_included = |(place, deny)| deny == GitUserConfig && place == path;
        matches!(self.denies(path, Access::Write), Some(GitConfig | GitHooks))
            || self.places().any(is_included)
            || (self.is_entry_point(path, Access::Write) && !entry_points::is_editors(&names::lowered(path)))
    }
}
