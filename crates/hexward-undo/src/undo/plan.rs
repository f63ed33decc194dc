//! What an undo will do, and what it must leave.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::net::{Chains, Net, Source, Version};
use super::repository;
use super::selection::{Selection, is_within};
use crate::disk::{self, DRAFT, content};
use crate::error::UndoError;
use crate::held;
use crate::record::{Call, Summary};
use crate::state::{FileKind, FileState, State, Time};
use crate::store::Store;

/// A call that has just been killed takes a moment to end.
const WAIT_FOR_RUNNING: Duration = Duration::from_millis(500);

/// What is done at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Action {
    /// What was deleted or moved away comes back.
    Restore,
    /// What is there gives way to what was.
    Revert,
    /// It gets its old mode.
    ResetMode,
    /// What the call made goes away.
    Remove,
}

/// One path that an undo changes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// Absolute.
    pub path: PathBuf,
    /// What is done.
    pub action: Action,
    /// What comes back, or else what goes.
    pub kind: FileKind,
    pub(super) found: State,
    pub(super) wanted: Version,
    is_built: bool,
}

/// One path that an undo leaves as it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conflict {
    /// Absolute.
    pub path: PathBuf,
    /// Why, as in "it was changed after the call".
    pub reason: String,
    pub(super) old: Option<Version>,
}

impl Conflict {
    pub(super) fn new(path: &Path, reason: impl Into<String>, old: Option<&Version>) -> Self {
        let old = old.filter(|old| matches!(old.source, Some(Source::Saved(_))));
        Self { path: path.into(), reason: reason.into(), old: old.cloned() }
    }

    /// Whether the old version can be written beside it.
    pub fn has_old_version(&self) -> bool {
        self.old.is_some()
    }
}

/// An undo that has changed nothing yet. While it exists, no other undo starts and no call is pruned.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The calls that it takes back, oldest first.
    pub calls: Vec<Summary>,
    /// What it will do, sorted by path.
    pub steps: Vec<Step>,
    /// What it will do to the held changes.
    pub held: Vec<held::Change>,
    /// What it will leave.
    pub conflicts: Vec<Conflict>,
    /// The project's calls that have changed files and still run. They are not taken back.
    pub running: Vec<Call>,
    pub(super) only: Vec<PathBuf>,
    /// Names of hard links that have their old content already, as after an undo that was killed.
    pub(super) links_in_place: Vec<(FileState, PathBuf)>,
    pub(super) store: Store,
    _lock: File,
}

impl Store {
    /// Works out how to take calls back. `project` is the worktree whose latest call may be meant.
    pub fn plan(&self, project: &Path, selection: &Selection) -> Result<Plan, UndoError> {
        let store = self.created().map_err(self.fault())?;
        let began = Instant::now();
        let running = loop {
            let mut running = store.running()?;
            running.retain(|call| call.project == project && !call.in_background);
            if running.is_empty() || began.elapsed() > WAIT_FOR_RUNNING {
                break running;
            }
            std::thread::sleep(WAIT_FOR_RUNNING / 25);
        };
        let lock = store.lock_file().map_err(self.fault())?;
        let busy = |_| std::io::Error::other("another undo is under way; try again when it has ended");
        // Pruning holds the lock too, but briefly.
        while let Err(error) = lock.try_lock() {
            if began.elapsed() > 20 * WAIT_FOR_RUNNING {
                return Err(self.fault()(busy(error)));
            }
            std::thread::sleep(WAIT_FOR_RUNNING / 25);
        }
        let selected = store.select(&store.entries().map_err(self.fault())?, project, selection, true)?;
        let nets =
            narrowed(Chains::of(selected.records.iter().chain(&selected.undos)).nets(), &selected.paths);
        let mut held =
            held::merge(selected.records.iter().chain(&selected.undos).flat_map(|record| &record.held));
        held.retain(|change| is_within(&change.path, &selected.paths));
        if nets.is_empty() && held.is_empty() && !selected.paths.is_empty() {
            return Err(UndoError::NotFound("those paths were not changed by that call".into()));
        }
        let mut planner = Planner::default();
        let known: BTreeSet<PathBuf> = nets.keys().cloned().collect();
        nets.into_iter().for_each(|(path, net)| planner.judge(path, net));
        planner.spare_repositories(&known, selected.records.first().map_or(0, |first| first.summary.ended));
        planner.make_consistent();
        let (held, held_anew) = store.held().reversal(held).map_err(self.fault())?;
        for path in held_anew {
            let conflict = Conflict::new(&path, "what is held for it was changed after the call", None);
            planner.conflicts.entry(path).or_insert(conflict);
        }
        Ok(Plan {
            held,
            calls: selected.records.into_iter().map(|record| record.summary).collect(),
            steps: planner.steps.into_values().collect(),
            conflicts: planner.conflicts.into_values().collect(),
            running,
            only: selected.paths,
            links_in_place: planner.links_in_place,
            store,
            _lock: lock,
        })
    }
}

