//! Recording a call that announces nothing: its folders are compared with a private copy of them.
//!
//! All calls share one copy of a folder. Whoever looks next brings it up to date, and gives what differs to a call
//! that has been running meanwhile. So each change is recorded once, even if that call's own process was killed.

mod index;
mod scan;
mod watcher;

use std::io;
use std::path::{Path, PathBuf};

use self::index::{Entry, Index};
use self::scan::{Differences, Mode};
use self::watcher::{Other, Watcher};
use super::Recording;
use super::conclusion::{AFTERLIFE, Ending};
use super::journal::{Line, Seen};
use super::recorded::Recorded;
use crate::disk;
use crate::error::UndoError;
use crate::record::{Call, Record, saved_file};
use crate::state::{State, Time, now};
use crate::store::{BaselineFolder, Store};

/// One call's use of the copy of one folder. If it is dropped before [`Recording::compare`], or its process
/// killed, the next call, listing or undo does the comparing.
pub struct Baseline {
    top: PathBuf,
    watcher: Watcher,
    /// The call has ended once, and what runs now are its jobs.
    has_been_compared: bool,
}

impl Baseline {
    /// Shows that the call still runs. To be called every half second.
    pub fn heartbeat(&self) -> impl Fn() + Send + use<> {
        self.watcher.heartbeat()
    }

    /// No process is left, and the last changes have been compared.
    pub fn release(self) {
        self.watcher.remove();
    }
}

impl Recording {
    /// Brings the copy of `top` up to date, leaving out `skipped`. After an error the call must not run.
    /// `None` if calls are not recorded.
    pub fn baseline(&mut self, top: &Path, skipped: &[PathBuf]) -> Result<Option<Baseline>, UndoError> {
        if !self.store.config.is_enabled {
            return Ok(None);
        }
        let baseline = self.take_baseline(top, skipped).map_err(|error| self.not_saved(top, error))?;
        if self.store.is_prune_due(0) {
            // The copy stands either way, and the next call tries again.
            let _ = self.store.prune_sparing(None);
        }
        Ok(Some(baseline))
    }

    fn take_baseline(&mut self, top: &Path, skipped: &[PathBuf]) -> io::Result<Baseline> {
        self.store = self.store.created()?;
        self.store.recover()?;
        self.identify()?;
        let folder = self.store.lock_baseline(top)?;
        let mut index = Index::open(&folder, top)?;
        index.skip(skipped.iter().chain([&self.store.folder]));
        let others = Other::all_in(&folder)?;
        if !others.is_empty() {
            hand_over(&self.store, &mut index, &others)?;
        }
        // While another call runs, no change may enter the copy unrecorded.
        if !others.iter().any(|other| other.is_alive) {
            index.scan(&self.store, Mode::Refresh)?;
        }
        index.fill(self.store.config.max_size)?;
        let watcher = Watcher::create(&folder, &self.call)?;
        Ok(Baseline { top: top.into(), watcher, has_been_compared: false })
    }

    /// Notes what has changed since the copy was last brought up to date. `leaves_jobs` if they may change more.
    pub fn compare(&mut self, baseline: &mut Baseline, leaves_jobs: bool) -> Result<(), UndoError> {
        self.compare_with(baseline, leaves_jobs).map_err(|error| self.not_saved(&baseline.top, error))
    }

    fn compare_with(&mut self, baseline: &mut Baseline, leaves_jobs: bool) -> io::Result<()> {
        let folder = self.store.lock_baseline(&baseline.top)?;
        let mut index = Index::open(&folder, &baseline.top)?;
        let in_background = leaves_jobs && baseline.has_been_compared;
        let differences = index.scan(&self.store, Mode::Compare)?;
        self.adopt(&index, differences, if in_background { Author::Uncertain } else { Author::Certain })?;
        index.write()?;
        let made_by_others = baseline.watcher.take_records()?;
        let finished = self.store.finished_calls();
        // One may have been pruned since.
        self.finished
            .extend(made_by_others.iter().filter_map(|name| Record::read(&finished.join(name)).ok()));
        if leaves_jobs && !baseline.has_been_compared {
            baseline.watcher.go_to_background()?;
        }
        baseline.has_been_compared = true;
        let is_watched = Other::all_in(&folder)?.iter().filter(|other| other.is_alive).count() > 1;
        if leaves_jobs || is_watched { index.fill(self.store.config.max_size) } else { Ok(()) }
    }

