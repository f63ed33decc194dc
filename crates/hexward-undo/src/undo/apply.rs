//! Carrying a plan out.
//!
//! Each change is announced to a recording first, and each file appears in one step. So an undo that is killed is a
//! recorded call like any other, and the next one takes back its half-done work together with the rest.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};

use super::net::{Source, Version};
use super::plan::{Action, Conflict, Plan, Step};
use crate::config::Config;
use crate::disk::content::LARGEST_DIGESTED;
use crate::disk::{self, DRAFT, content};
use crate::error::UndoError;
use crate::record::{Call, Record};
use crate::recording::{Intent, Recording};
use crate::state::{FileState, Identity, State, Time, system_time};
use crate::store::Store;

/// What an undo has done.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Its own record, by which it can be taken back. `None` if it changed nothing.
    pub record: Option<Record>,
    /// How many of the plan's steps it took.
    pub done: usize,
    /// What it left: the plan's conflicts, and the steps that failed.
    pub conflicts: Vec<Conflict>,
    /// The old versions that it wrote beside files.
    pub old_versions: Vec<PathBuf>,
}

impl Plan {
    /// Carries it out, as a call of `session`. With `keep_both`, the old version of each file that has been edited
    /// since is written beside it.
    pub fn apply(self, session: &str, keep_both: bool) -> Result<Outcome, UndoError> {
        let call = self.as_call(session);
        let (suffix, folders) =
            (format!(".before-{}", call.undoes.first().map_or("", String::as_str)), call.folders.clone());
        // It is recorded even where calls no longer are.
        let store = Store::at(&self.store.folder, Config { is_enabled: true, ..self.store.config });
        let in_place = self.links_in_place.iter().map(|(old, path)| (sameness(old), path.clone()));
        let mut worker = Worker {
            recording: store.record(call),
            steps: self.steps.iter().map(|step| (step.path.as_path(), step)).collect(),
            drafts: format!(
                "{DRAFT}{:08x}-",
                getrandom::u32().map_err(io::Error::other).map_err(store.fault())?
            ),
            drafted: 0,
            vacated: HashSet::new(),
            staged: HashMap::new(),
            placed: in_place.chain(surviving_names(&self.steps, &folders, &store)).collect(),
            failures: Vec::new(),
            failed: HashSet::new(),
        };
        self.steps.iter().for_each(|step| worker.attempt(step, Worker::stage));
        self.steps.iter().rev().for_each(|step| worker.attempt(step, Worker::clear));
        self.steps.iter().for_each(|step| worker.attempt(step, Worker::put));
        let done = self.steps.iter().filter(|step| !worker.failed.contains(step.path.as_path())).count();
        let mut old_versions = Vec::new();
        for Conflict { path, old, .. } in self.conflicts.iter().filter(|_| keep_both) {
            match old.as_ref().map(|old| worker.put_beside(path, old, &suffix)) {
                Some(Ok(beside)) => old_versions.push(beside),
                Some(Err(error)) => {
                    worker.failures.push(Conflict::new(
                        path,
                        format!("its old version cannot be written: {error}"),
                        None,
                    ));
                }
                None => {}
            }
        }
        let Worker { mut recording, failures, failed, .. } = worker;
        let held = self.held.iter().map(|change| (change.path.clone(), change.after.clone()));
        let held = if self.held.is_empty() {
            Vec::new()
        } else {
            store.held().update(held).map_err(store.fault())?
        };
        let done = done + held.len();
        recording.note_held(held)?;
        let mut records = if failed.is_empty() { recording.finish() } else { recording.finish_early() }?;
        let conflicts = self.conflicts.iter().cloned().chain(failures).collect();
        Ok(Outcome { record: records.pop(), done, conflicts, old_versions })
    }

    fn as_call(&self, session: &str) -> Call {
        let calls = || self.calls.iter().map(|summary| &summary.call);
        let mut seen = HashSet::new();
        let undoes: Vec<String> =
            calls().map(|call| call.id.clone()).filter(|id| seen.insert(id.clone())).collect();
        let command = match undoes.as_slice() {
            [first, _, ..] => format!("hexward undo {first} and {} more", undoes.len() - 1),
            _ => format!("hexward undo {}", undoes.concat()),
        };
        let project = calls().next_back().map(|call| call.project.clone()).unwrap_or_default();
        let mut folders: Vec<PathBuf> = calls().flat_map(|call| call.folders.iter().cloned()).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        Call { folders, undoes, only: self.only.clone(), ..Call::new(session, command, project) }
    }
}

/// The same for all names of one file, in one version.
type Sameness = (Identity, u64, Time);

fn sameness(file: &FileState) -> Sameness {
    (file.identity, file.size, file.modified)
}