/// The selected paths, with both ends of each move and the folders that they were in.
fn narrowed(mut nets: BTreeMap<PathBuf, Net>, paths: &[PathBuf]) -> BTreeMap<PathBuf, Net> {
    if paths.is_empty() {
        return nets;
    }
    let is_draft =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT));
    let mut kept: BTreeSet<PathBuf> = nets.keys().filter(|path| is_within(path, paths)).cloned().collect();
    loop {
        let count = kept.len();
        for (path, net) in &nets {
            let holder = net.before.source.as_ref().and_then(Source::holder);
            if let Some(holder) =
                holder.filter(|holder| kept.contains(path) || kept.contains(*holder) || is_draft(holder))
            {
                kept.extend([path.clone(), holder.into()]);
            }
            if kept.contains(path) && !net.before.state.is_absent() {
                let is_gone = |folder: &&Path| nets.get(*folder).is_some_and(|net| !net.after.is_folder());
                kept.extend(path.ancestors().filter(is_gone).map(Path::to_owned));
            }
        }
        if kept.len() == count {
            nets.retain(|path, _| kept.contains(path) || is_draft(path));
            return nets;
        }
    }
}

#[derive(Default)]
struct Planner {
    steps: BTreeMap<PathBuf, Step>,
    conflicts: BTreeMap<PathBuf, Conflict>,
    /// Paths that stay because they hold the only copy of a moved file, with where that came from.
    needed: Vec<(PathBuf, PathBuf)>,
    links_in_place: Vec<(FileState, PathBuf)>,
}

impl Planner {
    fn judge(&mut self, path: PathBuf, Net { before: mut wanted, before_edit, after, is_built }: Net) {
        if let Some(oldest) = before_edit.filter(|_| !is_built) {
            let reason = "it was edited between two of the calls, and goes back only to that edit";
            self.conflicts.insert(path.clone(), Conflict::new(&path, reason, Some(&oldest)));
        }
        if wanted.state == State::Special {
            wanted.state = if after == State::Special { return } else { State::Absent };
        }
        let found = match disk::state(&path) {
            Ok(found) => found,
            Err(error) => {
                return self.refuse(&path, format!("it cannot be looked at: {error}"), &wanted, is_built);
            }
        };
        let stayed = wanted.source.as_ref().and_then(Source::holder) == Some(&path);
        let is_back = found.is_like(&wanted.state, |found, _| {
            stayed || wanted.source.as_ref().is_some_and(|source| source.is_at(&path, found))
        });
        let has_later_mode = after.kind() == found.kind() && after.mode() != found.mode();
        let action = if is_back {
            let linked = wanted.state.file().filter(|old| old.names > 1 && found.mode() == Some(old.mode));
            self.links_in_place.extend(linked.map(|old| (old.clone(), path.clone())));
            if found.mode() == wanted.state.mode()
                || after.mode() == wanted.state.mode()
                || after.kind() != found.kind()
            {
                return;
            } else if has_later_mode {
                return self.refuse(&path, "its mode was changed after the call", &wanted, is_built);
            }
            Action::ResetMode
        } else if !content::is_as_left(&path, &found, &after) {
            let reason = match (&found, &after) {
                (State::Absent, _) => "it was deleted or moved after the call",
                (_, State::Unknown) => "the call was killed, and it may have been edited since",
                (_, State::Absent) => "something else has been put there since the call",
                _ => "it was changed after the call",
            };
            return self.refuse(&path, reason, &wanted, is_built);
        } else if wanted.state.file().is_some() && !wanted.source.as_ref().is_some_and(Source::is_intact) {
            let reason = match wanted.source.as_ref().and_then(Source::holder) {
                Some(holder) => format!("it was moved to {}, which has changed since", holder.display()),
                None => "its old content is no longer where the call left it".into(),
            };
            return self.refuse(&path, reason, &wanted, is_built);
        } else if wanted.state.is_absent() {
            Action::Remove
        } else if found.is_absent() {
            Action::Restore
        } else {
            if let (State::File(old), Some(found)) =
                (&mut wanted.state, found.file().filter(|_| has_later_mode))
            {
                old.mode = found.mode;
            }
            Action::Revert
        };
        let kind = wanted.state.kind().or(found.kind()).unwrap_or(FileKind::File);
        self.steps.insert(path.clone(), Step { path, action, kind, found, wanted, is_built });
    }

