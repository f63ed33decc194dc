//! Whether deleting something loses work, and whether it wipes the machine or the user's files.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::{Call, secrets};
use crate::analysis::shell::{Value, Walker};
use crate::analysis::{Effect, FileUse, Step, Target};
use crate::builtin::BuiltinDeny;
use crate::facts::{Entry, Facts, Tracking};
use crate::glob::{Case, name_matches};
use crate::path::{Access, ResolvedPath};

/// A command that removes more files than this, one by one, removes in bulk. It also bounds the questions to git.
const MOST_REMOVALS: usize = 12;

/// Folders that tools make. One that does not exist yet is taken for such output, with all below it.
const BUILD_OUTPUT: &str = "target build dist out obj bin _build coverage htmlcov node_modules vendor .venv venv \
    .tox .nox .eggs *.egg-info .cache .next .nuxt .output .turbo .gradle .parcel-cache .svelte-kit .angular .vite";
/// Names that only ever belong to a cache.
const CACHES: &str = "__pycache__ *.pyc *.pyo .pytest_cache .mypy_cache .ruff_cache";
/// Undo saves nothing in a folder that holds one of these.
const REBUILDABLE_SIGNS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// Words in the name of a file that was made to be thrown away.
const THROWAWAY: &[&str] =
    &["tmp", "temp", "scratch", "debug", "repro", "reproduce", "probe", "bak", "orig", "rej", "log", "out"];