    fn adopt(&mut self, index: &Index, differences: Differences, author: Author) -> io::Result<()> {
        let Differences { since, changed, rebuilt } = differences;
        let recorded =
            if changed.is_empty() { Recorded::default() } else { Recorded::since(&self.store, since)? };
        for Entry { path, state: before, copy, .. } in changed {
            if self.part.notes.seen.contains_key(&path) || recorded.has_whole_change(&path, &before) {
                continue;
            }
            let is_doubtful = match author {
                Author::Certain => false,
                Author::Uncertain => true,
                Author::KilledAt(time) => scan::changed_at(&path) > Some(time.saturating_add(AFTERLIFE)),
            };
            // Nothing is lost if it stays.
            if is_doubtful && before.is_absent() {
                continue;
            }
            let number = before.file().map(|_| {
                self.part.numbered += 1;
                self.part.numbered
            });
            if let Some((copy, number)) = copy.zip(number) {
                index.share(copy, &saved_file(&self.journal()?.folder, number))?;
            }
            let time = if let Author::KilledAt(time) = author { time } else { now() };
            let seen = Seen { time, before, number, is_rebuildable: false, after: None };
            self.write(Line::Before(path.clone(), seen))?;
            if is_doubtful && disk::state(&path).is_ok_and(|found| !found.is_absent() && !found.is_folder()) {
                self.write(Line::After(path, State::Unknown))?;
            }
        }
        rebuilt.iter().try_for_each(|folder| self.note_rebuildable(folder))
    }
}

/// Whether a change is the call's. If that is in doubt, an undo leaves the file and offers the old version.
#[derive(Clone, Copy)]
enum Author {
    Certain,
    /// Only its background jobs ran, and a person may well have worked meanwhile.
    Uncertain,
    KilledAt(Time),
}

/// Records what differs as the doing of one of the others, and forgets those that were killed.
fn hand_over(store: &Store, index: &mut Index, others: &[Other]) -> io::Result<()> {
    let likeliest =
        others.iter().max_by_key(|other| (!other.is_alive, !other.call.in_background, other.last_alive));
    let Some(other) = likeliest else { return Ok(()) };
    let differences = index.scan(store, Mode::Compare)?;
    let (author, ending) = match other {
        Other { is_alive: true, call: Call { in_background: false, .. }, .. } => {
            (Author::Certain, Ending::Finished)
        }
        Other { is_alive: true, .. } => (Author::Uncertain, Ending::Finished),
        Other { call: Call { in_background: true, .. }, .. } => (Author::Uncertain, Ending::Killed),
        Other { last_alive, .. } => (Author::KilledAt(*last_alive), Ending::Killed),
    };
    let mut recording = store.record(other.call.clone());
    recording.adopt(index, differences, author)?;
    if let (Some(journal), Ending::Killed) = (&recording.part.journal, ending) {
        journal.date(other.last_alive)?;
    }
    let records = recording.finish_as(ending).map_err(io::Error::other)?;
    index.write()?;
    records.iter().filter(|_| other.is_alive).try_for_each(|record| other.tell_of(record))?;
    others.iter().filter(|other| !other.is_alive).try_for_each(Other::remove)
}

impl Store {
    /// Does the comparing for calls that were killed, and returns those that still run.
    pub(super) fn recover_baselines(&self) -> io::Result<Vec<Call>> {
        let mut running = Vec::new();
        for folder in self.baselines()? {
            let (alive, killed): (Vec<_>, Vec<_>) =
                Other::all_at(&folder)?.into_iter().partition(|other| other.is_alive);
            running.extend(alive.into_iter().map(|other| other.call));
            if !killed.is_empty() {
                self.recover_baseline(&BaselineFolder::lock(folder)?)?;
            }
        }
        Ok(running)
    }

    fn recover_baseline(&self, folder: &BaselineFolder) -> io::Result<()> {
        let others = Other::all_in(folder)?;
        let Some(mut index) = Index::read(folder)?.filter(|_| others.iter().any(|other| !other.is_alive))
        else {
            return Ok(());
        };
        hand_over(self, &mut index, &others)?;
        if others.iter().any(|other| other.is_alive) { index.fill(self.config.max_size) } else { Ok(()) }
    }
}