/// For deleted hard links, the names under which their files live on unchanged.
fn surviving_names(steps: &[Step], folders: &[PathBuf], store: &Store) -> HashMap<Sameness, PathBuf> {
    let linked = steps.iter().filter_map(|step| match (&step.wanted.state, &step.wanted.source) {
        (State::File(old), Some(Source::Saved(saved))) if old.names > 1 => {
            Some((old.identity.1, (old, saved)))
        }
        _ => None,
    });
    let linked: HashMap<u64, _> = linked.collect();
    let is_changed = |path: &PathBuf| steps.binary_search_by(|step| step.path.cmp(path)).is_ok();
    let found =
        disk::search(if linked.is_empty() { &[] } else { folders }, &store.folder).filter_map(|child| {
            let (old, saved) = linked.get(&child.inode).filter(|_| !is_changed(&child.path))?;
            let found = disk::state(&child.path).ok()?;
            let is_same = found.file().is_some_and(|found| found.is_untouched(old) && found.mode == old.mode);
            (is_same && content::are_equal(saved, &child.path)).then(|| (sameness(old), child.path))
        });
    let reset = steps.iter().filter(|step| step.action == Action::ResetMode).filter_map(|step| {
        let (old, found) = step.wanted.state.file().zip(step.found.file())?;
        (old.names > 1 && found.is_untouched(old)).then(|| (sameness(old), step.path.clone()))
    });
    found.chain(reset).collect()
}

struct Worker<'a> {
    recording: Recording,
    steps: HashMap<&'a Path, &'a Step>,
    /// How this undo's drafts begin.
    drafts: String,
    drafted: usize,
    /// The paths that this undo has emptied.
    vacated: HashSet<&'a Path>,
    /// The drafts that hold moved files, by where the call had left those.
    staged: HashMap<&'a Path, PathBuf>,
    /// A name that each restored file has, so that its other names become links to it.
    placed: HashMap<Sameness, PathBuf>,
    failures: Vec<Conflict>,
    failed: HashSet<&'a Path>,
}