impl Walker<'_> {
    pub(super) fn remove(&mut self, step: &mut Step, file: &Value, recursive: bool) {
        let first = step.files.len();
        self.use_files(step, file, Access::Remove, recursive.then(Arc::default).as_ref());
        self.judge_removal(step, first, file);
    }

    /// Empties a file, or clears a folder of what git does not track.
    pub(super) fn erase(&mut self, step: &mut Step, file: &Value, is_folder: bool) {
        let first = step.files.len();
        self.use_file(step, file, Access::Write);
        if !is_folder {
            self.judge_removal(step, first, file);
        }
    }

    /// Git replaces a file, or all in a folder, with a stored version.
    pub(super) fn overwrite(&mut self, call: &mut Call<'_>, file: &Value) {
        let step = &mut *call.step;
        let first = step.files.len();
        self.use_file(step, file, Access::Write);
        self.disk.files_removed += 1;
        // To git, a word with a wildcard or a colon is a pattern even if a file has that name.
        let is_plain = !file.text().contains(['*', '?', ':']);
        // A conflict may be about a file that one side has deleted.
        let picks_side = call.read.has_flag(&["--ours", "--theirs"]) && !self.disk.has_moved;
        let is_absent = |path: &ResolvedPath| picks_side && self.disk.entry(path.real()) == Entry::Missing;
        let is_spared = |each: &FileUse| each.named().is_some_and(is_absent) || self.is_saved_by_undo(each);
        match is_plain && step.files.iter().skip(first).all(is_spared) {
            true => step.spares_work = true,
            false => step.find(Effect::DestroysWork, "overwrites uncommitted changes to files"),
        }
    }

    /// Judges the step's uses from `first` on, which take away what `word` names.
    pub(super) fn judge_removal(&mut self, step: &mut Step, first: usize, word: &Value) {
        self.count_removal(word);
        let uses = step.files.get(first..).unwrap_or_default();
        let wiped = uses.iter().find_map(|each| self.wiped(each, word));
        let is_flagged = step.has(Effect::DestroysWork);
        let mut at_stake =
            uses.iter().filter(|each| !is_flagged && !self.is_expendable(each, word)).peekable();
        step.spares_work |= at_stake.peek().is_some();
        let is_forced = step.flags.split(' ').any(|flag| matches!(flag, "-f" | "--force"));
        let is_spared = |each: &FileUse| self.is_absent(each, word, is_forced) || self.is_saved_by_undo(each);
        let lost = at_stake.find(|each| !is_spared(each)).map(|each| match &each.target {
            Target::Hidden(_) => "deletes files that cannot be known beforehand".to_owned(),
            Target::Path(_) if self.removes_many() => "deletes many files".to_owned(),
            Target::Path(path) => format!("deletes {path}, which holds work that is not committed"),
            Target::Tree(path) => format!("deletes all of {path}, which git does not ignore"),
            target => format!("deletes {target} in bulk"),
        });
        if let Some(grounds) = lost {
            step.find(Effect::DestroysWork, grounds);
        }
        if let Some(folder) = wiped {
            step.forbid(BuiltinDeny::Wipe, format!("it deletes everything in {folder}"));
        }
    }

    /// A file that is not there does not count towards bulk.
    pub(super) fn count_removal(&mut self, word: &Value) {
        let is_absent = word.known().is_some()
            && !self.disk.has_run_git
            && self.paths(word).is_some()
            && !self.exists(word);
        self.disk.files_removed += usize::from(!is_absent || self.disk.has_moved);
    }

    pub(super) fn removes_many(&self) -> bool {
        self.disk.files_removed > MOST_REMOVALS
    }

    pub(super) fn holds_home(&self, path: &ResolvedPath) -> bool {
        let home = self.scene.folders.home();
        path.spellings().any(|folder| home.spellings().any(|home| home.starts_with(folder)))
    }

    fn wiped(&self, file: &FileUse, word: &Value) -> Option<String> {
        let takes_all = |pattern: &str| pattern.chars().all(|c| "*?.[!^]".contains(c));
        let folder = match &file.target {
            Target::Tree(folder) => folder,
            Target::Glob(folder, _)
                if word.text().trim_end_matches('/').rsplit('/').next().is_some_and(takes_all) =>
            {
                folder
            }
            Target::Found(folder)
                if file.filter.as_ref().is_none_or(|filter| {
                    !filter.is_rough && filter.names.iter().all(|(name, _)| takes_all(name))
                }) =>
            {
                folder
            }
            _ => return None,
        };
        self.holds_home(folder).then(|| folder.to_string())
    }

    /// Whether nothing of worth is lost with what a use takes away.
    pub(super) fn is_expendable(&self, file: &FileUse, word: &Value) -> bool {
        match &file.target {
            Target::Found(_) if file.filter.as_ref().is_some_and(|it| it.only_folders && it.only_empty) => {
                true
            }
            Target::Hidden(_) => false,
            Target::Path(path) => {
                self.is_output(path) || !self.removes_many() && !self.holds_unsaved_work(path)
            }
            Target::Tree(path) => match self.disk.entry(path.real()) {
                Entry::Folder => {
                    self.is_output(path)
                        || self.disk.list(path.real()).is_empty()
                        || self.is_ignored(path.real())
                }
                Entry::Missing => self.is_output(path),
                _ => self.is_expendable(&FileUse::new(file.access, Target::Path(path.clone())), word),
            },
            Target::Glob(folder, matches) => {
                let name = word.text().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                let is_few = !matches.is_empty() && matches.len() <= MOST_REMOVALS;
                self.is_output(folder)
                    || self.is_ignored(folder.real())
                    || is_among(name, CACHES) && self.is_in_worktree(folder)
                    || self.is_scratch(folder) && name.starts_with(char::is_alphanumeric)
                    || if is_few {
                        matches.iter().all(|path| self.is_ignored(path.real()))
                    } else {
                        self.ignores_all(folder, name)
                    }
            }
            Target::Found(folder) => {
                let names = file.filter.as_ref().map_or(&[][..], |filter| &filter.names);
                self.is_output(folder)
                    || self.is_ignored(folder.real())
                    || (1..5).contains(&names.len())
                        && names.iter().all(|(name, _)| {
                            is_among(name, CACHES) && self.is_in_worktree(folder)
                                || self.ignores_all(folder, name)
                        })
            }
        }
    }

    /// Whether the use is about one of a few single files, whose content undo will keep.
    pub(super) fn is_saved_by_undo(&self, file: &FileUse) -> bool {
        let Some(path) = file.named().filter(|_| self.scene.has_undo && !self.removes_many()) else {
            return false;
        };
        let is_left_out = |folder: &Path| {
            folder.ends_with("node_modules")
                || folder.ends_with(".git")
                || REBUILDABLE_SIGNS.iter().any(|sign| self.disk.entry(&folder.join(sign)) != Entry::Missing)
        };
        let mut folders = path.real().ancestors().skip(1);
        self.disk.entry(path.real()) == Entry::File
            && self.is_in_worktree(path)
            && !secrets::is_secret(path.real())
            && !folders
                .any(|folder| folder.starts_with(self.scene.folders.worktree().real()) && is_left_out(folder))
    }

    /// Whether there is nothing to take away. Without `-f`, or if even the folder is missing, the command expects
    /// files that are not in view. Then only what is made to be thrown away is taken to be absent.
    fn is_absent(&self, file: &FileUse, word: &Value, is_forced: bool) -> bool {
        let name = word.text().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let (place, folder) = match &file.target {
            Target::Tree(path) if self.disk.entry(path.real()) == Entry::Missing => {
                (path, path.real().parent())
            }
            Target::Glob(folder, matches) if matches.is_empty() && name.contains(char::is_alphanumeric) => {
                (folder, Some(folder.real()))
            }
            _ => return false,
        };
        !self.disk.has_moved
            && !self.disk.has_run_git
            && self.is_in_worktree(place)
            && (is_forced && folder.is_some_and(|folder| self.disk.entry(folder) == Entry::Folder)
                || is_among(name, BUILD_OUTPUT)
                || is_throwaway(name)
                || is_throwaway(&self.below_worktree(place))
                || self.is_ignored(place.real()))
    }

    fn below_worktree<'p>(&self, path: &'p ResolvedPath) -> Cow<'p, str> {
        path.real()
            .strip_prefix(self.scene.folders.worktree().real())
            .unwrap_or(path.real())
            .to_string_lossy()
    }

    fn is_in_worktree(&self, path: &ResolvedPath) -> bool {
        path.is_within(self.scene.folders.worktree())
    }

    pub(super) fn is_scratch(&self, path: &ResolvedPath) -> bool {
        self.scene.folders.is_scratch(path, self.scene.sandboxed)
    }

    /// Whether the path is temporary, or can hold only what this very command or a build has put there.
    fn is_output(&self, path: &ResolvedPath) -> bool {
        if self.is_scratch(path) {
            return path.real() != Path::new("/tmp");
        }
        let is_built = || {
            self.below_worktree(path)
                .split('/')
                .any(|name| is_among(name, BUILD_OUTPUT) || is_among(name, CACHES))
        };
        let is_own =
            self.disk.folders_made.contains(path.real()) || self.disk.written.contains_key(path.real());
        (is_own || is_built() && self.is_in_worktree(path))
            && !self.disk.has_moved
            && self.disk.entry(path.real()) == Entry::Missing
    }

    fn is_ignored(&self, path: &Path) -> bool {
        // Keys and `.env` files are ignored too, but no build brings them back.
        path != self.scene.folders.worktree().real()
            && path.starts_with(self.scene.folders.worktree().real())
            && !secrets::is_secret(path)
            && self.may_ask_git()
            && self.disk.facts.is_ignored(path)
    }

    /// Whether git ignores whatever matches a pattern such as `*.pyc` or `__pycache__`.
    fn ignores_all(&self, folder: &ResolvedPath, pattern: &str) -> bool {
        let fixed = pattern.strip_prefix('*').unwrap_or(pattern);
        !fixed.is_empty()
            && !fixed.contains(['*', '?', '['])
            && self.is_ignored(&folder.real().join(pattern.replace('*', "any")))
    }

    fn holds_unsaved_work(&self, path: &ResolvedPath) -> bool {
        let worktree = self.scene.folders.worktree().real();
        if self.disk.entry(path.real()) != Entry::File || !path.real().starts_with(worktree) {
            return false;
        }
        if !self.may_ask_git() || secrets::is_secret(path.real()) {
            return true;
        }
        match self.disk.facts.tracking(path.real()) {
            Tracking::Committed => false,
            Tracking::Changed => true,
            // Agents keep their one-off scripts at the top of the worktree, or name them as such.
            Tracking::Untracked => {
                let inner = self.below_worktree(path);
                inner.contains('/') && !is_throwaway(&inner) && !self.is_ignored(path.real())
            }
        }
    }
}

fn is_throwaway(path: &str) -> bool {
    path.split(|c: char| !c.is_alphabetic()).any(|word| THROWAWAY.contains(&word))
}

fn is_among(name: &str, patterns: &str) -> bool {
    patterns.split(' ').any(|pattern| name_matches(pattern, name, Case::Exact))
}