    /// What later builds have changed in a build's output stays without a word.
    fn refuse(&mut self, path: &Path, reason: impl Into<String>, wanted: &Version, is_built: bool) {
        if !is_built {
            self.conflicts.insert(path.into(), Conflict::new(path, reason, Some(wanted)));
        }
        let holder = wanted.source.as_ref().and_then(Source::holder).filter(|holder| *holder != path);
        self.needed.extend(holder.map(|holder| (holder.into(), path.into())));
    }

    /// A repository that has been used since keeps its objects, and stays whole if the calls made it.
    fn spare_repositories(&mut self, known: &BTreeSet<PathBuf>, ended: Time) {
        let removed = self.steps.values().filter(|step| step.action == Action::Remove);
        for folder in repository::losing_objects(removed.map(|step| step.path.as_path())) {
            let has_conflict = self.conflicts.keys().any(|path| path.starts_with(&folder));
            if !has_conflict && !repository::is_used_since(&folder, ended, |path| known.contains(path)) {
                continue;
            }
            let is_new = self.steps.get(&folder).is_some_and(|step| step.action == Action::Remove);
            let spared = if is_new { folder.clone() } else { folder.join("objects") };
            self.steps.retain(|path, step| step.action != Action::Remove || !path.starts_with(&spared));
            if is_new {
                self.conflicts.retain(|path, _| !path.starts_with(&folder));
                self.conflicts
                    .insert(folder.clone(), Conflict::new(&folder, "git has used it since the call", None));
            }
        }
    }

    /// Drops the steps that depend on one which cannot be taken.
    fn make_consistent(&mut self) {
        loop {
            let count = self.steps.len();
            while let Some((holder, origin)) = self.needed.pop() {
                if self.steps.get(&holder).is_some_and(|step| step.action != Action::ResetMode) {
                    self.drop_step(
                        &holder,
                        Some(format!("it was moved from {}, and cannot go back", origin.display())),
                    );
                }
            }
            let paths: Vec<PathBuf> = self.steps.keys().cloned().collect();
            paths.iter().rev().for_each(|path| self.require_empty(path));
            paths.iter().for_each(|path| self.require_folder_above(path));
            if self.needed.is_empty() && self.steps.len() == count {
                return;
            }
        }
    }

    fn drop_step(&mut self, path: &Path, reason: Option<String>) {
        if let Some(step) = self.steps.remove(path) {
            let is_silent = step.is_built || (reason.is_none() && step.action == Action::Remove);
            let reason = reason.unwrap_or_else(|| "the folder that is there now is not empty".into());
            self.refuse(path, reason, &step.wanted, is_silent);
        }
    }

    /// A folder goes only with all that is in it.
    fn require_empty(&mut self, path: &Path) {
        if !self.steps.get(path).is_some_and(|step| step.found.is_folder() && !step.wanted.state.is_folder())
        {
            return;
        }
        let reason = match disk::children(path) {
            Err(error) => Some(format!("it cannot be listed: {error}")),
            Ok(mut staying) => {
                staying.retain(|child| {
                    self.steps.get(&child.path).is_none_or(|step| step.action != Action::Remove)
                });
                let is_explained = |child: &Path| {
                    self.conflicts
                        .range(child.to_owned()..)
                        .next()
                        .is_some_and(|(path, _)| path.starts_with(child))
                };
                if staying.is_empty() {
                    return;
                }
                let added = staying.iter().find(|child| !is_explained(&child.path));
                added.map(|child| format!("it holds {}, which is not the call's", child.path.display()))
            }
        };
        self.drop_step(path, reason);
    }

    /// A missing folder is made. A link in a folder's place is never followed.
    fn require_folder_above(&mut self, path: &Path) {
        if self.steps.get(path).is_none_or(|step| step.action != Action::Restore) {
            return;
        }
        let mut missing = Vec::new();
        for above in path.ancestors().skip(1).filter(|above| above.parent().is_some()) {
            let planned = self.steps.get(above).map(|step| step.wanted.state.clone());
            let is_planned = planned.is_some();
            match planned.map_or_else(|| disk::state(above), Ok) {
                Ok(State::Folder { .. }) => break,
                Ok(State::Absent) if !is_planned => missing.push(above),
                _ => return self.drop_step(path, Some(format!("{} is no longer a folder", above.display()))),
            }
        }
        for folder in missing {
            let wanted = Version { state: State::Folder { mode: 0o755 }, source: None };
            let (path, action, kind) = (folder.to_owned(), Action::Restore, FileKind::Folder);
            self.steps.insert(
                path.clone(),
                Step { path, action, kind, found: State::Absent, wanted, is_built: false },
            );
        }
    }
}