impl<'a> Worker<'a> {
    fn attempt(&mut self, step: &'a Step, act: fn(&mut Self, &'a Step) -> io::Result<()>) {
        if !self.failed.contains(step.path.as_path())
            && let Err(error) = act(self, step)
        {
            // A moved file that cannot go back is not removed either.
            let holder = step.wanted.source.as_ref().and_then(Source::holder);
            self.failed.extend(
                holder.filter(|holder| !self.vacated.contains(holder)).into_iter().chain([&*step.path]),
            );
            self.failures.push(Conflict::new(&step.path, error.to_string(), Some(&step.wanted)));
        }
    }

    /// Takes moved files out of the way first, since they may have swapped places.
    fn stage(&mut self, step: &'a Step) -> io::Result<()> {
        let holder = step.wanted.source.as_ref().and_then(Source::holder);
        let Some(holder) =
            holder.filter(|holder| step.action != Action::ResetMode && !self.staged.contains_key(holder))
        else {
            return Ok(());
        };
        let stays =
            |folder: &&Path| self.steps.get(folder).is_none_or(|step| step.action == Action::ResetMode);
        let folder = holder.ancestors().skip(1).find(stays).ok_or(io::ErrorKind::NotFound)?;
        let draft = self.draft_in(folder);
        match self.steps.get(holder).copied().filter(|step| step.action != Action::ResetMode) {
            Some(leaving) => {
                self.require_as_planned(leaving)?;
                self.change(Intent::Move(holder, &draft), || disk::rename(holder, &draft))?;
                self.vacated.insert(holder);
            }
            None if step.wanted.state.file().is_some_and(|old| old.names > 1) => {
                self.change(Intent::Link(holder, &draft), || disk::link(holder, &draft))?;
            }
            None => self.write_draft(&draft, &step.wanted, true)?,
        }
        self.staged.insert(holder, draft);
        Ok(())
    }

    /// Removes what is to go, and what a rename cannot replace.
    fn clear(&mut self, step: &'a Step) -> io::Result<()> {
        let (path, is_folder) = (step.path.as_path(), step.found.is_folder());
        let is_in_the_way = step.action == Action::Revert && (is_folder || step.wanted.state.is_folder());
        if (step.action == Action::Remove || is_in_the_way) && !self.vacated.contains(path) {
            self.require_as_planned(step)?;
            self.remove(path, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
            self.vacated.insert(path);
        }
        Ok(())
    }

    fn put(&mut self, step: &'a Step) -> io::Result<()> {
        let (path, wanted) = (step.path.as_path(), &step.wanted);
        match (step.action, &wanted.state) {
            (Action::Remove, _) => Ok(()),
            (Action::ResetMode, state) => self.set_mode(path, state),
            (_, State::Folder { mode }) => {
                let make =
                    || disk::at(path, |folder, name| rustix::fs::mkdirat(folder, name, disk::as_mode(*mode)));
                self.change(Intent::Create(path), || Ok(make()?))?;
                disk::set_mode(path, *mode)
            }
            (_, state) => {
                let holder = wanted.source.as_ref().and_then(Source::holder);
                let staged = holder.and_then(|holder| self.staged.remove(holder));
                let is_only_copy = staged.is_some();
                let draft = staged.unwrap_or_else(|| self.draft_in(path.parent().unwrap_or(path)));
                let made =
                    if is_only_copy { self.set_mode(&draft, state) } else { self.make_draft(&draft, step) };
                let placed = made
                    .and_then(|()| self.require_as_planned(step))
                    .and_then(|()| self.change(Intent::Move(&draft, path), || disk::rename(&draft, path)));
                match placed {
                    Err(error) if is_only_copy => {
                        return Err(io::Error::other(format!(
                            "{error}; until the undo is repeated it is at {}",
                            draft.display()
                        )));
                    }
                    Err(error) => {
                        // The first fault is the one to report.
                        let _ = self.remove(&draft, AtFlags::empty());
                        return Err(error);
                    }
                    Ok(()) => {}
                }
                self.placed
                    .extend(state.file().filter(|old| old.names > 1).map(|old| (sameness(old), path.into())));
                Ok(())
            }
        }
    }

    fn make_draft(&mut self, draft: &Path, step: &Step) -> io::Result<()> {
        match &step.wanted.state {
            State::File(old) => match self.placed.get(&sameness(old)).cloned() {
                Some(other) => self.change(Intent::Link(&other, draft), || disk::link(&other, draft)),
                // A build tool must see that a reverted file has changed. A large one is recognised by its time.
                None => self.write_draft(
                    draft,
                    &step.wanted,
                    step.action == Action::Restore || old.size > LARGEST_DIGESTED,
                ),
            },
            State::Link(target) => self.change(Intent::Create(draft), || {
                Ok(disk::at(draft, |folder, name| rustix::fs::symlinkat(target, folder, name))?)
            }),
            #[cfg(target_os = "linux")]
            State::Pipe { mode } => self.change(Intent::Create(draft), || {
                disk::at(draft, |folder, name| rustix::fs::mkfifoat(folder, name, Mode::RUSR))?;
                disk::set_mode(draft, *mode)
            }),
            _ => Err(io::Error::other("such a thing cannot be made again")),
        }
    }

    fn write_draft(&mut self, draft: &Path, version: &Version, keeps_time: bool) -> io::Result<()> {
        let (old, source) =
            version.state.file().zip(version.source.as_ref()).ok_or(io::ErrorKind::NotFound)?;
        self.change(Intent::Create(draft), || {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(disk::at(draft, |folder, name| {
                rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)
            })?);
            content::copy(&disk::read(source.path())?, &file)?;
            // Only root can give a file away, and a file that stays ours must not run with our rights.
            let has_owner = std::os::unix::fs::fchown(&file, Some(old.owner.0), Some(old.owner.1)).is_ok();
            rustix::fs::fchmod(&file, disk::as_mode(if has_owner { old.mode } else { old.mode & 0o777 }))?;
            if keeps_time { file.set_modified(system_time(old.modified)) } else { Ok(()) }
        })
    }

    fn put_beside(&mut self, path: &Path, old: &Version, suffix: &str) -> io::Result<PathBuf> {
        let mut beside = path.to_owned();
        beside.as_mut_os_string().push(suffix);
        match (disk::state(&beside)?, &old.source) {
            (State::Absent, _) => {}
            (State::File(found), Some(source)) if source.is_at(&beside, &found) => return Ok(beside),
            _ => return Err(io::Error::other(format!("{} exists", beside.display()))),
        }
        let draft = self.draft_in(path.parent().unwrap_or(path));
        let written = self.write_draft(&draft, old, true);
        let placed = written
            .and_then(|()| self.change(Intent::Move(&draft, &beside), || disk::rename(&draft, &beside)));
        placed.inspect_err(|_| drop(self.remove(&draft, AtFlags::empty()))).map(|()| beside)
    }

    fn set_mode(&mut self, path: &Path, wanted: &State) -> io::Result<()> {
        match wanted.mode() {
            Some(mode) if disk::state(path)?.mode() != Some(mode) => {
                self.change(Intent::ChangeMode(path), || disk::set_mode(path, mode))
            }
            _ => Ok(()),
        }
    }

    fn remove(&mut self, path: &Path, flags: AtFlags) -> io::Result<()> {
        self.change(Intent::Remove(path), || {
            Ok(disk::at(path, |folder, name| rustix::fs::unlinkat(folder, name, flags))?)
        })
    }

    /// Time has passed since the plan was made, perhaps much while a person read it.
    fn require_as_planned(&self, step: &Step) -> io::Result<()> {
        let expected = if self.vacated.contains(step.path.as_path()) { &State::Absent } else { &step.found };
        if disk::state(&step.path)?.is_like(expected, FileState::is_untouched) {
            return Ok(());
        }
        Err(io::Error::other("it was changed after the plan was made"))
    }

    fn change(&mut self, intent: Intent, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.recording.before(intent).map_err(io::Error::other)?;
        make().inspect_err(|_| self.recording.cancel())
    }

    fn draft_in(&mut self, folder: &Path) -> PathBuf {
        self.drafted += 1;
        folder.join(format!("{}{}", self.drafts, self.drafted))
    }
}
